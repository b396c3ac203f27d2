/* kiln_values as Python's values. */
#include "core.h"

static const char *start_of(const kiln_tensor *given) {
  return (const char *)given->data + given->byte_offset;
}

static bool is_same_view(const kiln_tensor *result, const kiln_tensor *given) {
  bool is_same = result->data && result->data == start_of(given) &&
                 result->device.device_type == given->device.device_type &&
                 kiln_dtype_equal(result->dtype, given->dtype) && result->ndim == given->ndim;
  for (int axis = 0; is_same && axis < result->ndim; axis++)
    is_same = result->shape[axis] == given->shape[axis] &&
              (!given->strides || result->strides[axis] == given->strides[axis]);
  return is_same && (given->strides || dlpack_is_contiguous(result));
}

/* PyTorch's strides are never negative. */
static bool starts_within(const kiln_tensor *result, const kiln_tensor *given) {
  int64_t last = given->strides ? 0 : (int64_t)dlpack_bytes(given) - 1;
  for (int axis = 0; given->strides && axis < given->ndim; axis++)
    last += (given->shape[axis] - 1) * given->strides[axis] * (given->dtype.bits / 8);
  uintptr_t offset = (uintptr_t)result->data - (uintptr_t)start_of(given);
  return dlpack_bytes(given) && result->device.device_type == given->device.device_type &&
         offset <= (uintptr_t)last;
}

/* An argument that is returned comes back as itself, unless that would give it back a gradient that the
 * function may have detached. PyTorch must know a view of one of its tensors as such. */
static PyObject *make_array(call *c, kiln_value *value) {
  dlpack_versioned *managed = value->as.versioned;
  PyObject *base = NULL;
  for (const loan *given = c->loans; given; given = given->next) {
    bool is_itself =
        is_same_view(&managed->view, &given->managed.view) && managed->flags == given->managed.flags;
    if (is_itself && !given->requires_grad) return Py_NewRef(given->array);
    if (given->is_torch && starts_within(&managed->view, &given->managed.view)) base = given->array;
  }
  c->pressure += dlpack_bytes(&managed->view);
  value->kind = KILN_VALUE_NIL;
  PyObject *array = array_new(managed);
  if (!array) return NULL;
  PyObject *made = PyObject_CallFunctionObjArgs(c->family ? c->family : hooks.default_family, array, NULL);
  Py_DECREF(array);
  return made && base ? PyObject_CallFunction(hooks.as_view, "NO", made, base) : made;
}

static PyObject *make_list(call *c, kiln_value *value) {
  PyObject *list = PyList_New((Py_ssize_t)value->size);
  for (size_t i = 0; list && i < value->size; i++) {
    PyObject *item = result_make(c, &value->as.items[i]);
    if (!item || PyList_SetItem(list, (Py_ssize_t)i, item) < 0) Py_CLEAR(list);
  }
  return list;
}

static PyObject *make_tuple(call *c, kiln_value *value) {
  PyObject *list = make_list(c, value), *tuple = list ? PyList_AsTuple(list) : NULL;
  Py_XDECREF(list);
  return tuple;
}

static PyObject *make_dict(call *c, kiln_value *value) {
  PyObject *items = make_list(c, value), *dict = items ? PyDict_New() : NULL;
  for (Py_ssize_t i = 0; dict && i < (Py_ssize_t)value->size; i += 2) {
    if (PyDict_SetItem(dict, PyList_GetItem(items, i), PyList_GetItem(items, i + 1)) < 0) Py_CLEAR(dict);
  }
  Py_XDECREF(items);
  return dict;
}

PyObject *result_make(call *c, kiln_value *value) {
  switch (value->kind) {
  case KILN_VALUE_BOOLEAN: return PyBool_FromLong(value->as.integer != 0);
  case KILN_VALUE_INTEGER: return PyLong_FromLongLong(value->as.integer);
  case KILN_VALUE_UNSIGNED: return PyLong_FromUnsignedLongLong((uint64_t)value->as.integer);
  case KILN_VALUE_NUMBER: return PyFloat_FromDouble(value->as.number);
  case KILN_VALUE_STRING:
    return PyUnicode_DecodeUTF8(value->as.string, (Py_ssize_t)value->size, "surrogateescape");
  case KILN_VALUE_DLPACK_VERSIONED: return make_array(c, value);
  case KILN_VALUE_OBJECT: value->kind = KILN_VALUE_NIL; return handle_wrap(value->as.object, c->family);
  case KILN_VALUE_LIST: return make_list(c, value);
  case KILN_VALUE_SEVERAL: return make_tuple(c, value);
  case KILN_VALUE_MAP: return make_dict(c, value);
  default: return Py_NewRef(Py_None);
  }
}
