#include "bind/call/runtime.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bind/call/effects.h"
#include "bind/call/poll.h"
#include "bind/tensor/device.h"
#include "bind/tensor/object.h"
#include "bind/tensor/recorder.h"

/* Only the first failure is kept. */
static void record_failure(call *c, const char *format, va_list arguments) {
  if (atomic_exchange(&c->failed, true)) return;
  c->message[0] = '\0';
  vsnprintf(c->message, sizeof c->message, format, arguments);
}

kiln_status kiln_fail(const char *format, ...) {
  call *c = call_whole(call_current());
  va_list arguments;
  va_start(arguments, format);
  if (c) record_failure(c, format, arguments);
  va_end(arguments);
  return KILN_ERROR;
}

void runtime_fail_stray(bind_state *state, const char *message) {
  if (state->options.log) state->options.log(state->options.user, message);
  size_t size = strlen(message) + 1;
  char *copy = malloc(size), *none = NULL;
  if (copy && !atomic_compare_exchange_strong(&state->stray_failure, &none, memcpy(copy, message, size)))
    free(copy);
  state->callback_refused = true;
}

void runtime_abandon(call *current, void *caller, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  record_failure(call_whole(current), format, arguments);
  va_end(arguments);
  current->guard.fault = (fault_info){.trace = {caller ? (char *)caller - 1 : NULL}};
  fault_unwind(&current->guard);
}

const char *runtime_call_name(const fault_guard *guard) {
  return call_whole((call *)guard)->function->name;
}

void runtime_report_end(const fault_guard *guard, const char *reason) {
  const call *c = call_whole((call *)guard);
  char text[512];
  snprintf(text, sizeof text, "%s: %s; %s, so the process cannot go on", c->function->name,
           guard->fault.cause, reason);
  if (c->state->options.log) c->state->options.log(c->state->options.user, text);
}

typedef struct parallel_run {
  call *whole;
  pool_body *body;
  void *user;
  atomic_bool faulted;
  fault_info fault;
} parallel_run;

/* A range's arguments, in the form that a module's C++ catcher passes on. */
static void call_body(slot *slots, void *body) {
  ((pool_body *)body)(slots[0].i, slots[1].i, slots[2].p);
}

static void run_range(int64_t begin, int64_t end, void *user) {
  parallel_run *run = user;
  fault_guard *outer = fault_current;
  call range;
  range.parent = run->whole;
  if (run->faulted) return;
  if (!fault_thread_ready) fault_prepare_thread();
  if (FAULT_TRY_CALL(&range.guard)) {
    fault_current = &range.guard;
    if (run->whole->function->catcher)
      run->whole->function->catcher(call_body, (slot[]){{.i = begin}, {.i = end}, {.p = run->user}},
                                    (void *)run->body);
    else
      run->body(begin, end, run->user);
  } else if (!atomic_exchange(&run->faulted, true)) {
    run->fault = range.guard.fault;
  }
  fault_current = outer;
}

/* A fault in a range waits for the other ranges, and then unwinds the caller too. */
kiln_status kiln_parallel_for(int64_t n, int64_t grain, void (*body)(int64_t, int64_t, void *), void *user) {
  call *current = call_current();
  if (!current) { /* called through a raw pointer, from outside any host */
    if (n > 0) body(0, n, user);
    return KILN_OK;
  }
  if (call_poll_is_due) call_poll(); /* the body cannot, and a loop of these may enter nothing else */
  parallel_run run = {.whole = call_whole(current), .body = body, .user = user};
  fault_current = NULL;
  bind_parallel_for(run.whole->state, n, grain, run_range, &run);
  fault_current = &current->guard;
  if (!run.faulted) return run.whole->failed ? KILN_ERROR : KILN_OK;
  current->guard.fault = run.fault;
  fault_unwind(&current->guard);
}

int kiln_num_threads(void) {
  const call *c = call_whole(call_current());
  return c ? c->state->threads : 1;
}

/* The call, if Lua may run for it now. */
static call *call_for_lua(const char *function) {
  call *current = call_current();
  if (current && current->parent) kiln_fail("%s cannot be called inside kiln_parallel_for", function);
  return current && !current->parent && !current->failed ? current : NULL;
}

static int make_output(lua_State *L) {
  call *c = lua_touserdata(L, 1);
  const kiln_tensor *wanted = lua_touserdata(L, 2);
  recorder_refuse_in_step(L, c->state, c->function->name,
                          "calls kiln_output, so the size of its output may depend on data");
  dtype_id dtype = dtype_from_dlpack(wanted->dtype);
  if (dtype == DTYPE_NONE || !device_is_known(c->state, wanted->device))
    bind_raise(L, "%s: kiln_output was given an unknown %s", c->function->name,
               dtype == DTYPE_NONE ? "dtype" : "device");
  bind_tensor_new(L, c->state, dtype, wanted->device, wanted->ndim, wanted->shape);
  return 1;
}

kiln_tensor *kiln_output(kiln_dtype dtype, kiln_device device, int ndim, const int64_t *shape) {
  call *c = call_for_lua("kiln_output");
  int64_t extents[TENSOR_MAX_DIMS];
  if (ndim < 0 || ndim > TENSOR_MAX_DIMS)
    kiln_fail("kiln_output: ndim must be from 0 to %d, not %d", TENSOR_MAX_DIMS, ndim);
  if (!c || c->failed) return NULL;
  for (int axis = 0; axis < ndim; axis++)
    extents[axis] = shape[axis]; /* a bad pointer faults under the guard */
  kiln_tensor wanted = {.device = device, .ndim = ndim, .dtype = dtype, .shape = extents};
  if (!call_run_lua(c, make_output, c, &wanted, 1)) return NULL;
  c->outputs++;
  return &((tensor *)lua_touserdata(c->L, -1))->view;
}

static int launch_kernel(lua_State *L) {
  const call *c = lua_touserdata(L, 1);
  call_launch *request = lua_touserdata(L, 2);
  lua_getiuservalue(L, 3, CTYPE_KEEP);
  lua_getfield(L, -1, "launch");
  lua_pushstring(L, request->kernel);
  lua_pushlightuserdata(L, request);
  bool has_device = c->device.device_type != KILN_CPU;
  if (has_device) lua_pushinteger(L, c->device.device_id);
  lua_call(L, 2 + has_device, 0);
  return 0;
}

kiln_status kiln_launch(const char *kernel, kiln_launch_config launch, void **args) {
  call *c = call_for_lua("kiln_launch");
  return c && call_run_lua(c, launch_kernel, c, &(call_launch){c, kernel, launch, args}, 0) ? KILN_OK
                                                                                            : KILN_ERROR;
}

static int compare_exposed(lua_State *L) {
  effects_compare_later(((call *)lua_touserdata(L, 1))->marshal, lua_touserdata(L, 2));
  return 0;
}

/* A launcher calls it for each of a kernel's arguments that is or may hold a pointer that is not to const. */
static void note_writable(const void *argument, size_t size) {
  call *c = call_current();
  if (!c || c->parent || !c->marshal) return;
  for (use *u; !c->failed && (u = effects_find_exposed(c->marshal, argument, size));)
    call_run_lua(c, compare_exposed, c, u, 0);
}

void runtime_add_symbols(lua_State *L, const named_address *symbols) {
  for (; symbols->name; symbols++) {
    lua_pushlightuserdata(L, symbols->address);
    lua_setfield(L, -2, symbols->name);
  }
}

void runtime_push_symbols(lua_State *L) {
  static const named_address services[] = {{"kiln_fail", (void *)kiln_fail},
                                           {"kiln_parallel_for", (void *)kiln_parallel_for},
                                           {"kiln_num_threads", (void *)kiln_num_threads},
                                           {"kiln_output", (void *)kiln_output},
                                           {"kiln_launch", (void *)kiln_launch},
                                           {"kiln_internal_note_writable", (void *)note_writable},
                                           {NULL, NULL}};
  enum { ROOM_FOR_ALL = 100 }; /* with those that the caller adds, so that the table need not grow */
  lua_createtable(L, 0, ROOM_FOR_ALL);
  runtime_add_symbols(L, services);
}
