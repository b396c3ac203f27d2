# The tensors' inner loops rely on the vectoriser.
set_source_files_properties(src/tensor/arithmetic.c src/tensor/convert.c PROPERTIES COMPILE_OPTIONS
                            "$<$<NOT:$<OR:$<CONFIG:Debug>,$<BOOL:${KILN_SANITIZE}>>>:-O3;-fno-trapping-math>")
