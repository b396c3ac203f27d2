/* Embedding Kiln in a host program. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <kiln/op.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;
typedef struct kiln_host kiln_host;

/* Zero it, set `size` to its sizeof, then set what you need. */
typedef struct kiln_options {
  size_t size;
  struct lua_State *lua; /* attach to this state; null makes a new one */
  void *user;            /* passed to every callback below */

  /* Receives each line that `verbose` and slow builds report. */
  void (*log)(void *user, const char *message);

  /* Gives a source's or header's bytes, which must stay valid until the next call, or null to let Kiln
   * look on disk. */
  const char *(*read)(void *user, const char *path, size_t *size);

  /* Runs kiln_parallel_for on the host's job system; returns when every range is done. */
  void (*parallel_for)(void *user, int64_t n, int64_t grain,
                       void (*body)(int64_t begin, int64_t end, void *context), void *context);

  void *cuda_context;    /* a CUcontext to use in place of the primary one */
  void *cuda_stream;     /* a CUstream to use as the default stream */
  const char *cache_dir; /* copied */
  int capture_faults;    /* installs signal handlers that turn crashes in loaded code into Lua errors */
  int prebuilt_only;     /* never compiles */
} kiln_options;

/* Null options mean the defaults. Returns null when memory runs out. */
KILN_API kiln_host *kiln_open(const kiln_options *options);
KILN_API void kiln_close(kiln_host *host);

KILN_API struct lua_State *kiln_lua_state(kiln_host *host);

/* Opens Kiln as a module of a stock Lua 5.4. */
KILN_API int luaopen_kiln(struct lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
