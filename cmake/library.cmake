# libkiln, with its Lua layer and TinyCC's run-time files embedded, and the kiln command.
file(GLOB library_sources CONFIGURE_DEPENDS
     src/base/*.c src/tensor/*.c src/cc/*.c src/cuda/*.c src/bind/*.c src/host/*.c)
file(GLOB binding_sources CONFIGURE_DEPENDS src/bind/*.c)
file(GLOB command_sources CONFIGURE_DEPENDS src/cli/*.c)
file(GLOB_RECURSE embedded_files CONFIGURE_DEPENDS
     lua/* src/include/kiln/op.h src/cc/include/* src/cuda/include/*)
file(GLOB tcc_files ${KILN_TCC_RUNTIME_DIR}/include/*.h ${KILN_TCC_RUNTIME_DIR}/libtcc1.a)

set(embedded_source ${PROJECT_BINARY_DIR}/embedded.c)
add_custom_command(
  OUTPUT ${embedded_source}
  COMMAND ${KILN_LUA_PROGRAM} -E ${PROJECT_SOURCE_DIR}/cmake/embed.lua ${embedded_source} ${PROJECT_SOURCE_DIR}
          ${KILN_TCC_RUNTIME_DIR} ${embedded_files} ${tcc_files} ${binding_sources}
  DEPENDS cmake/embed.lua ${embedded_files} ${tcc_files} ${binding_sources}
  COMMENT "Embedding the Lua layer"
  VERBATIM)

find_path(KILN_XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_custom_target(kiln-tcc DEPENDS ${KILN_TCC_PRIVATE})
add_library(kiln-objects OBJECT ${library_sources} ${embedded_source})
add_dependencies(kiln-objects kiln-tcc)
kiln_set_warnings(kiln-objects)
target_include_directories(kiln-objects PUBLIC src src/include)
target_include_directories(kiln-objects SYSTEM PUBLIC
                           ${KILN_LUA_INCLUDE_DIR} ${KILN_TCC_INCLUDE_DIR} ${KILN_XXHASH_INCLUDE_DIR})
target_compile_definitions(kiln-objects PRIVATE $<$<BOOL:${KILN_TCC_RELOCATES_INTO}>:TCC_RELOCATES_INTO>)
target_compile_options(kiln-objects PRIVATE -fno-plt -ffp-contract=off)
target_link_libraries(kiln-objects PUBLIC ${KILN_TCC_PRIVATE} Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_options(kiln-objects PUBLIC LINKER:--exclude-libs,libtcc-private.a)

add_library(kiln-shared SHARED)
target_link_libraries(kiln-shared PRIVATE kiln-objects ${KILN_LUA_LIBRARY})
target_include_directories(kiln-shared PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src/include>)
set_target_properties(kiln-shared PROPERTIES OUTPUT_NAME kiln SOVERSION 1 LINKER_LANGUAGE C)

# Like the stock interpreter, the command carries Lua and exports it to C modules.
add_executable(kiln ${command_sources})
kiln_set_warnings(kiln)
target_link_libraries(kiln PRIVATE kiln-objects ${KILN_LUA_STATIC_LIBRARY})
set_target_properties(kiln PROPERTIES ENABLE_EXPORTS ON)

# The shipped ops are found relative to the library or the command, in the build tree as in an install.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/kiln)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/ops ${PROJECT_BINARY_DIR}/share/kiln/ops SYMBOLIC)
