# find_package(Kiln) gives Kiln::kiln (shared), Kiln::static and Kiln::command. host_lua.cmake tells which Lua they link.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/host_lua.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/KilnTargets.cmake)
