/* Reads a C function's arguments and upvalues straight from Lua 5.4's stack, which costs a tenth of asking
 * the API. These layouts are not public, so peek_works tests them on the running Lua; where it says no,
 * nothing peeks. */
#ifndef KILN_BIND_CORE_PEEK_H
#define KILN_BIND_CORE_PEEK_H

#include <stdbool.h>
#include <stdint.h>

#include "bind/core/lua_api.h"

enum {
  PEEK_FALSE = 1,
  PEEK_TRUE = 17,
  PEEK_INTEGER = 3,
  PEEK_FLOAT = 19,
  PEEK_SHORT_STRING = 68,
  PEEK_USERDATA = 71
};

typedef struct peek_userdata {
  char header[24];
  const void *metatable;
} peek_userdata;

typedef struct peek_value {
  union {
    lua_Integer integer;
    lua_Number number;
    peek_userdata *userdata;
  };
  unsigned char tag;
} peek_value;

typedef struct peek_closure {
  char header[32];
  peek_value upvalues[];
} peek_closure;

typedef struct peek_state {
  char header[16];
  const peek_value *top;
  void *shared;
  const peek_value *const *frame; /* starts with the running function's place on the stack */
} peek_state;

static inline const peek_value *peek_arguments(lua_State *L, int *count) {
  const peek_state *state = (const peek_state *)L;
  const peek_value *first = *state->frame + 1;
  *count = (int)(state->top - first);
  return first;
}

/* The value on top of the stack. Its copy stays good for as long as something else keeps the value alive. */
static inline peek_value peek_top(lua_State *L) {
  return ((const peek_state *)L)->top[-1];
}

/* Pushes such a copy, where there is known to be room. */
static inline void peek_push(lua_State *L, const peek_value *value) {
  peek_value *top = (peek_value *)((peek_state *)L)->top++;
  top->integer = value->integer;
  top->tag = value->tag;
}

/* Pops a value that is not to be closed. */
static inline void peek_pop(lua_State *L) {
  ((peek_state *)L)->top--;
}

/* `arguments` is from peek_arguments. The first upvalue has the index 0. */
static inline const peek_value *peek_upvalues(const peek_value *arguments) {
  return ((const peek_closure *)arguments[-1].userdata)->upvalues;
}

typedef struct peek_lua_frame {
  char header[32];
  const uint32_t *next_instruction;
} peek_lua_frame;

/* In a count hook: the instruction that is about to run. */
static inline uint32_t peek_instruction(lua_State *L) {
  return ((const peek_lua_frame *)((const peek_state *)L)->frame)->next_instruction[-1];
}

/* For a userdata with at least one user value. */
static inline void *peek_memory(peek_userdata *userdata, int user_values) {
  return (char *)userdata + 40 + user_values * sizeof(peek_value);
}

/* The first has the index 0. */
static inline const peek_value *peek_user_values(const peek_userdata *userdata) {
  return (const peek_value *)((const char *)userdata + 40);
}

/* What lua_tostring gives for a string. */
static inline const char *peek_text(const peek_value *string) {
  return (const char *)string->userdata + 24;
}

bool peek_works(lua_State *L);

#endif
