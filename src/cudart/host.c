/* Hosts and their clients, and the addresses that loaded code is linked to. */
#include "cudart/host.h"

#include <stdlib.h>
#include <string.h>

#include "cudart/registry.h"
#include "os/library.h"

#define ROW(name, function, ...) {#name, (void *)(function)},
static const named_address host_calls[] = {CUDART_CALLS(ROW) CUDART_OTHER_CALLS(ROW) CUDART_VALUE_CALLS(ROW)
                                               CUDART_REGISTRATION_CALLS(ROW){NULL, NULL}};
static const named_address client_calls[] = {CUDART_CLIENT_CALLS(ROW){NULL, NULL}};

/* The names for a default stream on each thread mean the same here, which only orders the work more. */
static void *find_call(const named_address *calls, const char *name) {
  const char *suffix = strrchr(name, '_');
  bool is_per_thread = suffix && (strcmp(suffix, "_ptsz") == 0 || strcmp(suffix, "_ptds") == 0);
  size_t length = is_per_thread ? (size_t)(suffix - name) : strlen(name);
  for (; calls->name; calls++) {
    if (strncmp(calls->name, name, length) == 0 && !calls->name[length]) return calls->address;
  }
  return NULL;
}

bool cudart_has(const char *name) {
  return find_call(host_calls, name) || find_call(client_calls, name);
}

static cudart_status missing_call(void) {
  cudart_call call;
  if (cudart_begin(&call))
    cudart_fail(&call, CUDART_NOT_SUPPORTED, "Kiln's CUDA runtime does not have this call");
  return cudart_leave(&call);
}

static cudart_status late_call(void) {
  return CUDART_UNLOADING;
}

static cudart_entry *new_entry(cudart_client *client, bool is_own, const char *name, void *function) {
  size_t size = strlen(name) + 1;
  cudart_entry *entry = malloc(sizeof *entry + size);
  trampoline *made = entry ? trampoline_new(NULL) : NULL;
  if (!made) {
    free(entry);
    return NULL;
  }
  *entry = (cudart_entry){.host = client->host,
                          .client = is_own ? client : NULL,
                          .lends_context = client->lends_context,
                          .trampoline = made};
  memcpy(entry->name, name, size);
  trampoline_make_callback(made, function, entry);
  return entry;
}

static bool needs_no_host(const void *function) {
  return function == (void *)cudart_error_name || function == (void *)cudart_error_text ||
         function == (void *)cudart_make_channels || function == (void *)cudart_push_configuration ||
         function == (void *)cudart_get_kernel || function == (void *)cudart_take_hint;
}

void *cudart_address(cudart_client *client, const char *name) {
  cudart_host *host = client->host;
  void *for_client = find_call(client_calls, name);
  void *function = for_client ? for_client : find_call(host_calls, name);
  if (needs_no_host(function)) return function;
  cudart_entry **link = for_client ? &client->entries : &host->entries;
  mutex_lock(&host->lock);
  while (*link && ((*link)->lends_context != client->lends_context || strcmp((*link)->name, name) != 0))
    link = &(*link)->next;
  if (!*link) *link = new_entry(client, for_client != NULL, name, function ? function : (void *)missing_call);
  cudart_entry *entry = *link;
  mutex_unlock(&host->lock);
  return entry ? trampoline_code(entry->trampoline) : NULL;
}

/* Code that is never unloaded calls its host's entries from destructors when the process ends, so their
 * trampolines stay. A client's are called only while its code is being loaded. */
static void close_entries(cudart_entry *entry) {
  while (entry) {
    cudart_entry *next = entry->next;
    if (entry->client)
      trampoline_free(entry->trampoline, (void *)late_call);
    else
      entry->trampoline->target = (void *)late_call;
    free(entry);
    entry = next;
  }
}

cudart_host *cudart_open(cuda_runtime *runtime, const cudart_hooks *hooks, void *user) {
  static _Atomic uint64_t hosts_made;
  cudart_host *host = calloc(1, sizeof *host);
  if (!host) return NULL;
  host->runtime = runtime;
  host->hooks = hooks;
  host->user = user;
  host->serial = ++hosts_made;
  cuda_retain(runtime);
  return host;
}

/* Closed hosts that still have clients. Code that has started threads is never unloaded, so some stay for
 * good, and a leak checker should see them as in use. */
static cudart_host *lingering;
static mutex lingering_lock;

static void free_host(cudart_host *host) {
  mutex_lock(&lingering_lock);
  cudart_host **link = &lingering;
  while (*link != host) link = &(*link)->next_lingering;
  *link = host->next_lingering;
  mutex_unlock(&lingering_lock);
  close_entries(host->entries);
  while (host->streams) {
    cudart_stream *stream = host->streams;
    host->streams = stream->next;
    host->runtime->driver.cuStreamDestroy_v2(stream->handle);
    free(stream);
  }
  cuda_release(host->runtime);
  free(host);
}

void cudart_close(cudart_host *host) {
  host->user = NULL;
  mutex_lock(&lingering_lock);
  host->next_lingering = lingering;
  lingering = host;
  mutex_unlock(&lingering_lock);
  if (!host->clients) free_host(host);
}

cudart_client *cudart_client_open(cudart_host *host, bool lends_context) {
  cudart_client *client = calloc(1, sizeof *client);
  if (!client) return NULL;
  *client = (cudart_client){.next = host->clients, .host = host, .lends_context = lends_context};
  return host->clients = client;
}

void cudart_client_close(cudart_client *client) {
  registry_release(client);
  close_entries(client->entries);
  cudart_host *host = client->host;
  cudart_client **link = &host->clients;
  while (*link != client) link = &(*link)->next;
  *link = client->next;
  free(client);
  if (!host->clients && !host->user) free_host(host);
}
