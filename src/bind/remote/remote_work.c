/* kiln.core.remote_work: the far side's half of the remote device. Each function checks what it was sent, and
 * hands it to the operation of the same name on the tensors' own device (bind/tensor/device.h). */
#include <string.h>

#include "bind/tensor/arguments.h"
#include "bind/tensor/device.h"
#include "bind/tensor/graph.h"

static void require(lua_State *L, bool holds, const char *what) {
  if (!holds) bind_raise(L, "malformed message: %s", what);
}

static const char *check_text(lua_State *L, int index) {
  require(L, lua_type(L, index) == LUA_TSTRING, "a name is no string");
  return lua_tostring(L, index);
}

/* A tensor that is not empty, on the device of `like` if that is given. */
static const tensor *check_operand(lua_State *L, int index, const tensor *like) {
  const tensor *t = bind_tensor_check(L, tensor_state(L), index, "malformed message");
  require(L, t->numel > 0, "an operand is empty");
  require(L, !like || device_equal(like->view.device, t->view.device), "the operands' devices differ");
  return t;
}

static const tensor *check_output(lua_State *L) {
  const tensor *out = check_operand(L, 1, NULL);
  require(L, out->contiguous, "an output is not contiguous");
  bind_tensor_begin_write(L, out, "remote");
  return out;
}

static const device_operations *device_of(lua_State *L, const tensor *t) {
  return device_use(L, tensor_state(L), t->view.device);
}

static void check_element(lua_State *L, int index, dtype_id dtype, dtype_element *element) {
  require(L, lua_type(L, index) == LUA_TSTRING && lua_rawlen(L, index) == dtype_table[dtype].size,
          "an element has the wrong size");
  memcpy(element, lua_tostring(L, index), dtype_table[dtype].size);
}

static tensor_operation check_operation(lua_State *L, int index, dtype_id dtype) {
  const char *name = check_text(L, index);
  int operation = 0;
  while (operation < TENSOR_OPERATION_COUNT && strcmp(tensor_operation_table[operation].name, name) != 0)
    operation++;
  require(L, operation < TENSOR_OPERATION_COUNT && tensor_supports(operation, dtype), "an unknown operation");
  return operation;
}

static tensor_routine check_routine(lua_State *L, int index) {
  const char *name = check_text(L, index);
  int routine = 0;
  while (routine < ROUTINE_COUNT && strcmp(tensor_routine_names[routine], name) != 0) routine++;
  require(L, routine < ROUTINE_COUNT, "an unknown routine");
  return routine;
}

/* fill(out, element, caller) */
static int fill(lua_State *L) {
  const tensor *out = check_operand(L, 1, NULL);
  const char *caller = check_text(L, 3);
  dtype_element element = {.pair = {0, 0}};
  check_element(L, 2, out->dtype, &element);
  bind_tensor_begin_write(L, out, caller);
  device_fill(L, tensor_state(L), (device_operand){out, 1}, &element, caller);
  return 0;
}

/* apply(out, operation, dtype, operands...) */
static int apply(lua_State *L) {
  lua_settop(L, 3 + TENSOR_MAX_OPERANDS);
  device_arithmetic work = {.out = check_output(L), .dtype = tensor_opt_dtype(L, 3, DTYPE_BOOL, "remote")};
  work.operation = check_operation(L, 2, work.dtype);
  const tensor_operation_info *info = &tensor_operation_table[work.operation];
  require(L, work.out->dtype == (info->result == RESULT_TRUTH ? DTYPE_BOOL : work.dtype), "a wrong dtype");
  lua_rotate(L, 1, TENSOR_MAX_OPERANDS); /* the operands come first, and then the output */
  lua_settop(L, TENSOR_MAX_OPERANDS + 1);
  for (int i = 0; i < info->operands; i++) {
    if (lua_type(L, i + 1) == LUA_TSTRING) {
      check_element(L, i + 1, work.dtype, &work.numbers[i]);
      continue;
    }
    work.operands[i] = check_operand(L, i + 1, work.out);
    require(L, tensor_broadcasts_to(work.operands[i], work.out->view.ndim, work.out->shape),
            "an operand does not broadcast");
  }
  device_of(L, work.out)->apply(L, tensor_state(L), &work);
  return 0;
}

/* reduce(out, input, operation, inner, caller) */
static int reduce(lua_State *L) {
  const tensor *out = check_output(L), *in = check_operand(L, 2, out);
  tensor_operation operation = check_operation(L, 3, out->dtype);
  int64_t inner = tensor_check_integer(L, 4, "malformed message", "a size");
  require(L, operation == TENSOR_ADD || operation == TENSOR_MIN || operation == TENSOR_MAX,
          "not a reduction");
  require(L, in->contiguous && inner > 0 && out->numel % inner == 0 && in->numel % out->numel == 0,
          "a reduction's sizes do not agree");
  tensor_axes axes = {out->numel / inner, in->numel / out->numel, inner};
  device_of(L, out)->reduce(L, tensor_state(L), operation, (device_operand){out, 1}, (device_operand){in, 2},
                            axes, check_text(L, 5));
  return 0;
}

static bool agree_except(const tensor *a, const tensor *b, int first, int last) {
  for (int axis = 0; axis < a->view.ndim; axis++) {
    if ((axis < first || axis > last) && a->shape[axis] != b->shape[axis]) return false;
  }
  return true;
}

static bool reaches(const tensor *indexed, const tensor *indices, int axis) {
  for (int other = 0; other < indices->view.ndim; other++) {
    if (other != axis && indices->shape[other] > indexed->shape[other]) return false;
  }
  return axis >= 0 && axis < indices->view.ndim && indices->dtype == DTYPE_INT64;
}

static bool is_wide(dtype_id dtype) {
  return dtype == DTYPE_INT64 || dtype == DTYPE_UINT64 || dtype == DTYPE_FLOAT32 || dtype == DTYPE_FLOAT64;
}

/* Whether the shapes are as tensor/compute.h asks. */
static bool fits(const tensor_work *work) {
  const tensor *out = work->out, *a = work->a, *b = work->b;
  int last = a->view.ndim - 1;
  if (work->routine == ROUTINE_NONZERO)
    return a->contiguous && a->dtype == DTYPE_BOOL && out->dtype == DTYPE_INT64;
  if (last < 0) return false;
  if (work->routine < ROUTINE_NONZERO) {
    if (!is_wide(a->dtype) || (work->routine < ROUTINE_CUMSUM && dtype_kind_of(a->dtype) != KIND_FLOAT))
      return false;
    int64_t rows = a->numel / a->shape[last];
    bool gives_positions = work->routine >= ROUTINE_ARGMAX;
    if (!a->contiguous || out->dtype != (gives_positions ? DTYPE_INT64 : a->dtype)) return false;
    if (work->routine == ROUTINE_ARGMAX || work->routine == ROUTINE_ARGMIN) return out->numel == rows;
    if (!gives_positions) return out->numel == a->numel;
    return out->view.ndim == a->view.ndim && agree_except(out, a, last, last) && out->numel <= a->numel;
  }
  if (!b || b->view.ndim != last + 1 || out->view.ndim != last + 1 || out->dtype != a->dtype) return false;
  if (work->routine == ROUTINE_GATHER) return agree_except(out, b, -1, -1) && reaches(a, b, work->axis);
  if (work->routine == ROUTINE_SCATTER_ADD) return agree_except(a, b, -1, -1) && reaches(out, b, work->axis);
  return last > 0 && is_wide(a->dtype) && b->dtype == a->dtype && a->shape[last] == b->shape[last - 1] &&
         agree_except(out, a, last, last) && agree_except(out, b, last - 1, last - 1);
}

/* routine(out, a, b, routine, axis, caller) */
static int routine(lua_State *L) {
  tensor_work work = {.routine = check_routine(L, 4),
                      .out = check_output(L),
                      .axis = (int)tensor_check_integer(L, 5, "malformed message", "an axis")};
  work.a = check_operand(L, 2, work.out);
  work.b = lua_isnil(L, 3) ? NULL : check_operand(L, 3, work.out);
  require(L, fits(&work), "a routine's operands do not agree");
  const char *caller = check_text(L, 6);
  lua_copy(L, 1, 4);
  lua_copy(L, 2, 1);
  lua_copy(L, 3, 2);
  device_of(L, work.out)->run(L, tensor_state(L), &work, caller);
  return 0;
}

int bind_open_remote_work(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"fill", fill}, {"apply", apply}, {"reduce", reduce}, {"routine", routine}, {NULL, NULL}};
  luaL_newlibtable(L, functions);
  lua_pushlightuserdata(L, bind_state_of(L));
  luaL_setfuncs(L, functions, 1);
  return 1;
}
