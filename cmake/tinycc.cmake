# Builds the patched TinyCC: the library kiln-libtcc, and `tcc_runtime_files`, which Kiln embeds.
include(cmake/tinycc_source.cmake)
set(tcc_dir ${PROJECT_BINARY_DIR}/tinycc)
kiln_tcc_prepare(${tcc_dir})

add_library(kiln-libtcc STATIC ${tcc_dir}/libtcc.c)
# TinyCC's own command compiles its run-time library. It also serves for trying a patch.
add_executable(kiln-tcc ${tcc_dir}/tcc.c)
target_compile_definitions(kiln-tcc PRIVATE ONE_SOURCE=0)
target_link_libraries(kiln-tcc PRIVATE kiln-libtcc Threads::Threads ${CMAKE_DL_LIBS} m)
set_target_properties(kiln-tcc PROPERTIES OUTPUT_NAME tcc RUNTIME_OUTPUT_DIRECTORY ${tcc_dir})
foreach(target kiln-libtcc kiln-tcc)
  target_compile_definitions(${target} PRIVATE CONFIG_TRIPLET="x86_64-linux-gnu")
  # It reads unaligned words and overflows integers on purpose.
  target_compile_options(${target} PRIVATE -w -fno-strict-aliasing -fwrapv -fno-sanitize=undefined)
endforeach()

# The command frees little before it exits, which a sanitized build would take for leaks.
set(run_tcc ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0 $<TARGET_FILE:kiln-tcc>)
set(tcc_runtime_objects "")
foreach(source libtcc1.c va_list.c dsohandle.c alloca86_64.S alloca86_64-bt.S)
  add_custom_command(
    OUTPUT ${tcc_dir}/lib/${source}.o
    COMMAND ${run_tcc} -B. -c lib/${source} -o lib/${source}.o
    DEPENDS kiln-tcc ${tcc_dir}/lib/${source}
    WORKING_DIRECTORY ${tcc_dir}
    VERBATIM)
  list(APPEND tcc_runtime_objects ${tcc_dir}/lib/${source}.o)
endforeach()
add_custom_command(
  OUTPUT ${tcc_dir}/libtcc1.a
  COMMAND ${run_tcc} -ar rcs ${tcc_dir}/libtcc1.a ${tcc_runtime_objects}
  DEPENDS ${tcc_runtime_objects}
  VERBATIM)
file(GLOB tcc_runtime_files ${tcc_dir}/include/*.h)
list(APPEND tcc_runtime_files ${tcc_dir}/libtcc1.a)
