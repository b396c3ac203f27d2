# The tensors' inner loops rely on the vectoriser. Only a matrix product may fuse a multiplication and an addition.
if(NOT KILN_SANITIZE)
  set_source_files_properties(
    src/tensor/arithmetic.c src/tensor/convert.c src/tensor/functions.c src/tensor/order.c src/tensor/routines.c
    PROPERTIES COMPILE_OPTIONS "$<$<NOT:$<CONFIG:Debug>>:-O3>;-fno-trapping-math;-fno-math-errno")
endif()
set_source_files_properties(src/tensor/matmul.c PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
