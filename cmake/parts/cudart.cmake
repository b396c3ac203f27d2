# Kiln's own CUDA runtime, which is part of the library.
file(GLOB cudart_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cudart/*.c)
target_sources(kiln-objects PRIVATE ${cudart_sources})

if(KILN_CUDA_INCLUDE_DIR AND TARGET cudart-declarations_test)
  target_include_directories(cudart-declarations_test SYSTEM PRIVATE ${KILN_CUDA_INCLUDE_DIR})
endif()
