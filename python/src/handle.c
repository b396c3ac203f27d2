/* Kiln's objects in Python. A function is a builtin, since the interpreter calls nothing else as quickly. */
#include "core.h"

#include <structmember.h>

PyTypeObject *handle_type;

static void handle_free(PyObject *object) {
  handle *self = (handle *)object;
  kiln_release(self->object);
  Py_XDECREF(self->family);
  Py_XDECREF(self->binder);
  Py_XDECREF(self->name);
  PyObject_Free(self);
  Py_DECREF(handle_type);
}

static PyObject *handle_rename(PyObject *object, PyObject *name) {
  handle *self = (handle *)object;
  const char *text = PyUnicode_AsUTF8AndSize(name, NULL);
  if (!text) return NULL;
  PyObject *old = self->name;
  self->name = Py_NewRef(name);
  self->definition.ml_name = text;
  Py_XDECREF(old);
  return Py_NewRef(Py_None);
}

handle *handle_of(PyObject *function) {
  PyObject *owner = Py_TYPE(function) == &PyCFunction_Type ? PyCFunction_GetSelf(function) : NULL;
  return owner && Py_TYPE(owner) == handle_type ? (handle *)owner : NULL;
}

PyObject *handle_function(handle *self) {
  return PyCFunction_NewEx(&self->definition, (PyObject *)self, NULL);
}

PyObject *handle_wrap(kiln_object *object, PyObject *family) {
  handle *self = (handle *)PyType_GenericAlloc(handle_type, 0);
  if (!self) return kiln_release(object), NULL;
  self->object = object;
  self->family = Py_XNewRef(family);
  self->definition = (PyMethodDef){"function", (PyCFunction)(void (*)(void))call_function,
                                   METH_FASTCALL | METH_KEYWORDS, NULL};
  PyObject *function = handle_function(self);
  Py_DECREF(self);
  uint32_t flags = function ? kiln_object_flags(object) : 0;
  if (!function || (flags & KILN_OBJECT_FUNCTION && !(flags & KILN_OBJECT_KERNEL))) return function;
  return PyObject_CallFunction(hooks.adopt, "NO", function, flags & KILN_OBJECT_KERNEL ? Py_True : Py_False);
}

static PyMethodDef methods[] = {{"rename", handle_rename, METH_O, NULL}, {0}};

static PyMemberDef members[] = {{"family", T_OBJECT, offsetof(handle, family), 0, NULL},
                                {"binder", T_OBJECT, offsetof(handle, binder), 0, NULL},
                                {0}};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, handle_free}, {Py_tp_methods, methods}, {Py_tp_members, members}, {0}};

PyType_Spec handle_spec = {"kiln._core.Handle", sizeof(handle), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
