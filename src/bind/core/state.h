/* What Kiln keeps for one Lua state, and how bindings reach it and each other. */
#ifndef KILN_BIND_CORE_STATE_H
#define KILN_BIND_CORE_STATE_H

#include <stdatomic.h>
#include <stdbool.h>

#include <kiln/kiln.h>

#include "base/error.h"
#include "bind/core/lua_api.h"
#include "os/pool.h"

/* A kind of device other than the CPU, as one state uses it; see bind/tensor/device.h. */
typedef struct device_kind {
  const struct device_operations *operations;
  bool is_open;
  int current;   /* the number that the kind's name means by itself */
  void *runtime; /* whatever its operations keep */
} device_kind;

enum { MAX_DEVICE_KINDS = 8 };

/* It is the first of Kiln's userdata to be made, so it is the last to be finalized. A binding with state of
 * its own keeps that in a userdata in the registry, and points at it from here. */
typedef struct bind_state {
  const void *tensor_metatable;      /* as lua_topointer gives it; null until kiln.core.tensor is open */
  const void *value_metatable;       /* the same for C values and pointers */
  lua_CFunction function_entry;      /* what every bound function is a closure of, once there is one */
  const void *quick_value_metatable; /* value_metatable, for the short cuts; null while a graph is recorded */
  union {
    struct {
      atomic_bool builds_finished; /* a background build awaits collection */
      atomic_bool is_recording;    /* see bind/tensor/recorder.h */
    };
    atomic_ushort diverts_calls; /* either of those, so that a call has one thing to test */
  };
  bool is_in_step;              /* a graph's step is running, under the recorder or in a replay */
  uint64_t kernel_changes;      /* counts the times that a kernel's name has been given other code */
  atomic_bool cancelled;        /* this is a background state whose job is no longer wanted */
  atomic_bool callback_refused; /* a callback was called where Lua cannot run, and no error has said so yet */
  _Atomic(char *) stray_failure;    /* see runtime_fail_stray, which sets callback_refused too */
  _Atomic(const char *) stale_call; /* about a stale C pointer that was called, until a poll reports it */
  bool captures_faults;
  bool runs_scripts;     /* it is the command, where a call may wait for a build */
  bool can_peek;         /* bind/core/peek.h understands this Lua */
  int callbacks_running; /* Lua callbacks in progress, under which C callers still hold their arguments */
  int last_errno;        /* C's errno while Lua runs: a call starts with it, and leaves its own here */
  bool is_closed;        /* it has been finalized, and loaded code is gone */
  bool keeps_code;       /* closing it leaves loaded code mapped, because something may yet run it */
  lua_State
      *volatile running; /* under the command: the main Lua thread, or the coroutine that it has resumed */
  struct late_release *first_waiting, *last_waiting; /* see bind/core/late_release.h */
  struct bind_tensors *tensors;
  struct signs *signs;                /* the host's, once it has made an object; see bind/core/signs.h */
  const struct ctype *extra_types;    /* for variadic calls, once there has been one */
  const lua_State *without_gradients; /* a thread that is known to be inside kiln.no_grad, or null */
  uint64_t guards_placed;             /* numbers them; see tensor/guard.h */
  uintptr_t code_start, code_end;     /* all loaded code lies between them, and so do its variables */
  int device_kind_count;
  device_kind device_kinds[MAX_DEVICE_KINDS];
  thread_pool *pool;
  int threads;
  kiln_options options;
  kiln_host *host;                   /* the one that is open on this state, if any */
  void (*on_close)(kiln_host *host); /* tells it that the state is going */
  _Atomic uint64_t host_thread;      /* thread_identity of the one that last used the host; 0 without one */
  /* Runs a callback that the host has fired outside any call from Lua, and takes its error. */
  void (*run_callback)(kiln_host *host, lua_CFunction function, void *argument);
} bind_state;

/* The registry has the userdata under this address, and it has these user values. */
extern const char bind_state_key;
enum { STATE_LOADED = 1, STATE_ENVIRONMENT, STATE_CACHE_DIR, STATE_USER_VALUES = STATE_CACHE_DIR };

/* The state of an L that Kiln is installed in. It costs a registry lookup: hot paths keep it in an upvalue.
 */
bind_state *bind_state_of(lua_State *L);

/* Pushes one of Kiln's private modules, loading it if need be. */
void bind_require(lua_State *L, const char *module);

/* Loads one for what opening it sets up, and pushes nothing. */
void bind_open(lua_State *L, const char *module);

/* Pushes module[name], of a private module. */
void bind_push_field(lua_State *L, const char *module, const char *name);

/* Whether the innermost Lua function on L's stack is part of Kiln's Lua layer. */
bool bind_is_in_own_lua(lua_State *L);

/* The same for the `source` that lua_getinfo gives. */
bool bind_is_own_source(const char *source);

/* As lua_rawequal, but 1 is not 1.0, nor 0.0 the same as -0.0, which can give other results; and NaN is NaN.
 */
bool bind_is_same_value(lua_State *L, int a, int b);

/* Raises the formatted text (lua_pushfstring's formats) with no position before it. */
_Noreturn void bind_raise(lua_State *L, const char *format, ...);

/* Pushes nil and the message, and returns 2. */
int bind_push_failure(lua_State *L, const char *message);

/* Pushes true, or else that failure, and returns the count. */
int bind_push_outcome(lua_State *L, bool ok, const error_info *error);

/* A string argument with no NUL inside, which C would silently cut short. */
const char *bind_check_text(lua_State *L, int index);

/* table[field], as a condition. */
bool bind_get_boolean(lua_State *L, int table, const char *field);

/* These set a field of the table on top of the stack. */
void bind_set_boolean(lua_State *L, const char *field, bool value);
void bind_set_integer(lua_State *L, const char *field, lua_Integer value);

/* Pushes a zeroed userdata that has the named metatable, which is made from `methods` on first use and is
 * its own __index unless `methods` has one. */
void *bind_new_object(lua_State *L, size_t size, int user_values, const char *name, const luaL_Reg *methods);

/* `mode` is "k" or "v", as for a metatable's __mode. */
void bind_new_weak_table(lua_State *L, const char *mode);

/* Pushes the weak table that the registry has under `key`, making it the first time. */
void bind_push_weak_table(lua_State *L, const void *key, const char *mode);

/* Runs ranges on the host's job system if it gave one, else on Kiln's pool. */
void bind_parallel_for(const bind_state *state, int64_t n, int64_t grain, pool_body *body, void *user);

#endif
