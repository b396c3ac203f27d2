/* kiln.core.time_limit: runs a function, and stops it once its time is up, as Ctrl-C would: in Lua, in loaded
 * C on any thread, or in a simulated kernel. Until then it costs the function nothing. An alarm repeats the
 * attempt until the function has returned, so the function cannot get away by catching the error. */
#include "bind/call/runtime.h"
#include "bind/tensor/device.h"
#include "fault/interrupt.h"
#include "os/clock.h"
#include "os/traps.h"

enum {
  PATIENT_TICKS = 12, /* Kiln's own Lua gets this long to finish what it is changing */
  WATCHFUL_INSTRUCTIONS = 10000,
};
static const double TICK_SECONDS = 0.02, LONGEST_SECONDS = 1e9;

typedef struct time_limit {
  traps_alarm alarm;
  struct time_limit *outer;
  lua_State *L;
  bind_state *state;
  volatile double deadline;
  volatile int pauses, ticks; /* ticks are counted from the deadline */
} time_limit;

static _Thread_local time_limit *innermost;

static void hook(lua_State *L, lua_Debug *event) {
  (void)event;
  const time_limit *limit = innermost;
  if (!limit) {
    lua_sethook(L, NULL, 0, 0); /* a coroutine has outlived the limit */
  } else if (limit->ticks > PATIENT_TICKS || (limit->ticks && !bind_is_in_own_lua(L))) {
    lua_sethook(L, hook, LUA_MASKCOUNT, 1);
    bind_raise(L, "out of time");
  }
}

static void ring(traps_alarm *alarm) {
  time_limit *limit = (time_limit *)alarm;
  if (limit->pauses || clock_seconds() < limit->deadline) return;
  limit->ticks++;
  lua_sethook(limit->L, hook, LUA_MASKCOUNT, 1);
  if (limit->state->running) lua_sethook(limit->state->running, hook, LUA_MASKCOUNT, 1);
  interrupt_arm(limit->state);
  device_interrupt_all(limit->state);
}

static void set_deadline(time_limit *limit, double seconds) {
  if (seconds > LONGEST_SECONDS) seconds = LONGEST_SECONDS;
  limit->deadline = clock_seconds() + seconds;
  traps_set_alarm(&limit->alarm, seconds > TICK_SECONDS ? seconds : TICK_SECONDS, TICK_SECONDS);
}

/* run(seconds, is_watchful, function, ...) -> whether its time ran out, then what pcall would return.
 * Only the command knows which coroutine is running. A watchful run reaches those that it makes in any host,
 * through a hook that they inherit, at the price of slower Lua. */
static int time_limit_run(lua_State *L) {
  double seconds = luaL_checknumber(L, 1);
  time_limit limit = {.outer = innermost, .L = L, .state = bind_state_of(L)};
  lua_Hook own_hook = lua_gethook(L);
  int mask = lua_gethookmask(L), count = lua_gethookcount(L);
  if (!traps_open_alarm(&limit.alarm, ring))
    bind_raise(L, "cannot set a time limit: the system has no timer");
  fault_install(runtime_report_end);
  innermost = &limit;
  if (lua_toboolean(L, 2) && !own_hook) lua_sethook(L, hook, LUA_MASKCOUNT, WATCHFUL_INSTRUCTIONS);
  set_deadline(&limit, seconds);
  bool ok = lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 0) == LUA_OK;
  traps_close_alarm(&limit.alarm);
  innermost = limit.outer;
  if (limit.ticks) interrupt_end();
  fault_uninstall();
  if (lua_gethook(L) == hook) lua_sethook(L, own_hook, mask, count);
  luaL_checkstack(L, 1, NULL);
  lua_pushboolean(L, limit.ticks > 0);
  lua_replace(L, 1);
  lua_pushboolean(L, ok);
  lua_replace(L, 2);
  return lua_gettop(L);
}

typedef struct limit_pause {
  const time_limit *limit;
  double seconds_left;
} limit_pause;

static int pause_close(lua_State *L) {
  const limit_pause *pause = lua_touserdata(L, 1);
  time_limit *limit = innermost;
  if (!limit || limit != pause->limit) return 0;
  if (limit->pauses == 1) set_deadline(limit, pause->seconds_left);
  limit->pauses--;
  return 0;
}

/* pause() -> nothing, or a value to close; until then the time does not count against the limit in force */
static int time_limit_pause(lua_State *L) {
  static const luaL_Reg methods[] = {{"__close", pause_close}, {NULL, NULL}};
  time_limit *limit = innermost;
  if (!limit || limit->ticks) return 0;
  limit_pause *pause = bind_new_object(L, sizeof *pause, 0, "kiln.pause", methods);
  limit->pauses++;
  *pause = (limit_pause){limit, limit->deadline - clock_seconds()};
  traps_set_alarm(&limit->alarm, 0, 0);
  return 1;
}

int bind_open_time_limit(lua_State *L) {
  static const luaL_Reg functions[] = {{"run", time_limit_run}, {"pause", time_limit_pause}, {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
