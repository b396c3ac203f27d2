/* Telling PyTorch of a call's writes, so that a backward which has saved one of those tensors raises.
 *
 * PyTorch counts them through a builtin that takes an iterable, and runs no Python code. A list and its
 * iterator would double the cost, so one iterator walks Kiln's own list for every call. Whoever has the host
 * has the iterator. */
#include "core.h"

#include <stddef.h>

static PyObject *torch_module, *iterator;
static PyCFunction increment;
static size_t position;

/* Moves to the next loan of PyTorch's that has been written to, and gives it or null. */
static const loan *find_written(void) {
  for (const kiln_value *value; (value = host_written(position)); position++) {
    bool is_lent = value->kind == KILN_VALUE_TENSOR || value->kind == KILN_VALUE_READ_ONLY_TENSOR;
    size_t offset = is_lent ? offsetof(loan, managed.view) : offsetof(loan, managed);
    const loan *found = (const loan *)((const char *)value->as.pointer - offset);
    if (found->is_torch) return found;
  }
  return NULL;
}

static PyObject *next_tensor(PyObject *self) {
  (void)self;
  const loan *found = find_written();
  position++;
  return found ? Py_NewRef(found->array) : NULL;
}

bool writes_open(PyObject *function) {
  static PyType_Slot slots[] = {{Py_tp_iter, PyObject_SelfIter}, {Py_tp_iternext, next_tensor}, {0}};
  static PyType_Spec spec = {"kiln._core.Written", sizeof(PyObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  if (iterator) return true;
  if (!PyCFunction_Check(function) || PyCFunction_GetFlags(function) != METH_O)
    return PyErr_SetString(hooks.error, "Kiln cannot tell this version of PyTorch of a write"), false;
  increment = PyCFunction_GetFunction(function);
  torch_module = PyCFunction_GetSelf(function);
  PyObject *type = PyType_FromSpec(&spec);
  iterator = type ? PyType_GenericAlloc((PyTypeObject *)type, 0) : NULL;
  Py_XDECREF(type);
  return iterator != NULL;
}

bool writes_tell_torch(void) {
  position = 0;
  if (!find_written()) return true;
  PyObject *answer = increment(torch_module, iterator);
  Py_XDECREF(answer);
  return answer != NULL;
}
