/* Python's values as kiln_values. What to do with any type but Python's own is asked of hooks.classify once,
 * and remembered. */
#include "core.h"

enum { MAX_DEPTH = 32 };

/* As kiln._arrays numbers them. */
typedef enum route { ROUTE_CONVERT, ROUTE_BUFFER, ROUTE_LOCKING_BUFFER, ROUTE_DLPACK, ROUTE_TORCH } route;

typedef struct known_type {
  struct known_type *next;
  PyTypeObject *type;
  route route;
  PyObject *function; /* gives a simpler value; or a capsule and its stream */
  PyObject *family;
  /* These are for PyTorch. The first is null if it is too old to have one. */
  const dlpack_exchange *exchange;
  PyObject *is_grad_enabled, *forward_ad, *may_be_saved;
  const PyGetSetDef *requires_grad;
} known_type;

static known_type *known_types;
static PyObject *is_conj_name, *is_neg_name, *storage_name, *level_name;

bool arguments_open(void) {
  return (is_conj_name = PyUnicode_InternFromString("is_conj")) &&
         (is_neg_name = PyUnicode_InternFromString("is_neg")) &&
         (storage_name = PyUnicode_InternFromString("untyped_storage")) &&
         (level_name = PyUnicode_InternFromString("_current_level"));
}

/* Takes a reference, and holds it until the call ends. */
static bool keep(call *c, PyObject *object) {
  if (object && !c->kept) c->kept = PyList_New(0);
  bool is_kept = object && c->kept && PyList_Append(c->kept, object) == 0;
  Py_XDECREF(object);
  return is_kept;
}

/* Calling a field's getter costs half of looking it up each time. */
static const PyGetSetDef *find_field(PyObject *type, const char *name) {
  const PyGetSetDef *field = PyType_GetSlot((PyTypeObject *)type, Py_tp_getset);
  for (; field && field->name; field++) {
    if (strcmp(field->name, name) == 0) return field;
  }
  PyErr_Format(PyExc_TypeError, "%R has no field %s", type, name);
  return NULL;
}

static __attribute__((noinline)) const known_type *learn_type(PyTypeObject *type) {
  known_type found = {.type = type};
  PyObject *capsule = Py_None, *base = NULL, *increment_version = NULL,
           *answer = PyObject_CallFunctionObjArgs(hooks.classify, type, NULL);
  if (!answer ||
      !PyArg_ParseTuple(answer, "iOO|OOOOOO", &found.route, &found.function, &found.family, &capsule,
                        &found.is_grad_enabled, &base, &found.forward_ad, &increment_version,
                        &found.may_be_saved) ||
      (increment_version && !writes_open(increment_version)))
    return Py_XDECREF(answer), NULL;
  if (PyCapsule_IsValid(capsule, "dlpack_exchange_api")) {
    const dlpack_exchange *exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
    if (exchange->major == DLPACK_MAJOR && exchange->describe) found.exchange = exchange;
  }
  if (base && !(found.requires_grad = find_field(base, "requires_grad"))) return Py_DECREF(answer), NULL;
  known_type *known = malloc(sizeof *known);
  if (!known) return Py_DECREF(answer), (known_type *)PyErr_NoMemory();
  Py_INCREF((PyObject *)type); /* it and the answer are kept for good */
  *known = found;
  known->next = known_types;
  return known_types = known;
}

static const known_type *find_type(PyTypeObject *type) {
  for (known_type **link = &known_types, *known; (known = *link); link = &known->next) {
    if (known->type != type) continue;
    *link = known->next; /* to the front */
    known->next = known_types;
    return known_types = known;
  }
  return learn_type(type);
}

/* Arrays. */

/* Takes a reference, which may be null. Returns -1 after an error. */
static int is_true(PyObject *answer) {
  Py_XDECREF(answer);
  return answer ? answer == Py_True : -1;
}

static bool read_exported(loan *made, const known_type *known) {
  PyObject *pair = PyObject_CallFunctionObjArgs(known->function, made->array, NULL), *capsule;
  unsigned long long stream = 0;
  bool ok = pair && PyArg_ParseTuple(pair, "OK", &capsule, &stream) && loan_read_capsule(made, capsule);
  made->stream = (void *)(uintptr_t)stream;
  Py_XDECREF(pair);
  return ok;
}

/* PyTorch conjugates and negates by setting a flag, which DLPack cannot carry. Only the imaginary part of a
 * conjugate is negated so, and it has no neighbouring elements. */
static inline bool check_flags(const loan *made) {
  const kiln_tensor *view = &made->managed.view;
  bool is_complex = view->dtype.code == CODE_COMPLEX;
  for (int axis = view->ndim - 1; axis >= 0 && !is_complex; axis--) {
    if (made->shape[axis] > 1 && (!view->strides || made->strides[axis] == 1)) return true;
  }
  int is_flagged = is_true(PyObject_CallMethodObjArgs(made->array, is_neg_name, NULL));
  if (!is_flagged && is_complex)
    is_flagged = is_true(PyObject_CallMethodObjArgs(made->array, is_conj_name, NULL));
  if (is_flagged > 0)
    PyErr_SetString(PyExc_BufferError, "it is a lazy view; pass x.resolve_conj().resolve_neg()");
  return is_flagged == 0;
}

/* Inside torch.autograd.forward_ad.dual_level, where the export in Python looks for a tangent. */
static bool may_have_tangent(const known_type *known) {
  PyObject *level = PyObject_GetAttr(known->forward_ad, level_name);
  bool is_outside = level && PyLong_AsLong(level) < 0;
  Py_XDECREF(level);
  PyErr_Clear();
  return !is_outside;
}

static bool read_torch(call *c, loan *made, const known_type *known, bool is_lent) {
  int is_tracked = is_true(known->requires_grad->get(made->array, known->requires_grad->closure));
  made->requires_grad = is_tracked > 0;
  if (is_tracked > 0) is_tracked = is_true(PyObject_CallNoArgs(known->is_grad_enabled));
  c->needs_graph = is_tracked > 0;
  if (is_tracked) return false;
  kiln_tensor view;
  if (!known->exchange || (!is_lent && may_have_tangent(known)) ||
      known->exchange->describe(made->array, &view)) {
    PyErr_Clear(); /* Python's export says the same, without a stack trace of C++ */
    return read_exported(made, known) && check_flags(made);
  }
  if (!loan_read_view(made, &view) || !check_flags(made)) return false;
  if (view.device.device_type == KILN_CUDA &&
      known->exchange->current_stream(KILN_CUDA, view.device.device_id, &made->stream))
    return false;
  /* Assigning to a tensor's `data`, as Module.to does, frees the memory that it had. */
  return is_lent || (made->keeper = PyObject_CallMethodObjArgs(made->array, storage_name, NULL));
}

static bool read_array(call *c, PyObject *given, const known_type *known, kiln_value *value, int depth) {
  bool is_lent = c->lends && depth == 0;
  loan *made = loan_new(given);
  if (!made) return false;
  made->next = c->loans;
  c->loans = made;
  if (!c->family) c->family = known->family;
  if (known->route == ROUTE_TORCH) {
    c->has_torch = made->is_torch = true;
    if (!read_torch(c, made, known, is_lent)) return false;
  } else if (!(known->route == ROUTE_DLPACK ? read_exported(made, known) : loan_read_buffer(made))) {
    return false;
  }
  const kiln_tensor *view = &made->managed.view;
  c->has_device |= view->device.device_type != KILN_CPU;
  if (is_lent) {
    *value = kiln_lend(view);
    if (made->managed.flags & DLPACK_READ_ONLY) value->kind = KILN_VALUE_READ_ONLY_TENSOR;
    return true;
  }
  /* Hashing a device's memory would stall it. */
  bool can_watch = made->is_torch && view->device.device_type == KILN_CPU;
  int is_watched = can_watch ? is_true(PyObject_CallFunctionObjArgs(known->may_be_saved, given, NULL)) : 0;
  if (is_watched < 0) return false;
  *value = (kiln_value){.kind = is_watched ? KILN_VALUE_WATCHED : KILN_VALUE_DLPACK_VERSIONED,
                        .as.versioned = &made->managed};
  made->is_given = true;
  c->pressure += known->route == ROUTE_LOCKING_BUFFER ? PRESSURE_LIMIT : dlpack_bytes(view);
  return true;
}

/* Other values. */

static bool read_integer(PyObject *given, kiln_value *value) {
  int overflow;
  *value = kiln_integer(PyLong_AsLongLongAndOverflow(given, &overflow));
  if (!overflow) return true;
  *value = (kiln_value){.kind = KILN_VALUE_UNSIGNED, .as.integer = (int64_t)PyLong_AsUnsignedLongLong(given)};
  if (!PyErr_Occurred()) return true;
  PyErr_SetString(PyExc_OverflowError, "the integer does not fit in 64 bits");
  return false;
}

static bool read_bytes(PyObject *given, kiln_value *value) {
  *value = kiln_bytes(PyBytes_AsString(given), (size_t)PyBytes_Size(given));
  return true;
}

/* A file's name may hold bytes that are not UTF-8, as surrogates. */
static bool read_string(call *c, PyObject *given, kiln_value *value) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(given, &size);
  *value = kiln_bytes(text, (size_t)size);
  if (text) return true;
  PyErr_Clear();
  PyObject *bytes = PyUnicode_AsEncodedString(given, "utf-8", "surrogateescape");
  return keep(c, bytes) && read_bytes(bytes, value);
}

/* Takes a reference to a tuple, which unlike what it was copied from cannot change during the call. */
static bool read_items(call *c, PyObject *tuple, int kind, kiln_value *value, int depth) {
  if (!keep(c, tuple)) return false;
  Py_ssize_t count = PyTuple_Size(tuple);
  PyObject *memory = PyByteArray_FromStringAndSize(NULL, (count + 1) * (Py_ssize_t)sizeof *value);
  if (!keep(c, memory)) return false;
  *value = (kiln_value){
      .kind = kind, .size = (size_t)count, .as.items = (kiln_value *)PyByteArray_AsString(memory)};
  for (Py_ssize_t i = 0; i < count; i++) {
    if (!argument_read(c, PyTuple_GetItem(tuple, i), &value->as.items[i], depth + 1)) return false;
  }
  return true;
}

static PyObject *keys_and_values(PyObject *dict) {
  PyObject *items = PyList_New(0), *key, *item;
  for (Py_ssize_t position = 0; items && PyDict_Next(dict, &position, &key, &item);) {
    if (PyList_Append(items, key) < 0 || PyList_Append(items, item) < 0) Py_CLEAR(items);
  }
  PyObject *tuple = items ? PyList_AsTuple(items) : NULL;
  Py_XDECREF(items);
  return tuple;
}

static bool read_by_type(call *c, PyObject *given, kiln_value *value, int depth) {
  const known_type *known = find_type(Py_TYPE(given));
  if (!known) return false;
  if (known->route != ROUTE_CONVERT) return read_array(c, given, known, value, depth);
  PyObject *simpler = PyObject_CallFunctionObjArgs(known->function, given, NULL);
  return keep(c, simpler) && argument_read(c, simpler, value, depth + 1);
}

static __attribute__((noinline)) bool read_other(call *c, PyObject *given, kiln_value *value, int depth) {
  PyTypeObject *type = Py_TYPE(given);
  if (depth > MAX_DEPTH) return PyErr_SetString(PyExc_ValueError, "it nests too deeply"), false;
  if (type == &PyUnicode_Type) return read_string(c, given, value);
  if (type == &PyBytes_Type) return read_bytes(given, value);
  if (type == &PyList_Type || type == &PyTuple_Type)
    return read_items(c, PySequence_Tuple(given), KILN_VALUE_LIST, value, depth);
  if (type == &PyDict_Type) return read_items(c, keys_and_values(given), KILN_VALUE_MAP, value, depth);
  const handle *own = handle_of(given);
  if (own)
    *value = (kiln_value){.kind = KILN_VALUE_OBJECT, .as.object = own->object};
  else if (given == Py_None)
    *value = (kiln_value){.kind = KILN_VALUE_NIL};
  else if (type == &PyBool_Type)
    *value = kiln_boolean(given == Py_True);
  else
    return read_by_type(c, given, value, depth);
  return true;
}

bool argument_read(call *c, PyObject *given, kiln_value *value, int depth) {
  PyTypeObject *type = Py_TYPE(given);
  if (type == &PyLong_Type) return read_integer(given, value);
  if (type == &PyFloat_Type) return *value = kiln_number(PyFloat_AsDouble(given)), true;
  if (known_types && known_types->type == type && known_types->route != ROUTE_CONVERT)
    return read_array(c, given, known_types, value, depth);
  return read_other(c, given, value, depth);
}
