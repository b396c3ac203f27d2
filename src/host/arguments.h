/* The host's values as the arguments of a Lua function, for kiln_call and kiln_invoke. Whatever happens, each
 * DLPack tensor among them is deleted once, and each loan ends with the call. */
#ifndef KILN_HOST_ARGUMENTS_H
#define KILN_HOST_ARGUMENTS_H

#include <string.h>

#include "host/host.h"

enum { HOST_MAX_VALUES = 1000, HOST_MAX_DEPTH = 32 };

/* On the stack: the request, and a table of the tensors that kiln_call last gave the host, or nil. */
enum { REQUEST = 1, OLD_RESULTS, FIRST_TENSOR };

typedef struct host_arguments {
  kiln_host *host;
  const char *caller; /* what starts a message */
  const kiln_value *values;
  int count;
  size_t taken; /* so many DLPack tensors have been handed to Lua, which deletes them */
  int tensors;  /* so many have been pushed, whether lent or given */
} host_arguments;

/* Calls the C function that lies after OLD_RESULTS, with the two values above it and then the arguments. */
int host_call_with_arguments(lua_State *L, host_arguments *arguments);

/* After a failure, deletes the DLPack tensors that Lua did not get. */
void host_drop_arguments(host_arguments *arguments);

/* Makes room in the list of kiln_written, so that adding to it cannot fail once the call has been made. */
void host_reserve_written(lua_State *L, kiln_host *host, int count);

/* A tensor's storage starts the call at version 0. */
static inline void host_note_if_written(kiln_host *host, const tensor_storage *storage,
                                        const kiln_value *value) {
  if (!storage->version) return;
  memcpy(host->written.data + host->written.size, &value, sizeof value);
  host->written.size += sizeof value;
}

/* Pushes nil, a boolean, a number or a pointer, which cannot fail. Returns false for any other kind. */
static inline bool host_push_plain(lua_State *L, const kiln_value *value) {
  switch (value->kind) {
  case KILN_VALUE_NIL: lua_pushnil(L); return true;
  case KILN_VALUE_BOOLEAN: lua_pushboolean(L, value->as.integer != 0); return true;
  case KILN_VALUE_INTEGER: lua_pushinteger(L, value->as.integer); return true;
  case KILN_VALUE_NUMBER: lua_pushnumber(L, value->as.number); return true;
  case KILN_VALUE_POINTER: lua_pushlightuserdata(L, value->as.pointer); return true;
  default: return false;
  }
}

/* Reads nil, a boolean or a number. Returns false for any other value. */
static inline bool host_read_plain(lua_State *L, int index, kiln_value *value) {
  switch (lua_type(L, index)) {
  case LUA_TNIL: *value = (kiln_value){.kind = KILN_VALUE_NIL}; return true;
  case LUA_TBOOLEAN: *value = kiln_boolean(lua_toboolean(L, index)); return true;
  case LUA_TNUMBER:
    *value =
        lua_isinteger(L, index) ? kiln_integer(lua_tointeger(L, index)) : kiln_number(lua_tonumber(L, index));
    return true;
  default: return false;
  }
}

#endif
