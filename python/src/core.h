/* kiln._core: the Python package's host, over kiln.h alone and Python's stable ABI.
 *
 * The process has one host. A call turns its arguments into kiln_values, takes the host, gives up the GIL for
 * kiln_invoke, gives the host back, and turns the result into Python's values. No Python code runs on a
 * thread while it has the host, and Kiln never calls Python, so neither can wait for the other. What is
 * policy is in Python, behind `hooks`. All globals here are guarded by the GIL, unless they are atomic. */
#ifndef KILN_PYTHON_CORE_H
#define KILN_PYTHON_CORE_H

#define Py_LIMITED_API 0x030B0000 /* 3.11, the first whose stable ABI has the buffer protocol */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "dlpack.h"

/* From kiln._host, where each is described. */
typedef struct hook_table {
  PyObject *error, *array, *classify, *adopt, *record, *default_family, *default_binder, *as_view;
} hook_table;
extern hook_table hooks;

/* host.c */

/* Opens the host unless it is open, and gives the chunk as a function. */
PyObject *host_start(PyObject *module, PyObject *arguments);

/* Waits for the host. With `is_patient` nothing but a second try on the same thread makes it fail. */
bool host_take(bool is_patient);
void host_give_back(void);
PyObject *host_reset_in_child(PyObject *module, PyObject *unused);

/* With the host taken. On failure each leaves a message for host_raise. The first gives up the GIL meanwhile.
 */
kiln_status host_invoke(const kiln_object *function, const kiln_value *arguments, int count,
                        kiln_value *result);
const kiln_value *host_written(size_t index);
kiln_status host_use_stream(int device, void *stream);
kiln_status host_order_stream(int device, void *stream);

/* Gives the host back, and raises its error. Returns null. */
PyObject *host_raise(void);

/* For the handler of Ctrl-C: stops the call that this thread is making, if any. */
void host_interrupt(void);

/* Whether a thread has the host. It needs no GIL. */
bool host_is_taken(void);

/* signals.c */

bool signals_open(void);

/* Before a call: now and then, sees that Ctrl-C and crashes still reach Kiln. */
void signals_renew(kiln_host *host);

/* Has the next call do so. */
void signals_renew_soon(void);

/* loans.c */

/* An array that Kiln has been given, or lent. */
typedef struct loan {
  dlpack_versioned managed;
  struct loan *next, *next_returned; /* among its call's; and among those that Kiln has deleted */
  int holders;                       /* the call, and Kiln if it was given it */
  bool is_given;                     /* and not just lent */
  bool is_torch, requires_grad;
  PyObject *array, *keeper; /* the keeper, if any, holds the memory in place of the array */
  void *stream;             /* on which a CUDA array is ready */
  Py_buffer buffer;         /* in use if it has an `obj` */
  int64_t shape[MAX_DIMS], strides[MAX_DIMS];
} loan;

/* With one holder. */
loan *loan_new(PyObject *array);
void loan_drop(loan *self);

/* Drops the loans that Kiln has deleted, as it may on any thread. */
void loans_settle(void);
PyObject *loans_stop_settling(PyObject *module, PyObject *unused);

/* Each describes the loan's array, or sets Python's error. */
bool loan_read_buffer(loan *self);
bool loan_read_capsule(loan *self, PyObject *capsule);
bool loan_read_view(loan *self, const kiln_tensor *view);

/* writes.c */

/* Takes torch._C._increment_version, or sets Python's error. */
bool writes_open(PyObject *function);

/* With the host taken, after a call that was given a torch tensor. It may set Python's error. */
bool writes_tell_torch(void);

/* array.c */

extern PyType_Spec array_spec;

/* Takes charge of a tensor of Kiln's, and makes a kiln.Array of it. */
PyObject *array_new(dlpack_versioned *managed);

/* The dtype for a format of the buffer protocol, whose items have this size. */
bool dtype_from_format(const char *format, Py_ssize_t size, kiln_dtype *dtype);

/* handle.c */

/* A kiln_object. A function is a builtin whose __self__ is its handle. */
typedef struct handle {
  PyObject_HEAD kiln_object *object;
  PyObject *family; /* makes an array of a kiln.Array, for a call that is given none; or null */
  PyObject *binder; /* puts keyword arguments in their places; null sends them as a last table */
  PyObject *name;
  PyMethodDef definition;
} handle;

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

/* The handle behind one of Kiln's functions, or null for any other value; and the function for a handle. */
handle *handle_of(PyObject *function);
PyObject *handle_function(handle *self);

/* Takes charge of the object, and gives what stands for it in Python. */
PyObject *handle_wrap(kiln_object *object, PyObject *family);

/* call.c, arguments.c and results.c */

typedef struct call {
  bool lends;       /* the function only borrows its arrays */
  bool has_device;  /* some array is on one */
  bool has_torch;   /* some array is a torch tensor */
  bool needs_graph; /* a tensor requires gradients, so the call is for hooks.record */
  size_t pressure;  /* the bytes that only Lua's collector can now free */
  loan *loans;      /* the last first */
  PyObject *family; /* of the first array; borrowed, and may be null */
  PyObject *kept;   /* a list of what the values point into, or null */
} call;

/* Lua's collector runs once calls have left it so many bytes. */
enum { PRESSURE_LIMIT = 256 << 10 };

PyObject *call_function(PyObject *self, PyObject *const *arguments, Py_ssize_t count, PyObject *keywords);
PyObject *call_for_family(PyObject *module, PyObject *const *arguments, Py_ssize_t count);
PyObject *call_set_collector(PyObject *module, PyObject *function);

bool arguments_open(void);

/* Returns false with Python's error set, or with `needs_graph`. */
bool argument_read(call *c, PyObject *given, kiln_value *value, int depth);

/* Takes the tensors and objects that it uses out of the value. */
PyObject *result_make(call *c, kiln_value *value);

#endif
