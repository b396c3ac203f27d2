/* Python.h, for a PyTorch extension that includes it only to define an empty module, whose import runs its
 * TORCH_LIBRARY blocks. Kiln runs those itself, and nothing here can call Python. */
#ifndef KILN_TORCH_PYTHON_H
#define KILN_TORCH_PYTHON_H

#include <kiln/op.h>

typedef struct _object PyObject;

typedef struct PyModuleDef {
  int m_base;
  const char *m_name, *m_doc;
  ptrdiff_t m_size;
  void *m_methods, *m_slots, *m_traverse, *m_clear, *m_free;
} PyModuleDef;

#define PyModuleDef_HEAD_INIT 0
#define PyModule_Create(definition)                                                                          \
  (kiln_fail("%s is Python's to import", (definition)->m_name), (PyObject *)NULL)

#ifdef __cplusplus
#define PyMODINIT_FUNC extern "C" PyObject *
#else
#define PyMODINIT_FUNC PyObject *
#endif

#endif
