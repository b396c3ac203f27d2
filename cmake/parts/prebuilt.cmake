# Prebuilds each shipped op into share/kiln/prebuilt/, where `require "kiln.ops.NAME"` finds it. An op is built
# again when a file that it was made from changes, or when Kiln does, since Kiln writes part of its code.
option(KILN_PREBUILT "Prebuild the shipped ops" ON)
option(KILN_PREBUILT_CUDA "Put their kernels in too, if NVRTC is found" OFF)
set(usual_x86_64 x86-64-v3)
set(usual_aarch64 armv8-a)
set(KILN_PREBUILT_CPU ${usual_${KILN_PROCESSOR}}
    CACHE STRING "Their processor, as for -march; an older one compiles them at load")
if(NOT CMAKE_CROSSCOMPILING)
  set(usual_compiler ${CMAKE_C_COMPILER})
endif()
set(KILN_PREBUILT_CC "${usual_compiler}" CACHE STRING "Their compiler; in a cross build, one that the emulator can start")
if(NOT KILN_PREBUILT OR NOT KILN_PREBUILT_CC)
  return()
endif()

file(GLOB op_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/ops/*/init.lua)
set(prebuilt_libraries)
foreach(op_file IN LISTS op_files)
  cmake_path(GET op_file PARENT_PATH op)
  cmake_path(GET op FILENAME op)
  set(library ${PROJECT_BINARY_DIR}/share/kiln/prebuilt/${op}${CMAKE_SHARED_LIBRARY_SUFFIX})
  set(depfile ${PROJECT_BINARY_DIR}/prebuilt-${op}.d)
  set(inputs DEPFILE ${depfile})
  if(CMAKE_CROSSCOMPILING) # an emulator may know the files by other names
    file(GLOB_RECURSE inputs ${PROJECT_SOURCE_DIR}/ops/*)
  endif()
  add_custom_command(
    OUTPUT ${library}
    COMMAND ${CMAKE_COMMAND} -E env KILN_CC=${KILN_PREBUILT_CC} KILN_CACHE_DIR=${PROJECT_BINARY_DIR}/prebuilt-cache
            KILN_CACHE_MB=64 ${CMAKE_CROSSCOMPILING_EMULATOR} ${PROJECT_BINARY_DIR}/kiln${CMAKE_EXECUTABLE_SUFFIX}
            ${PROJECT_SOURCE_DIR}/cmake/prebuild.lua ${op_file} ${library} ${depfile} ${KILN_PREBUILT_CPU}
            $<BOOL:${KILN_PREBUILT_CUDA}>
    DEPENDS kiln ${op_file} cmake/prebuild.lua ${inputs}
    COMMENT "Prebuilding the op ${op}"
    VERBATIM)
  list(APPEND prebuilt_libraries ${library})
endforeach()

add_custom_target(kiln-prebuilt ALL DEPENDS ${prebuilt_libraries})
