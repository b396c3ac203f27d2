// The limits of a context that a program may raise.
#include "sim/api/driver.h"

static CUresult find_limit(Context *context, CUlimit limit, uint64_t **value) {
  MemoryOwner *owner = &context->memory;
  uint64_t *const limits[] = {[CU_LIMIT_STACK_SIZE] = &owner->stack_limit,
                              [CU_LIMIT_PRINTF_FIFO_SIZE] = &context->printf_limit,
                              [CU_LIMIT_MALLOC_HEAP_SIZE] = &owner->heap_limit};
  if (limit >= COUNT_OF(limits))
    return REPORT(CUDA_ERROR_UNSUPPORTED_LIMIT, "the simulator has no limit %u", limit);
  *value = limits[limit];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetLimit(size_t *value, CUlimit limit) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(value);
  uint64_t *kept;
  TRY(find_limit(context, limit, &kept));
  *value = *kept;
  return CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  CONTEXT_CALL(HOLD_EVERYTHING);
  uint64_t *kept;
  TRY(find_limit(context, limit, &kept));
  REQUIRE(limit != CU_LIMIT_STACK_SIZE || value <= LIMIT_LOCAL, "a stack has at most %d bytes", LIMIT_LOCAL);
  REQUIRE(limit != CU_LIMIT_MALLOC_HEAP_SIZE || !context->memory.heap_used,
          "the heap cannot change its size while kernels hold memory from it");
  *kept = value;
  return CUDA_SUCCESS;
}
