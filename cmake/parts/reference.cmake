# The LuaLS definitions and the REPL's help, from the annotations. Both go to share/kiln, which is installed whole.
file(GLOB_RECURSE reference_inputs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/lua/kiln/*.lua
     ${PROJECT_SOURCE_DIR}/scripts/reference/*.lua)
set(reference_dir ${PROJECT_BINARY_DIR}/share/kiln)
add_custom_command(
  OUTPUT ${reference_dir}/types/kiln.lua ${reference_dir}/help.txt
  COMMAND ${CMAKE_COMMAND} -E make_directory ${reference_dir}/types
  COMMAND ${KILN_LUA_PROGRAM} -E ${PROJECT_SOURCE_DIR}/scripts/reference.lua --share ${reference_dir}
  DEPENDS ${PROJECT_SOURCE_DIR}/scripts/reference.lua ${reference_inputs}
  COMMENT "Writing the editor's definitions and the REPL's help"
  VERBATIM)
add_custom_target(kiln-reference DEPENDS ${reference_dir}/types/kiln.lua ${reference_dir}/help.txt)
if(TARGET kiln)
  add_dependencies(kiln kiln-reference)
endif()
