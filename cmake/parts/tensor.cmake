# The tensors' inner loops rely on the vectoriser.
if(NOT KILN_SANITIZE)
  set_source_files_properties(src/tensor/arithmetic.c src/tensor/convert.c PROPERTIES COMPILE_OPTIONS
                              "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math")
endif()
