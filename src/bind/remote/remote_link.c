/* kiln.core.remote_link: either end of a link (remote/link.h). Frame kinds are strings of one letter. */
#include "bind/remote/remote_link.h"

#include <stdio.h>
#include <stdlib.h>

#include "bind/core/scratch.h"
#include "bind/tensor/recorder.h"
#include "os/process.h"
#include "remote/attendant.h"

/* How long a call waits before it goes back to Lua, where Ctrl-C and time limits take effect. */
static const double SLICE_SECONDS = 0.05, SECONDS_TO_END = 2;

static const char link_type[] = "kiln.link";

typedef struct lua_link {
  remote_link link;
  attendant attendant; /* on the far side */
  ledger *released;
  const bind_state *state;
  bool awaits_reply; /* to a request that has been sent */
  bool has_cancelled;
} lua_link;

/* The far end, of which a process has at most one. */
static lua_link *served;
static int serving_process;

static lua_link *check_link(lua_State *L) {
  return luaL_checkudata(L, 1, link_type);
}

ledger *bind_link_ledger(lua_State *L, int index) {
  const lua_link *self = luaL_checkudata(L, index, link_type);
  if (!self->released) bind_raise(L, "the remote machine has been closed");
  return self->released;
}

static void send_released(lua_link *self) {
  buffer handles = self->released ? ledger_take(self->released) : (buffer){0};
  if (handles.size) link_send(&self->link, FRAME_RELEASE, handles.data, handles.size, SLICE_SECONDS);
  buffer_free(&handles);
}

static int send_frame(lua_State *L, lua_link *self, frame_kind kind, const void *bytes, size_t size) {
  if (size > FRAME_MAX_BYTES) bind_raise(L, "a message to or from a remote machine is limited to 1 GiB");
  if (self->attendant.link) {
    if (kind != FRAME_DATA) fflush(stdout);
    attendant_send(&self->attendant, kind, bytes, size);
    return 0;
  }
  if (kind == FRAME_REQUEST) {
    recorder_refuse(L, self->state, "a remote machine", "works outside this process");
    send_released(self);
    self->awaits_reply = true, self->has_cancelled = false;
  }
  link_send(&self->link, kind, bytes, size, SLICE_SECONDS);
  lua_pushboolean(L, link_flush(&self->link, 0));
  return 1;
}

/* link:send(kind, bytes) -> on the near side, whether all of it has gone */
static int lua_link_send(lua_State *L) {
  size_t size;
  const char *bytes = luaL_checklstring(L, 3, &size);
  return send_frame(L, check_link(L), (frame_kind)luaL_checkstring(L, 2)[0], bytes, size);
}

/* link:send_data(memory, offset, size) -> the same, for at most `data_bytes` */
static int lua_link_send_data(lua_State *L) {
  const char *memory = lua_touserdata(L, 2);
  return send_frame(L, check_link(L), FRAME_DATA, memory + luaL_checkinteger(L, 3),
                    (size_t)luaL_checkinteger(L, 4));
}

/* link:flush() -> whether all has gone */
static int lua_link_flush(lua_State *L) {
  lua_pushboolean(L, link_flush(&check_link(L)->link, SLICE_SECONDS));
  return 1;
}

/* link:receive(seconds?, memory?, offset?, end?) -> the kind; the bytes, or for data their count; and whether
 * there is text on the side */
static int lua_link_receive(lua_State *L) {
  lua_link *self = check_link(L);
  char *memory = lua_touserdata(L, 3);
  lua_Integer offset = memory ? luaL_checkinteger(L, 4) : 0, end = memory ? luaL_checkinteger(L, 5) : 0;
  frame found = link_receive(&self->link, luaL_optnumber(L, 2, SLICE_SECONDS),
                             memory ? memory + offset : NULL, (size_t)(end - offset));
  if (found.kind == FRAME_RESULT || found.kind == FRAME_ERROR) self->awaits_reply = false;
  if (found.kind == FRAME_NONE && self->link.is_broken && !self->attendant.link) found.kind = FRAME_ENDED;
  if (found.bytes)
    lua_pushlstring(L, found.bytes, found.size);
  else
    lua_pushinteger(L, (lua_Integer)found.size);
  lua_pushlstring(L, &(char){(char)found.kind}, 1);
  lua_insert(L, -2);
  lua_pushboolean(L, self->link.side.size > 0);
  return 3;
}

/* link:peek() -> all the input that no frame has taken, after a short wait for more; and whether it has ended
 */
static int lua_link_peek(lua_State *L) {
  remote_link *link = &check_link(L)->link;
  bool is_open = link_fill(link, SLICE_SECONDS);
  lua_pushlstring(L, link->received.data, link->received.size);
  lua_pushboolean(L, !is_open);
  return 2;
}

/* link:skip(count): passes over some of what `peek` gave */
static int lua_link_skip(lua_State *L) {
  remote_link *link = &check_link(L)->link;
  size_t count = (size_t)luaL_checkinteger(L, 2);
  luaL_argcheck(L, count <= link->received.size, 2, "more than has arrived");
  link->used = count;
  return 0;
}

/* link:side() -> the child's standard error since the last call */
static int lua_link_side(lua_State *L) {
  buffer *side = &check_link(L)->link.side;
  lua_pushlstring(L, side->data, side->size);
  buffer_free(side);
  return 1;
}

/* link:progress() -> a count that grows whenever bytes move */
static int lua_link_progress(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)check_link(L)->link.progress);
  return 1;
}

/* link:release(handle) */
static int lua_link_release(lua_State *L) {
  const lua_link *self = check_link(L);
  if (self->released) ledger_add(self->released, (uint32_t)luaL_checkinteger(L, 2));
  return 0;
}

/* link:awaits_reply() -> whether the latest request still lacks its reply */
static int lua_link_awaits_reply(lua_State *L) {
  lua_pushboolean(L, check_link(L)->awaits_reply);
  return 1;
}

/* link:cancel(): tells the far side, once, if a request still lacks its reply */
static int lua_link_cancel(lua_State *L) {
  lua_link *self = check_link(L);
  if (self->awaits_reply && !self->has_cancelled) link_send(&self->link, FRAME_CANCEL, NULL, 0, 0);
  self->has_cancelled = self->awaits_reply;
  return 0;
}

/* link:set_activity(name) -> whether the last one was interrupted */
static int lua_link_set_activity(lua_State *L) {
  static const char *const names[] = {"idle", "receiving", "working", NULL};
  attendant *attendant = &check_link(L)->attendant;
  activity doing = (activity)luaL_checkoption(L, 2, NULL, names);
  lua_pushboolean(L, attendant->link && attendant_set_activity(attendant, doing));
  return 1;
}

static int close_link(lua_link *self, double seconds) {
  if (self->attendant.link) {
    served = NULL;
    attendant_stop(&self->attendant);
    channel_end_children();
  }
  return link_close(&self->link, seconds);
}

/* link:close(at_once?) -> the child's status, or -1 */
static int lua_link_close(lua_State *L) {
  lua_pushinteger(L, close_link(check_link(L), lua_toboolean(L, 2) ? 0 : SECONDS_TO_END));
  return 1;
}

static int lua_link_gc(lua_State *L) {
  lua_link *self = check_link(L);
  close_link(self, SECONDS_TO_END);
  buffer_free(&self->link.side);
  ledger_release(self->released);
  self->released = NULL;
  return 0;
}

static lua_link *push_link(lua_State *L) {
  static const luaL_Reg methods[] = {{"send", lua_link_send},
                                     {"send_data", lua_link_send_data},
                                     {"flush", lua_link_flush},
                                     {"receive", lua_link_receive},
                                     {"peek", lua_link_peek},
                                     {"skip", lua_link_skip},
                                     {"side", lua_link_side},
                                     {"progress", lua_link_progress},
                                     {"release", lua_link_release},
                                     {"set_activity", lua_link_set_activity},
                                     {"awaits_reply", lua_link_awaits_reply},
                                     {"cancel", lua_link_cancel},
                                     {"close", lua_link_close},
                                     {"__gc", lua_link_gc},
                                     {NULL, NULL}};
  lua_link *self = bind_new_object(L, sizeof *self, 0, link_type, methods);
  self->link.ends = CHANNEL_CLOSED;
  self->state = bind_state_of(L);
  self->released = ledger_new();
  if (!self->released) bind_raise(L, "not enough memory");
  return self;
}

/* start(arguments) -> the near end, or nil and the reason */
static int lua_link_start(lua_State *L) {
  char **arguments = bind_push_strings(L, 1);
  luaL_argcheck(L, arguments[0], 1, "no program");
  error_info error;
  return channel_start(&push_link(L)->link.ends, arguments, &error) ? 1 : bind_push_failure(L, error.message);
}

/* For loaded code that prints, and then calls exit. */
static void relay_last_words(void) {
  if (!served || serving_process != process_id()) return;
  fflush(stdout);
  attendant_send(&served->attendant, FRAME_BEAT, NULL, 0);
  channel_end_children();
}

/* serve() -> the far end, on this process's standard input and output */
static int lua_link_serve(lua_State *L) {
  lua_link *self = push_link(L);
  error_info error;
  if (!channel_take_standard(&self->link.ends, &error)) bind_raise(L, "%s", error.message);
  if (!attendant_start(&self->attendant, &self->link)) bind_raise(L, "cannot start a thread");
  served = self, serving_process = process_id();
  atexit(relay_last_words);
  return 1;
}

int bind_open_remote_link(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", lua_link_start}, {"serve", lua_link_serve}, {NULL, NULL}};
  luaL_newlib(L, functions);
  bind_set_integer(L, "data_bytes", FRAME_DATA_BYTES);
  return 1;
}
