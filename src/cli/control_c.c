/* Ctrl-C. One press becomes one Lua error, from whichever is running: Lua, loaded C on any thread, or a
 * simulated kernel. A timer repeats the attempt until it has taken effect. A second press ends the process.
 */
#include <stdatomic.h>

#include "cli/cli.h"
#include "cuda/driver.h"
#include "fault/interrupt.h"
#include "os/terminal.h"

enum {
  TICK_NANOSECONDS = 20000000,
  PATIENT_TICKS = 12, /* Kiln's own Lua gets this long to finish what it is changing */
};

static bind_state *host;
static atomic_int was_pressed, is_pending, ticks, deliveries;
static lua_CFunction stock_resume;

static void settle(void) {
  if (!is_pending) return;
  is_pending = false;
  deliveries++;
  terminal_set_ticks(0);
  interrupt_end();
}

/* The interrupt stays pending under a callback, so that it stops the C caller too, and inside Kiln's own Lua,
 * which may catch the error. */
static void hook(lua_State *L, lua_Debug *event) {
  (void)event;
  if (interrupt_has_unwound()) settle();
  if (!is_pending) {
    lua_sethook(L, NULL, 0, 0);
  } else if (ticks >= PATIENT_TICKS || !bind_is_in_own_lua(L)) {
    if (!bind_state_of(L)->callbacks_running && !bind_is_in_own_lua(L)) settle();
    ticks = 0;
    bind_raise(L, "interrupted");
  }
}

static void attempt(void) {
  lua_sethook(host->running, hook, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
  interrupt_arm(NULL);
  cuda_interrupt();
}

static void on_press(void) {
  if (was_pressed) {
    terminal_end_by_control_c();
    return;
  }
  was_pressed = is_pending = true;
  ticks = 0;
  terminal_set_ticks(TICK_NANOSECONDS);
  attempt();
}

static void on_tick(void) {
  ticks++;
  if (is_pending) attempt();
}

/* coroutine.resume, which tells the handler where to put its hook, and does not swallow the interrupt. */
static int resume(lua_State *L) {
  luaL_checktype(L, 1, LUA_TTHREAD);
  int deliveries_before = deliveries;
  host->running = lua_tothread(L, 1);
  int count = stock_resume(L);
  host->running = L;
  if (deliveries != deliveries_before && !lua_toboolean(L, -count)) lua_error(L);
  return count;
}

static int resume_wrapped(lua_State *L) {
  lua_State *coroutine = lua_tothread(L, lua_upvalueindex(1));
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  host->running = coroutine;
  int count = stock_resume(L), status = lua_status(coroutine);
  if (lua_toboolean(L, -count)) {
    host->running = L;
    return count - 1;
  }
  /* If it died, close its variables, which may change the error. Lua 5.4.0 gives back none otherwise. */
  if (status != LUA_OK && status != LUA_YIELD) {
    status = lua_resetthread(coroutine);
    if (status != LUA_OK) lua_xmove(coroutine, L, 1);
  }
  host->running = L;
  if (status != LUA_ERRMEM && lua_type(L, -1) == LUA_TSTRING) {
    luaL_where(L, 1);
    lua_insert(L, -2);
    lua_concat(L, 2);
  }
  return lua_error(L);
}

static int wrap(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_State *coroutine = lua_newthread(L);
  lua_pushvalue(L, 1);
  lua_xmove(L, coroutine, 1);
  lua_pushcclosure(L, resume_wrapped, 1);
  return 1;
}

static int take_interrupt(lua_State *L) {
  lua_pushboolean(L, was_pressed);
  settle();
  was_pressed = false;
  return 1;
}

void control_c_open(lua_State *L) {
  static const luaL_Reg replacements[] = {{"resume", resume}, {"wrap", wrap}, {NULL, NULL}};
  host = bind_state_of(L);
  host->running = L;
  lua_getglobal(L, "coroutine");
  lua_getfield(L, -1, "resume");
  stock_resume = lua_tocfunction(L, -1);
  lua_pop(L, 1);
  luaL_setfuncs(L, replacements, 0);
  lua_pop(L, 1);
  lua_pushcfunction(L, take_interrupt);
  lua_setfield(L, -2, "take_interrupt");
  terminal_catch_control_c(on_press, on_tick);
}

bool control_c_is_pending(void) {
  return is_pending;
}

void control_c_close(void) {
  terminal_release_control_c();
  settle();
}
