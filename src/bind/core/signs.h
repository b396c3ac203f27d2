/* Which negative integers stand for a uint64_t. Lua holds one from 2^63 on bit for bit, but a host in another
 * language wants its value. So during kiln_invoke each negative integer that C gives to Lua is noted with its
 * type, and a result is whichever of those it equals, however it got there. */
#ifndef KILN_BIND_CORE_SIGNS_H
#define KILN_BIND_CORE_SIGNS_H

#include "base/buffer.h"
#include "bind/core/state.h"

/* It keeps the latest few million. */
typedef struct sign_log {
  buffer items;
  size_t count; /* of all that were noted */
  bool is_sorted;
} sign_log;

typedef struct signs {
  sign_log of_signed, of_unsigned;
} signs;

void signs_add(signs *self, int64_t integer, bool is_unsigned);

static inline void signs_note(const bind_state *state, int64_t integer, bool is_unsigned) {
  if (state->signs && integer < 0) signs_add(state->signs, integer, is_unsigned);
}

static inline void signs_forget(signs *self) {
  self->of_signed.count = self->of_unsigned.count = 0;
}

/* It raises if that cannot be known. */
bool signs_is_unsigned(lua_State *L, signs *self, int64_t integer);

/* The other way: pushes a uint64_t that no Lua number holds, as a value that only C's parameters take. */
void signs_push_wide(lua_State *L, uint64_t value);

/* That value, if it is at `index`; else null. */
const uint64_t *signs_test_wide(lua_State *L, int index);

#endif
