/* The plain data by which Kiln and loaded C++ speak. src/include/kiln/internal/bind/wires.hpp declares the
 * same structs for C++, and explains them. Exports hold code that was compiled for them, so they only ever
 * grow.
 */
#ifndef KILN_BIND_CXX_WIRE_H
#define KILN_BIND_CXX_WIRE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct cxx_extent {
  void *data;
  int64_t count;
} cxx_extent;

enum { CXX_INTEGER, CXX_REAL, CXX_BOOLEAN };

typedef struct cxx_number {
  union {
    int64_t integer;
    double real;
  };
  int64_t kind;
} cxx_number;

/* Whichever side is the last to let go frees it. */
typedef struct cxx_loan {
  atomic_long holders;
  void *address;
  bool (*has_failed)(void);
} cxx_loan;

typedef struct cxx_description {
  int kind;
  int64_t size;
  const char *(*name)(void);
  void *(*operation)(int which);
  const struct cxx_description *const *items;
} cxx_description;

typedef struct cxx_definition {
  const char *name, *parameters;
  int role, note;
  const cxx_description *type;
  void *thunk, *callable, *release;
  const struct cxx_definition *previous;
} cxx_definition;

typedef struct cxx_registry {
  const cxx_definition *last;
  void (*give)(int argument, const void *wire);
} cxx_registry;

#endif
