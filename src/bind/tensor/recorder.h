/* What the bindings tell kiln.graph while it records. The recorder is a table in Lua
 * (kiln/graph/recorder.lua), with a method for each event.
 *
 * Invariant: whatever reads or writes a tensor's elements, or runs loaded code, either tells the recorder or
 * refuses. While nothing is being recorded, that costs the test of one flag. */
#ifndef KILN_BIND_TENSOR_RECORDER_H
#define KILN_BIND_TENSOR_RECORDER_H

#include "bind/core/state.h"

/* A finalizer may run in the midst of a recording or a step, but is no part of either. */
static inline bool recorder_is_in_finalizer(lua_State *L) {
  return lua_gc(L, LUA_GCISRUNNING) < 0;
}

static inline bool recorder_is_on(lua_State *L, const bind_state *state) {
  return __builtin_expect(atomic_load_explicit(&state->is_recording, memory_order_relaxed), 0) &&
         !recorder_is_in_finalizer(L);
}

/* Pops the recorder, or nil to end the recording. */
void recorder_set(lua_State *L, bind_state *state);

/* Pushes the recorder, or nil. */
int recorder_push(lua_State *L);

/* Calls the recorder's method for an event, with recording paused. The format has a letter for each argument:
 *   s  a string          v  the value at a stack index, or nil for 0
 *   i  an int64_t        e  the bytes of a dtype_element, by its address */
__attribute__((cold)) void recorder_tell(lua_State *L, bind_state *state, const char *event,
                                         const char *format, ...);

/* For a C function that is to be one step: has the recorder call it again with the same arguments, and
 * returns the count of results. A null name means that the function is known only as a Lua value. */
__attribute__((cold)) int recorder_call(lua_State *L, bind_state *state, const char *event, const char *name);

/* Says that the grad of the tensor at that absolute stack index is about to be read. */
__attribute__((cold)) void recorder_read_grad(lua_State *L, int index);

/* Raises, and spoils the recording even if the error is caught. `why` reads on from the step's name. */
_Noreturn __attribute__((cold)) void recorder_fail(lua_State *L, const char *name, const char *why);

static inline void recorder_refuse(lua_State *L, const bind_state *state, const char *name, const char *why) {
  if (recorder_is_on(L, state)) recorder_fail(L, name, why);
}

/* The same for what a native call does in its course, whether it is being recorded or replayed. */
static inline void recorder_refuse_in_step(lua_State *L, const bind_state *state, const char *name,
                                           const char *why) {
  if (state->is_in_step && !recorder_is_in_finalizer(L)) recorder_fail(L, name, why);
}

#define RECORDER_READS_VALUES "reads a tensor's values into Lua"

#endif
