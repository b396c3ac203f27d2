/* kiln_invoke. A call that passes only numbers, objects and plain loans takes a short cut, on which nothing
 * is allocated and so nothing needs protection but the function itself. The short cut never refuses an
 * argument: whatever is unusual goes the long way, which has the checks and their messages.
 *
 * A new tensor for each loan would cost several times the call. A function that only borrows cannot tell one
 * tensor from another, so it gets the host's *spares*, which are described afresh each time. */
#include <string.h>

#include "bind/tensor/object.h"
#include "host/arguments.h"
#include "host/objects.h"

typedef struct request {
  host_arguments arguments;
  const kiln_object *function;
  kiln_value *result;
} request;

static bool only_borrows(const kiln_object *function) {
  return function->function && function->function->only_borrows;
}

/* The long way. */

static void make_spares(lua_State *L, kiln_host *host) {
  host_reserve_written(L, host, HOST_SPARE_TENSORS);
  while (host->spare_count < HOST_SPARE_TENSORS) {
    host_spare *spare = &host->spares[host->spare_count];
    spare->tensor = bind_tensor_push_bare(L, host->state);
    spare->storage = lua_newuserdatauv(L, sizeof(tensor_storage), 0);
    *spare->storage = (tensor_storage){.references = 1};
    lua_setiuservalue(L, -2, TENSOR_KEEPER);
    spare->copy = peek_top(L);
    luaL_ref(L, LUA_REGISTRYINDEX);
    host->spare_count++;
  }
}

/* Takes the request and the function's results. */
static int make_result(lua_State *L) {
  const request *r = lua_touserdata(L, REQUEST);
  host_make_result(L, r->arguments.host, REQUEST + 1, r->result);
  return 0;
}

/* Takes the request, the function and its arguments. */
static int call_and_make_result(lua_State *L) {
  lua_call(L, lua_gettop(L) - REQUEST - 1, LUA_MULTRET);
  return make_result(L);
}

static int invoke(lua_State *L) {
  request *r = lua_touserdata(L, REQUEST);
  kiln_host *host = r->arguments.host;
  if (!r->function || r->function->host != host)
    bind_raise(L, "kiln_invoke: the function is not one of this host's objects");
  if (!r->result) bind_raise(L, "kiln_invoke: the result is null");
  host_forget_released(host);
  if (only_borrows(r->function)) make_spares(L, host);
  lua_pushnil(L);
  lua_pushcfunction(L, call_and_make_result);
  lua_pushvalue(L, REQUEST);
  host_push_object(L, r->function);
  return host_call_with_arguments(L, &r->arguments);
}

static __attribute__((noinline)) kiln_status invoke_checked(kiln_host *host, const kiln_object *function,
                                                            const kiln_value *arguments, int count,
                                                            kiln_value *result) {
  request r = {{.host = host, .caller = "", .values = arguments, .count = count}, function, result};
  if (host) host->written.size = 0;
  if (host_run(host, NULL, invoke, &r, 0, 0) == KILN_OK) return KILN_OK;
  host_drop_arguments(&r.arguments);
  kiln_discard(result);
  return KILN_ERROR;
}

/* The short cut. */

/* A spare has a storage only while it describes a contiguous tensor. */
static __attribute__((noinline)) bool reshape_spare(const host_spare *spare, const kiln_tensor *view) {
  tensor *t = spare->tensor;
  error_info ignored;
  dtype_id dtype = dtype_from_dlpack(view->dtype);
  bool is_plain =
      dtype != DTYPE_NONE && (view->ndim == 0 || view->shape) &&
      tensor_describe(t, dtype, KILN_DEVICE_CPU, view->ndim, view->shape, view->strides, &ignored) &&
      t->contiguous;
  t->storage = is_plain ? spare->storage : NULL;
  return is_plain;
}

/* A loop passes the same shapes again and again. */
static inline bool has_layout(const tensor *t, const kiln_tensor *view) {
  if (!t->storage || t->view.ndim != view->ndim || !view->shape) return false;
  for (int axis = 0; axis < view->ndim; axis++) {
    if (t->shape[axis] != view->shape[axis] || (view->strides && t->strides[axis] != view->strides[axis]))
      return false;
  }
  return memcmp(&t->view.dtype, &view->dtype, sizeof view->dtype) == 0;
}

static inline bool describe_spare(host_spare *spare, const kiln_value *value) {
  const kiln_tensor *view = value->as.tensor;
  tensor *t = spare->tensor;
  if (!view || !view->data || view->device.device_type != KILN_CPU) return false;
  if (!has_layout(t, view) && !reshape_spare(spare, view)) return false;
  t->view.data = (char *)view->data + view->byte_offset;
  spare->value = value;
  spare->storage->version = 0;
  t->is_read_only = value->kind == KILN_VALUE_READ_ONLY_TENSOR;
  return !((uintptr_t)t->view.data & (view->dtype.bits / 8 - 1));
}

/* An outer call may be using the spares, and a graph that is being recorded would keep them. */
static bool can_lend_spares(const kiln_host *host, const kiln_object *function) {
  return only_borrows(function) && !host->depth && !host->state->is_recording;
}

/* Returns how many spares it has lent, or -1 if the call must go the long way. */
static int push_quickly(kiln_host *host, const kiln_object *function, const kiln_value *arguments,
                        int count) {
  lua_State *L = host->L;
  int lent = 0, spares = can_lend_spares(host, function) ? host->spare_count : 0;
  peek_push(L, &function->copy);
  for (const kiln_value *value = arguments; value < arguments + count; value++) {
    if (value->kind == KILN_VALUE_TENSOR || value->kind == KILN_VALUE_READ_ONLY_TENSOR) {
      if (lent == spares || !describe_spare(&host->spares[lent], value)) return -1;
      peek_push(L, &host->spares[lent++].copy);
    } else if (value->kind == KILN_VALUE_INTEGER || value->kind == KILN_VALUE_NUMBER) {
      int tag = value->kind == KILN_VALUE_INTEGER ? PEEK_INTEGER : PEEK_FLOAT;
      peek_push(L, &(peek_value){.integer = value->as.integer, .tag = (unsigned char)tag});
    } else if (!host_push_plain(L, value)) {
      if (value->kind != KILN_VALUE_OBJECT || !value->as.object || value->as.object->host != host) return -1;
      host_push_object(L, value->as.object);
    }
  }
  return lent;
}

static inline int stack_size(lua_State *L) {
  int count;
  peek_arguments(L, &count);
  return count;
}

/* Lua gives every C function, and a thread that is running none, LUA_MINSTACK places. */
static inline bool has_room(lua_State *L, int count) {
  return stack_size(L) + count <= LUA_MINSTACK || lua_checkstack(L, count);
}

/* Reads the top of the stack, if that is a number. */
static inline bool peek_result(lua_State *L, kiln_value *result) {
  peek_value top = peek_top(L);
  if (top.tag == PEEK_INTEGER) *result = kiln_integer(top.integer);
  if (top.tag == PEEK_FLOAT) *result = kiln_number(top.number);
  return result->kind != KILN_VALUE_NONE;
}

/* Pops the values above `base`, which need memory, into the result. */
static __attribute__((noinline)) kiln_status take_results(kiln_host *host, int base, kiln_value *result) {
  lua_State *L = host->L;
  request r = {.arguments.host = host, .result = result};
  if (!lua_checkstack(L, 2)) {
    lua_settop(L, base);
    return host_fail(host, "not enough memory");
  }
  lua_pushcfunction(L, make_result);
  lua_pushlightuserdata(L, &r);
  lua_rotate(L, base + 1, 2);
  if (host_call(host, L, lua_gettop(L) - base - 1, 0) == LUA_OK) return KILN_OK;
  kiln_discard(result);
  return host_fail_with_error(host, L);
}

kiln_status kiln_invoke(kiln_host *host, const kiln_object *function, const kiln_value *arguments,
                        int argument_count, kiln_value *result) {
  if (result) *result = (kiln_value){.kind = KILN_VALUE_NONE};
  if (host && !host->depth) signs_forget(&host->signs);
  bool is_usual = host && function && function->host == host && host->L && result && !host->released &&
                  (unsigned)argument_count <= HOST_MAX_VALUES && (arguments || !argument_count);
  if (!is_usual || !host->state->can_peek || !has_room(host->L, argument_count + 3))
    return invoke_checked(host, function, arguments, argument_count, result);
  lua_State *L = host->L;
  int base = stack_size(L);
  host_enter(host);
  int lent = push_quickly(host, function, arguments, argument_count);
  if (lent < 0) {
    lua_settop(L, base);
    return invoke_checked(host, function, arguments, argument_count, result);
  }
  int status = host_call(host, L, argument_count, LUA_MULTRET);
  host->written.size = 0;
  for (int i = 0; i < lent; i++) host_note_if_written(host, host->spares[i].storage, host->spares[i].value);
  if (status != LUA_OK) return host_fail_with_error(host, L);
  int count = stack_size(L) - base;
  if (count == 0) return KILN_OK;
  if (count > 1 || host->signs.of_unsigned.count ||
      !(peek_result(L, result) || host_read_plain(L, base + 1, result)))
    return take_results(host, base, result);
  peek_pop(L);
  return KILN_OK;
}

const kiln_value *kiln_written(const kiln_host *host, size_t index) {
  if (!host || index >= host->written.size / sizeof(kiln_value *)) return NULL;
  return ((const kiln_value *const *)host->written.data)[index];
}
