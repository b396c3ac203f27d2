#include "bind/tensor/device.h"
#include "bind/tensor/recorder.h"

#include <string.h>

enum { MAX_NUMBER = 9999 };

void device_register(lua_State *L, bind_state *state, const device_operations *operations) {
  if (state->device_kind_count == MAX_DEVICE_KINDS)
    bind_raise(L, "there is no room for the device '%s'", operations->name);
  state->device_kinds[state->device_kind_count++] = (device_kind){.operations = operations};
}

static device_kind *check_kind(lua_State *L, bind_state *state, int type) {
  device_kind *kind = device_find(state, type);
  if (!kind) bind_raise(L, "Kiln has no device of type %d", type);
  return kind;
}

device_kind *device_open(lua_State *L, bind_state *state, int type) {
  device_kind *kind = check_kind(L, state, type);
  if (!kind->operations->batches)
    recorder_refuse(L, state, kind->operations->name, "is a device without graphs");
  if (kind->is_open) return kind;
  if (kind->operations->open) kind->operations->open(L, state, kind);
  kind->is_open = true;
  return kind;
}

void device_move_bytes(lua_State *L, bind_state *state, device_transfer transfer, const char *caller) {
  error_info error;
  kiln_device mover = transfer.to_device.device_type == KILN_CPU ? transfer.from_device : transfer.to_device;
  if (transfer.bytes && !device_use(L, state, mover)->transfer(state, &transfer, &error))
    bind_raise(L, "%s: %s", caller, error.message);
}

void device_interrupt_all(const bind_state *state) {
  for (int i = 0; i < state->device_kind_count; i++) {
    const device_kind *kind = &state->device_kinds[i];
    if (kind->is_open && kind->operations->interrupt) kind->operations->interrupt();
  }
}

const char *device_push_name(lua_State *L, bind_state *state, kiln_device device) {
  if (device.device_type == KILN_CPU) return lua_pushstring(L, "cpu");
  const device_operations *operations = check_kind(L, state, device.device_type)->operations;
  if (device.device_id == 0) return lua_pushstring(L, operations->first_name); /* faster than formatting */
  return lua_pushfstring(L, "%s:%d", operations->name, device.device_id);
}

/* Reads ":N". */
static bool read_number(const char *text, int *number) {
  if (text[0] != ':' || !text[1]) return false;
  *number = 0;
  for (text++; *text >= '0' && *text <= '9' && *number <= MAX_NUMBER; text++)
    *number = 10 * *number + (*text - '0');
  return !*text;
}

bool device_read_name(lua_State *L, bind_state *state, const char *name, kiln_device *device) {
  *device = KILN_DEVICE_CPU;
  if (strcmp(name, "cpu") == 0) return true;
  size_t length = 0;
  while (name[length] && name[length] != ':') length++;
  for (int i = 0; i < state->device_kind_count; i++) {
    const device_operations *operations = state->device_kinds[i].operations;
    if (strncmp(name, operations->name, length) != 0 || operations->name[length]) continue;
    device->device_type = operations->type;
    if (name[length]) return read_number(name + length, &device->device_id);
    device->device_id = device_open(L, state, operations->type)->current; /* opening may choose it */
    return true;
  }
  return false;
}

static bool starts_alike(const char *text, const char *name) {
  return text[0] == name[0] && text[1] == name[1];
}

bool device_resembles_name(const bind_state *state, const char *name) {
  if (starts_alike(name, "cpu") || starts_alike(name, "gpu")) return true;
  for (int i = 0; i < state->device_kind_count; i++) {
    if (starts_alike(name, state->device_kinds[i].operations->name))
      return dtype_from_name(name) == DTYPE_NONE;
  }
  return false;
}

const char *device_push_forms(lua_State *L, const bind_state *state) {
  lua_pushliteral(L, "'cpu'");
  for (int i = 0; i < state->device_kind_count; i++) {
    const char *name = state->device_kinds[i].operations->name;
    lua_pushfstring(L, ", '%s'%s '%s:N'", name, i + 1 == state->device_kind_count ? " or" : ",", name);
    lua_concat(L, 2);
  }
  return lua_tostring(L, -1);
}
