# Registers tests/**/*_spec.lua (busted, inside the command) and tests/**/*_test.c (cmocka) with ctest.
function(kiln_test_name file variable)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/tests ${file})
  string(REGEX REPLACE "\\.[a-z]+$" "" name ${name})
  string(REPLACE "/" "-" name ${name})
  set(${variable} ${name} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE specs CONFIGURE_DEPENDS tests/*_spec.lua)
foreach(spec IN LISTS specs)
  kiln_test_name(${spec} name)
  add_test(NAME ${name} COMMAND kiln tests/run.lua ${spec} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

find_library(KILN_CMOCKA_LIBRARY cmocka)
if(NOT KILN_CMOCKA_LIBRARY AND WIN32 AND CMAKE_CROSSCOMPILING) # Debian has its source, but no build for MinGW
  include(${CMAKE_CURRENT_LIST_DIR}/debian_source.cmake)
  kiln_debian_unpack(libcmocka-dev cmocka_1.1.5.orig.tar.xz
                     f0ccd8242d55e2fd74b16ba518359151f6f8383ff8aef4976e48393f77bba8b6 cmocka-1.1.5)
  add_library(kiln-cmocka STATIC EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/cmocka-1.1.5/src/cmocka.c)
  target_include_directories(kiln-cmocka SYSTEM PUBLIC ${PROJECT_BINARY_DIR}/cmocka-1.1.5/include)
  target_compile_definitions(kiln-cmocka PRIVATE HAVE_INTTYPES_H HAVE_MALLOC_H HAVE_SIGNAL_H HAVE_STRINGS_H
                                                 HAVE_SNPRINTF HAVE_VSNPRINTF HAVE_GCC_THREAD_LOCAL_STORAGE)
  target_compile_options(kiln-cmocka PRIVATE -w)
  set(KILN_CMOCKA_LIBRARY kiln-cmocka)
endif()
if(NOT KILN_CMOCKA_LIBRARY)
  message(STATUS "cmocka is not installed, so the C tests are left out")
  return()
endif()

file(GLOB_RECURSE c_tests CONFIGURE_DEPENDS tests/*_test.c)
foreach(source IN LISTS c_tests)
  kiln_test_name(${source} name)
  add_executable(${name} ${source})
  kiln_set_warnings(${name})
  target_include_directories(${name} PRIVATE tests)
  target_compile_definitions(${name} PRIVATE KILN_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                                             KILN_BUILD_DIR="${PROJECT_BINARY_DIR}")
  target_link_libraries(${name} PRIVATE kiln-objects ${KILN_LUA_LIBRARY} ${KILN_CMOCKA_LIBRARY} -pthread)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

foreach(kind plain thread-pointer)
  add_library(instance-${kind} MODULE tests/object/instance/library.c)
  set_target_properties(instance-${kind} PROPERTIES PREFIX "" SUFFIX .library C_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  target_compile_options(instance-${kind} PRIVATE -fno-sanitize=all)
  add_dependencies(object-instance_test instance-${kind})
endforeach()
target_compile_definitions(instance-thread-pointer PRIVATE WITH_THREAD_POINTER)
