# Defines Kiln::lua, the Lua 5.4 that a host links beside Kiln. A host with a Lua of its own sets KILN_HOST_LUA to
# that target or library first; otherwise it is the system's.
if(TARGET Kiln::lua)
  return()
endif()
add_library(Kiln::lua INTERFACE IMPORTED GLOBAL)
if(KILN_HOST_LUA)
  target_link_libraries(Kiln::lua INTERFACE ${KILN_HOST_LUA} ${CMAKE_DL_LIBS} m)
else()
  find_path(KILN_LUA_INCLUDE_DIR lua.h PATH_SUFFIXES lua5.4 lua-5.4 lua54 REQUIRED)
  find_library(KILN_LUA_LIBRARY NAMES lua5.4 lua-5.4 lua54 REQUIRED)
  target_include_directories(Kiln::lua INTERFACE ${KILN_LUA_INCLUDE_DIR})
  target_link_libraries(Kiln::lua INTERFACE ${KILN_LUA_LIBRARY})
endif()
