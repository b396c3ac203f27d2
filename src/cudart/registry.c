#include "cudart/registry.h"

#include <stdlib.h>
#include <string.h>

#include "cuda/launch.h"
#include "cudart/fatbin.h"

typedef struct cudart_symbol {
  struct cudart_symbol *next; /* in its bucket */
  struct cudart_binary *binary;
  const void *address;
  bool is_kernel;
  void **managed;        /* of a __managed__ variable: the pointer through which host code reaches it */
  registered *on_device; /* one for each device, from its first use */
  char name[];
} cudart_symbol;

/* A fat binary, or the names for a client's resolver. nvcc's code knows it by its number, which is harmless
 * once the binary has gone. */
typedef struct cudart_binary {
  struct cudart_binary *next;
  cudart_client *client;
  uintptr_t number;
  const void *image; /* null if it is the resolver's */
  driver_module modules[CUDA_MAX_DEVICES];
  cudart_symbol **symbols;
  size_t symbol_count, symbol_room;
} cudart_binary;

/* What nvcc's code gives to __cudaRegisterFatBinary. */
typedef struct binary_wrapper {
  int magic, version;
  const void *image;
} binary_wrapper;

/* The functions from here to the next heading need the host's lock. */

static cudart_symbol **bucket_of(cudart_host *host, const void *address) {
  return &host->symbols[((uint64_t)(uintptr_t)address * 0x9e3779b97f4a7c15U >> 32) % CUDART_BUCKETS];
}

static cudart_symbol *find_symbol(cudart_host *host, const void *address) {
  cudart_symbol *symbol = *bucket_of(host, address);
  while (symbol && symbol->address != address) symbol = symbol->next;
  return symbol;
}

static cudart_binary **find_binary(cudart_host *host, const void *handle) {
  cudart_binary **link = &host->binaries;
  while (*link && (*link)->number != (uintptr_t)handle) link = &(*link)->next;
  return link;
}

static cudart_binary *add_binary(cudart_client *client, const void *image) {
  cudart_host *host = client->host;
  cudart_binary *binary = malloc(sizeof *binary);
  if (!binary) return NULL;
  *binary = (cudart_binary){
      .next = host->binaries, .client = client, .number = ++host->binaries_made, .image = image};
  return host->binaries = binary;
}

static bool make_room(cudart_binary *binary) {
  if (binary->symbol_count < binary->symbol_room) return true;
  size_t room = 2 * binary->symbol_room + 8;
  cudart_symbol **symbols = (cudart_symbol **)realloc((void *)binary->symbols, room * sizeof(void *));
  if (!symbols) return false;
  binary->symbols = symbols;
  binary->symbol_room = room;
  return true;
}

static cudart_symbol *add_symbol(cudart_binary *binary, const void *address, const char *name,
                                 bool is_kernel) {
  size_t size = strlen(name) + 1;
  cudart_symbol *symbol = binary && make_room(binary) ? malloc(sizeof *symbol + size) : NULL;
  if (!symbol) return NULL;
  cudart_symbol **bucket = bucket_of(binary->client->host, address);
  *symbol = (cudart_symbol){.next = *bucket, .binary = binary, .address = address, .is_kernel = is_kernel};
  memcpy(symbol->name, name, size);
  return *bucket = binary->symbols[binary->symbol_count++] = symbol;
}

/* Takes it out of the host's sight. */
static cudart_binary *detach_binary(cudart_host *host, cudart_binary **link) {
  cudart_binary *binary = *link;
  if (!binary) return NULL;
  *link = binary->next;
  for (size_t i = 0; i < binary->symbol_count; i++) {
    cudart_symbol *symbol = binary->symbols[i], **before = bucket_of(host, symbol->address);
    while (*before != symbol) before = &(*before)->next;
    *before = symbol->next;
  }
  return binary;
}

static const registered *known_place(const cudart_symbol *symbol, int device) {
  const registered *place = symbol->on_device ? &symbol->on_device[device] : NULL;
  return place && (place->function || place->address) ? place : NULL;
}

/* The device's context must be current. */
static cudart_status look_up(cudart_symbol *symbol, const cuda_device *device, cudart_place place) {
  const cuda_runtime *runtime = device->runtime;
  if (!symbol->on_device) symbol->on_device = calloc((size_t)runtime->device_count, sizeof(registered));
  if (!symbol->on_device) return CUDART_NO_MEMORY;
  registered found = {0};
  cudart_status status =
      symbol->is_kernel
          ? runtime->driver.cuModuleGetFunction(&found.function, place.module, place.symbol)
          : runtime->driver.cuModuleGetGlobal_v2(&found.address, &found.size, place.module, place.symbol);
  if (status == CUDART_OK) symbol->on_device[device->index] = found;
  return status;
}

static bool load_binary(cudart_call *call, cudart_binary *binary) {
  const cuda_device *device = call->device;
  driver_module *module = &binary->modules[device->index];
  if (*module) return true;
  if (!call->driver->report) return cudart_check(call, call->driver->cuModuleLoadData(module, binary->image));
  error_info error;
  unsigned architecture = (unsigned)(device->major * 10 + device->minor);
  char *ptx = fatbin_read_ptx(binary->image, fatbin_size(binary->image), architecture, &error);
  call->status = ptx ? call->driver->cuModuleLoadData(module, ptx)
                     : cudart_fail(call, CUDART_NO_IMAGE, "%s", error.message);
  free(ptx);
  return call->status == CUDART_OK;
}

static bool look_up_in_binary(cudart_call *call, cudart_symbol *symbol) {
  cudart_binary *binary = symbol->binary;
  call->subject = symbol->name;
  if (load_binary(call, binary))
    call->status =
        look_up(symbol, call->device, (cudart_place){binary->modules[call->device->index], symbol->name});
  if (call->status != CUDART_OK) cudart_fail_if_simulated(call);
  return call->status == CUDART_OK;
}

/* Finding. */

/* The resolver runs Lua, which may load or release other code, so the lock is let go meanwhile. */
static bool ask_resolver(cudart_call *call, cudart_symbol *symbol) {
  cudart_host *host = call->host;
  cudart_place place;
  error_info error;
  mutex_unlock(&host->lock);
  bool ok = host->hooks->resolve(symbol->binary->client, symbol->name, symbol->is_kernel, call->device->index,
                                 &place, &error);
  mutex_lock(&host->lock);
  if (ok && cudart_check(call, look_up(symbol, call->device, place))) return true;
  if (ok) driver_fail(call->driver, call->status, place.symbol, &error);
  cudart_fail(call, symbol->is_kernel ? CUDART_INVALID_FUNCTION : CUDART_INVALID_SYMBOL, "%s", error.message);
  return false;
}

bool registry_find(cudart_call *call, const void *address, bool is_kernel, registered *found) {
  cudart_host *host = call->host;
  int device = call->device->index;
  mutex_lock(&host->lock);
  cudart_symbol *symbol = find_symbol(host, address);
  bool ok = symbol && symbol->is_kernel == is_kernel;
  if (ok && symbol->binary->image) call->subject = symbol->name; /* the others mean nothing to a reader */
  if (!ok) call->status = is_kernel ? CUDART_INVALID_FUNCTION : CUDART_INVALID_SYMBOL;
  if (ok && !known_place(symbol, device))
    ok = symbol->binary->image ? look_up_in_binary(call, symbol) : ask_resolver(call, symbol);
  if (ok) *found = symbol->on_device[device];
  mutex_unlock(&host->lock);
  return ok;
}

const char *cudart_next_unresolved(cudart_client *client, int device, const void **address, bool *is_kernel,
                                   size_t *position) {
  const char *name = NULL;
  mutex_lock(&client->host->lock);
  while (!name && client->own && *position < client->own->symbol_count) {
    const cudart_symbol *symbol = client->own->symbols[(*position)++];
    if (!known_place(symbol, device)) name = symbol->name;
    *address = symbol->address;
    *is_kernel = symbol->is_kernel;
  }
  mutex_unlock(&client->host->lock);
  return name;
}

bool cudart_set_place(cudart_client *client, const void *address, int device, cudart_place place,
                      error_info *error) {
  cudart_host *host = client->host;
  cuda_scope scope;
  if (!cuda_enter(&scope, &host->runtime->devices[device], error)) return false;
  mutex_lock(&host->lock);
  cudart_symbol *symbol = find_symbol(host, address);
  cudart_status status = symbol ? look_up(symbol, scope.device, place) : CUDART_INVALID_VALUE;
  mutex_unlock(&host->lock);
  return cuda_leave(&scope, status, place.symbol, error);
}

void cudart_forget_places(cudart_client *client) {
  mutex_lock(&client->host->lock);
  for (size_t i = 0; client->own && i < client->own->symbol_count; i++) {
    free(client->own->symbols[i]->on_device);
    client->own->symbols[i]->on_device = NULL;
  }
  mutex_unlock(&client->host->lock);
}

/* Releasing. */

static void free_binary(cuda_runtime *runtime, cudart_binary *binary) {
  for (int i = 0; i < runtime->device_count; i++) {
    if (binary->modules[i]) cuda_module_unload(&runtime->devices[i], binary->modules[i]);
  }
  for (size_t i = 0; i < binary->symbol_count; i++) {
    free(binary->symbols[i]->on_device);
    free(binary->symbols[i]);
  }
  free((void *)binary->symbols);
  free(binary);
}

void registry_release(cudart_client *client) {
  cudart_host *host = client->host;
  for (;;) {
    mutex_lock(&host->lock);
    cudart_binary **link = &host->binaries;
    while (*link && (*link)->client != client) link = &(*link)->next;
    cudart_binary *binary = detach_binary(host, link);
    mutex_unlock(&host->lock);
    if (!binary) return;
    free_binary(host->runtime, binary);
  }
}

void cudart_unregister_binary(void *handle) {
  cudart_host *host = cudart_entered()->host;
  mutex_lock(&host->lock);
  cudart_binary *binary = detach_binary(host, find_binary(host, handle));
  mutex_unlock(&host->lock);
  if (binary) free_binary(host->runtime, binary);
}

/* Registering. nvcc's calls have no status: if memory runs out, the launch finds no kernel. */

bool cudart_register(cudart_client *client, const void *address, const char *name, bool is_kernel) {
  mutex_lock(&client->host->lock);
  if (!client->own) client->own = add_binary(client, NULL);
  bool ok = add_symbol(client->own, address, name, is_kernel) != NULL;
  mutex_unlock(&client->host->lock);
  return ok;
}

void cudart_register_own_kernel(const void *stub, const char *name) {
  cudart_register(cudart_entered()->client, stub, name, true);
}

void cudart_register_own_variable(const void *shadow, const char *name) {
  cudart_register(cudart_entered()->client, shadow, name, false);
}

void *cudart_register_binary(const void *wrapper) {
  cudart_client *client = cudart_entered()->client;
  const void *image = ((const binary_wrapper *)wrapper)->image;
  mutex_lock(&client->host->lock);
  const cudart_binary *binary = add_binary(client, image);
  mutex_unlock(&client->host->lock);
  return binary ? (void *)binary->number : NULL;
}

void cudart_end_binary(void *handle) {
  (void)handle;
}

static void register_in_binary(void *handle, const void *address, const char *name, bool is_kernel,
                               void **managed) {
  cudart_host *host = cudart_entered()->host;
  mutex_lock(&host->lock);
  cudart_symbol *symbol = add_symbol(*find_binary(host, handle), address, name, is_kernel);
  if (symbol) symbol->managed = managed;
  mutex_unlock(&host->lock);
}

void cudart_register_function(void *handle, const void *stub, const char *unused, const char *name) {
  (void)unused;
  register_in_binary(handle, stub, name, true, NULL);
}

void cudart_register_variable(void *handle, const void *shadow, const char *unused, const char *name) {
  (void)unused;
  register_in_binary(handle, shadow, name, false, NULL);
}

void cudart_register_managed(void *handle, void **pointer, const char *unused, const char *name) {
  (void)unused;
  register_in_binary(handle, (void *)pointer, name, false, pointer);
}

/* From now on host code names the variable by its real address. */
static bool load_managed_variable(cudart_call *call, cudart_symbol *symbol) {
  cudart_pointer_attributes attributes;
  if (!look_up_in_binary(call, symbol)) return false;
  void *address = (void *)symbol->on_device[call->device->index].address;
  if (!cudart_inspect(call, address, &attributes)) return false;
  if (!attributes.host_pointer) {
    cudart_fail(call, CUDART_NOT_SUPPORTED, "on this device, host code cannot reach a __managed__ variable");
    return false;
  }
  *symbol->managed = address;
  symbol->managed = NULL;
  return add_symbol(symbol->binary, address, symbol->name, false) || cudart_check(call, CUDART_NO_MEMORY);
}

/* nvcc's code calls it before host code first touches a __managed__ variable. */
char cudart_load_managed(void *handle) {
  cudart_call call;
  if (cudart_enter(&call)) {
    mutex_lock(&call.host->lock);
    const cudart_binary *binary = *find_binary(call.host, handle);
    for (size_t i = 0; binary && i < binary->symbol_count; i++) {
      if (binary->symbols[i]->managed && !load_managed_variable(&call, binary->symbols[i])) break;
    }
    mutex_unlock(&call.host->lock);
  }
  return (char)(cudart_leave(&call) == CUDART_OK);
}
