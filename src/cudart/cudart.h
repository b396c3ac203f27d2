/* Kiln's own CUDA runtime API, over the Driver API, so that host code runs alike on a GPU and on the
 * simulator. Code is compiled against NVIDIA's cuda_runtime.h, of CUDA 12 or 13. calls.h lists the calls.
 *
 * Linking. No function here has a cuda* name, so none can meet a libcudart in the process. A module's
 * undefined names are bound to what cudart_address gives: trampolines, which tell a call its host on whatever
 * thread it runs. lua/kiln/c/cuda_runtime.lua does that for all loaded code, with one *client* to a linkage.
 *
 * Registration. A launch names its kernel by the address of a host stub, and a copy names its variable by the
 * address of a host shadow. A client registers those addresses in one of two ways:
 *
 * - An object from nvcc calls __cudaRegisterFatBinary and its kin. The fat binary is loaded on first use.
 * - Code whose kernels belong to its module's CUDA part calls these, usually from a constructor:
 *
 *     extern "C" void kiln_cuda_register_kernel(const void *stub, const char *name);
 *     extern "C" void kiln_cuda_register_variable(const void *shadow, const char *name);
 *
 *   The name is copied, and means something only to the client's resolver. That is asked once for each name
 *   and device, on first use, for the loaded driver module and the symbol in it. In Lua:
 *
 *     local client = require("kiln.c.cuda_runtime").client(variant.linkage)
 *     client:set_resolver(function(name, device, is_kernel) return cuda_module, symbol end)
 *     client:register(address, name, is_kernel)  -- the same as the two functions above
 *     client:resolve_all(device)
 *
 *   An error in the resolver fails the launcher's call. Lua runs only under a call from Lua, on its thread,
 *   so code that may launch from elsewhere (`linkage.is_lasting`, OpenMP, a raw pointer) needs resolve_all.
 *
 * `k<<<g, b, shared, stream>>>(a)` is __cudaPushCallConfiguration and a call of the stub, which calls
 * __cudaPopCallConfiguration and cudaLaunchKernel. Closing a client releases all that it registered. */
#ifndef KILN_CUDART_CUDART_H
#define KILN_CUDART_CUDART_H

#include "cuda/runtime.h"

typedef struct cudart_host cudart_host;
typedef struct cudart_client cudart_client;

/* What the host knows of the code that is calling, on this thread. */
typedef struct cudart_caller {
  int *tensor_device; /* the number of the device that its call's tensors are on, or null */
  int current_device; /* what "cuda" means to scripts */
  bool is_in_call;    /* the script waits for it, so the script's streams cannot change */
  bool has_failed;    /* a failure is on its way to the script */
} cudart_caller;

/* Where a registered name is on one device. `symbol` must last until the hook's caller returns. */
typedef struct cudart_place {
  driver_module module;
  const char *symbol;
} cudart_place;

/* They are called on any thread, with no lock held. */
typedef struct cudart_hooks {
  void (*describe_caller)(void *user, cudart_caller *caller);
  /* Reports what no status may hide; or with no message, asks for the failed caller to be stopped. It may
   * unwind the caller in either case. */
  void (*fail)(void *user, const char *message);
  bool (*resolve)(cudart_client *client, const char *name, bool is_kernel, int device, cudart_place *place,
                  error_info *error);
  /* Writes the file and line that called the runtime, if it can find them. That may be slow the first time.
   */
  bool (*locate_caller)(void *user, char *place, size_t size);
  void (*note_write)(const void *address); /* a copy or a fill is about to write from there on */
} cudart_hooks;

/* Opens no driver. These two return null when memory runs out. */
cudart_host *cudart_open(cuda_runtime *runtime, const cudart_hooks *hooks, void *user);

/* Kiln leaves a thread's current context alone. But NVIDIA's libraries, and code that calls the driver
 * itself, count on the runtime to leave its device's context current; for such code, pass `lends_context`. */
cudart_client *cudart_client_open(cudart_host *host, bool lends_context);

/* A host lasts until it and all its clients are closed; calls then return cudaErrorCudartUnloading. Meanwhile
 * the hooks of a closed one get a null `user`. Only one thread at a time may open and close. */
void cudart_close(cudart_host *host);
void cudart_client_close(cudart_client *client);

/* Whether the runtime has this call. */
bool cudart_has(const char *name);

/* What the client's code calls for this name; null when memory runs out. If the runtime lacks the call, it is
 * a function that fails with the name. */
void *cudart_address(cudart_client *client, const char *name);

/* Returns false when memory runs out. */
bool cudart_register(cudart_client *client, const void *address, const char *name, bool is_kernel);

/* Visits the names that were registered for the resolver, and that have no place on the device yet. */
const char *cudart_next_unresolved(cudart_client *client, int device, const void **address, bool *is_kernel,
                                   size_t *position);
bool cudart_set_place(cudart_client *client, const void *address, int device, cudart_place place,
                      error_info *error);

/* Has the resolver asked again for each name. */
void cudart_forget_places(cudart_client *client);

#endif
