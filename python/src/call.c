/* A call of one of Kiln's functions, from Python's arguments to its result. */
#include "core.h"

enum { INLINE_ARGUMENTS = 16 };

static handle *collector;
static size_t pressure;

static PyObject *make_tuple(PyObject *const *items, Py_ssize_t count) {
  PyObject *tuple = PyTuple_New(count);
  for (Py_ssize_t i = 0; tuple && i < count; i++) PyTuple_SetItem(tuple, i, Py_NewRef(items[i]));
  return tuple;
}

/* Says whose fault the error is, as a kiln.Error. */
static void blame_argument(const handle *self, int position) {
  if (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)) return;
  PyObject *type, *cause, *traceback;
  PyErr_Fetch(&type, &cause, &traceback);
  PyErr_NormalizeException(&type, &cause, &traceback);
  PyErr_Format(hooks.error, "%s: argument %d: %S", self->definition.ml_name, position, cause);
  Py_XDECREF(type);
  Py_XDECREF(cause);
  Py_XDECREF(traceback);
}

/* The first array's device is chosen last, and so is the current one. */
static kiln_status use_streams(const loan *loans) {
  for (const loan *at = loans; at; at = at->next) {
    kiln_device device = at->managed.view.device;
    bool is_cuda = device.device_type == KILN_CUDA || device.device_type == DLPACK_CUDA_MANAGED;
    if (is_cuda && host_use_stream(device.device_id, at->stream) != KILN_OK) return KILN_ERROR;
  }
  return KILN_OK;
}

static PyObject *run(call *c, const kiln_object *function, const kiln_value *values, int count) {
  if (!host_take(false)) return NULL;
  if (c->has_device && use_streams(c->loans) != KILN_OK) return host_raise();
  for (loan *at = c->loans; at; at = at->next) at->holders += at->is_given;
  kiln_value result;
  kiln_status status = host_invoke(function, values, count, &result);
  bool is_told = !c->has_torch || writes_tell_torch();
  if (is_told && status != KILN_OK) return host_raise();
  host_give_back();
  PyObject *made = is_told ? result_make(c, &result) : NULL;
  if (result.kind > KILN_VALUE_NUMBER) kiln_discard(&result);
  return made;
}

/* Lua holds the arrays that it was given, and its share of the results, until it finds them to be garbage. A
 * failure here is only put off until the next call, and must not take the place of this one's outcome. */
static __attribute__((noinline)) void collect(void) {
  PyObject *type, *error, *traceback;
  kiln_value nothing;
  PyErr_Fetch(&type, &error, &traceback);
  if (collector && !host_is_taken() && host_take(true)) {
    pressure = 0;
    host_invoke(collector->object, NULL, 0, &nothing);
    host_give_back();
  }
  PyErr_Restore(type, error, traceback);
}

static void finish(call *c) {
  for (loan *at = c->loans, *next; at; at = next) {
    next = at->next;
    loan_drop(at);
  }
  Py_XDECREF(c->kept);
  pressure += c->pressure;
  if (pressure >= PRESSURE_LIMIT) collect();
  loans_settle();
}

static __attribute__((noinline)) PyObject *record(handle *self, PyObject *const *arguments,
                                                  Py_ssize_t count) {
  PyObject *function = handle_function(self);
  return PyObject_CallFunction(hooks.record, "NN", function, function ? make_tuple(arguments, count) : NULL);
}

static PyObject *call_positional(handle *self, PyObject *family, PyObject *const *arguments,
                                 Py_ssize_t count) {
  kiln_value few[INLINE_ARGUMENTS];
  kiln_value *values = count <= INLINE_ARGUMENTS ? few : PyMem_Calloc((size_t)count, sizeof *values);
  if (!values) return PyErr_NoMemory();
  call c = {.lends = kiln_object_flags(self->object) & KILN_OBJECT_ONLY_BORROWS};
  int read = 0;
  while (read < count && argument_read(&c, arguments[read], &values[read], 0)) read++;
  if (!c.family && family != Py_None) c.family = family;
  PyObject *made = read == count ? run(&c, self->object, values, read) : NULL;
  if (read < count && !c.needs_graph) blame_argument(self, read + 1);
  if (values != few) PyMem_Free(values);
  finish(&c);
  return c.needs_graph ? record(self, arguments, count) : made;
}

static PyObject *call_with_tuple(handle *self, PyObject *tuple) {
  Py_ssize_t count = PyTuple_Size(tuple);
  PyObject **items = count < 0 ? NULL : PyMem_Calloc((size_t)count + 1, sizeof(PyObject *));
  if (!items) return count < 0 ? NULL : PyErr_NoMemory();
  for (Py_ssize_t i = 0; i < count; i++) items[i] = PyTuple_GetItem(tuple, i);
  PyObject *made = call_positional(self, self->family, items, count);
  PyMem_Free(items);
  return made;
}

static __attribute__((noinline)) PyObject *call_with_keywords(handle *self, PyObject *const *arguments,
                                                              Py_ssize_t count, PyObject *names) {
  PyObject *keywords = PyDict_New();
  for (Py_ssize_t i = 0; keywords && i < PyTuple_Size(names); i++) {
    if (PyDict_SetItem(keywords, PyTuple_GetItem(names, i), arguments[count + i]) < 0) Py_CLEAR(keywords);
  }
  PyObject *binder = self->binder && self->binder != Py_None ? self->binder : hooks.default_binder;
  PyObject *all =
      keywords ? PyObject_CallFunction(binder, "NN", make_tuple(arguments, count), keywords) : NULL;
  PyObject *made = all ? call_with_tuple(self, all) : NULL;
  Py_XDECREF(all);
  return made;
}

PyObject *call_function(PyObject *object, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
  handle *self = (handle *)object;
  if (keywords && PyTuple_Size(keywords)) return call_with_keywords(self, arguments, count, keywords);
  return call_positional(self, self->family, arguments, count);
}

static handle *require_handle(PyObject *function) {
  handle *found = function ? handle_of(function) : NULL;
  if (!found) PyErr_SetString(PyExc_TypeError, "expected one of Kiln's functions");
  return found;
}

PyObject *call_for_family(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  (void)module;
  handle *self = require_handle(count >= 2 ? arguments[1] : NULL);
  return self ? call_positional(self, arguments[0], arguments + 2, count - 2) : NULL;
}

PyObject *call_set_collector(PyObject *module, PyObject *function) {
  (void)module;
  handle *self = require_handle(function);
  if (!self) return NULL;
  collector = (handle *)Py_NewRef((PyObject *)self);
  return Py_NewRef(Py_None);
}
