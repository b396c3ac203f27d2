# Finds TinyCC and makes a private copy of libtcc.a whose calls into the C library come to src/cc/tcc_hooks.c.
# That is what lets it link into a shared library, read sources from memory, and fail without exiting.
find_path(KILN_TCC_INCLUDE_DIR libtcc.h REQUIRED)
find_library(KILN_TCC_ARCHIVE libtcc.a REQUIRED)
get_filename_component(tcc_library_dir ${KILN_TCC_ARCHIVE} DIRECTORY)
find_path(KILN_TCC_RUNTIME_DIR libtcc1.a HINTS ${tcc_library_dir}/tcc REQUIRED)

set(tcc_renames "")
foreach(name open read lseek close realloc exit dlsym getenv stdout stderr environ)
  list(APPEND tcc_renames --redefine-sym ${name}=tcc_hook_${name})
endforeach()
# Its globals get sections of their own, so that they can be put back after a failed compile.
list(APPEND tcc_renames --rename-section .data=kiln_tcc_data --rename-section .bss=kiln_tcc_bss)
set(KILN_TCC_PRIVATE ${PROJECT_BINARY_DIR}/libtcc-private.a)
add_custom_command(
  OUTPUT ${KILN_TCC_PRIVATE}
  COMMAND ${CMAKE_OBJCOPY} ${tcc_renames} ${KILN_TCC_ARCHIVE} ${KILN_TCC_PRIVATE}
  DEPENDS ${KILN_TCC_ARCHIVE} ${CMAKE_CURRENT_LIST_FILE}
  VERBATIM)

# Newer TinyCC dropped tcc_relocate's second argument.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_INCLUDES ${KILN_TCC_INCLUDE_DIR})
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
check_c_source_compiles("#include <libtcc.h>\nint f(TCCState *s) { return tcc_relocate(s, 0); }" KILN_TCC_RELOCATES_INTO)
unset(CMAKE_TRY_COMPILE_TARGET_TYPE)
unset(CMAKE_REQUIRED_INCLUDES)
