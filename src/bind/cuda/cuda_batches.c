#include "bind/cuda/cuda_batches.h"

#include "bind/cuda/cuda.h"
#include "cuda/capture.h"

static void follow(lua_State *L, bind_state *state, int number, uint64_t *last_queue) {
  error_info error;
  cuda_runtime *runtime = bind_cuda_runtime(L, state);
  cuda_device *device = cuda_find_device(runtime, number, &error);
  if (!device || !cuda_capture_follow(device, last_queue, &error)) bind_cuda_raise(L, runtime, &error);
}

static bool is_supported(bind_state *state) {
  return cuda_capture_is_supported(device_find(state, KILN_CUDA)->runtime);
}

static void *begin(bind_state *state, int number, error_info *error) {
  cuda_device *device = cuda_find_device(device_find(state, KILN_CUDA)->runtime, number, error);
  return device ? cuda_capture_begin(device, error) : NULL;
}

static bool end(void *batch, error_info *error) {
  return cuda_capture_end(batch, error);
}

static void launch(lua_State *L, void *batch) {
  error_info error;
  if (!cuda_capture_launch(batch, &error)) bind_cuda_raise(L, cuda_capture_device(batch)->runtime, &error);
}

static void release(void *batch) {
  cuda_capture_release(batch);
}

const device_batches cuda_batches = {follow, is_supported, begin, end, launch, release};
