// Memory that both the host and kernels reach, other than cuMemHostAlloc's, and what can be asked of a
// pointer. Managed memory is simulated as page-locked memory is: it never moves.
#include "sim/api/driver.h"

enum { REGISTRATION_FLAGS = 15, NO_DEVICE_ORDINAL = -2 };

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST,
          "cuMemAllocManaged: unknown flags 0x%x", flags);
  TRY(cuMemHostAlloc((void **)address, size, 0));
  memory_find(*address)->origin = ORIGIN_MANAGED;
  return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *pointer, size_t size, unsigned flags) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE_POINTER(pointer);
  REQUIRE(size && flags <= REGISTRATION_FLAGS, "cuMemHostRegister needs at least one byte, and known flags");
  REQUIRE(!memory_is_device_address((uintptr_t)pointer), "cuMemHostRegister was given a device address");
  return memory_register(&context->memory, pointer, size);
}

CUresult cuMemHostUnregister(void *pointer) {
  CONTEXT_CALL(HOLD_EVERYTHING);
  Allocation *allocation = memory_find((uintptr_t)pointer);
  if (!allocation || allocation->origin != ORIGIN_REGISTERED || allocation->address != (uintptr_t)pointer)
    return REPORT(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, "no registered memory starts at %p", pointer);
  history_drain(&((const Context *)allocation->owner)->order.all);
  history_drain_memory(allocation);
  memory_free(allocation);
  return CUDA_SUCCESS;
}

// With no allocation, the pointer is one that CUDA does not know.
static CUresult answer(CUpointer_attribute attribute, const Allocation *allocation, CUdeviceptr address,
                       void *to) {
  bool on_host = allocation && allocation->kind == ALLOCATION_PINNED;
  bool managed =
      on_host && (allocation->origin == ORIGIN_MANAGED || allocation->origin == ORIGIN_MANAGED_VARIABLE);
  unsigned type = on_host && !managed ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  switch (attribute) {
  case CU_POINTER_ATTRIBUTE_MEMORY_TYPE: *(unsigned *)to = allocation ? type : 0; break;
  case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr *)to = allocation ? address : 0; break;
  case CU_POINTER_ATTRIBUTE_HOST_POINTER: *(void **)to = on_host ? (void *)(uintptr_t)address : NULL; break;
  case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned *)to = managed; break;
  case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    *(int *)to = allocation ? allocation->owner->device : NO_DEVICE_ORDINAL;
    break;
  default:
    return REPORT(CUDA_ERROR_NOT_SUPPORTED, "the simulator does not know pointer attribute %u", attribute);
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **answers,
                                CUdeviceptr address) {
  DRIVER_CALL(HOLD_MEMORY);
  REQUIRE(attributes && answers, "cuPointerGetAttributes was given a null pointer");
  const Allocation *allocation = memory_find(address);
  if (allocation && !allocation->live) allocation = NULL;
  for (unsigned i = 0; i < count; i++) {
    REQUIRE(answers[i], "cuPointerGetAttributes: the place for answer %u is a null pointer", i + 1);
    TRY(answer(attributes[i], allocation, address, answers[i]));
  }
  return CUDA_SUCCESS;
}
