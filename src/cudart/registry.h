/* The kernels and variables that clients have registered, by the addresses that host code names them with. */
#ifndef KILN_CUDART_REGISTRY_H
#define KILN_CUDART_REGISTRY_H

#include "cudart/host.h"

/* A kernel or a variable on one device. */
typedef struct registered {
  driver_function function;
  driver_address address;
  size_t size;
} registered;

/* Finds it on the call's device, which it has entered, and loads its code if need be. It makes the name the
 * call's subject. */
bool registry_find(cudart_call *call, const void *address, bool is_kernel, registered *found);

/* Forgets all that the client has registered, and unloads its fat binaries. */
void registry_release(cudart_client *client);

#endif
