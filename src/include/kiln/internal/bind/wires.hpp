/* The plain data by which Kiln and loaded C++ speak. src/bind/cxx/wire.h has the same structs, as the other
 * side sees them. */
#ifndef KILN_INTERNAL_BIND_WIRES_HPP
#define KILN_INTERNAL_BIND_WIRES_HPP

#pragma GCC system_header

struct kiln_reference;

namespace kiln {

class Tensor;

namespace binding {

union slot {
  long long i;
  float f;
  double d;
  void *p;
};

/* The wire of whatever has a length or parts. */
struct extent {
  void *data;
  long long count;
};

/* Any Lua number or boolean, as it was given. */
struct any_number {
  union {
    long long integer;
    double real;
  };
  enum : long long { INTEGER, REAL, BOOLEAN } kind;
};

enum { RELAXED = 0 }; /* the order of atomic operations */

/* Keeps a Lua value alive for as long as C++ holds it. */
struct loan {
  long holders;
  void *address;
  bool (*has_failed)();
};

/* In the order of KINDS in lua/kiln/cxx/signatures.lua. */
enum class kind {
  unsupported,
  nothing,
  boolean,
  signed_integer,
  unsigned_integer,
  floating,
  pointer,
  const_pointer,
  reference,
  const_reference,
  array,
  named,
  bytes,
  object,
  unique,
  shared,
  signature,
  string,
  list,
  view,
  optional,
  tuple,
  map,
  function,
  in_out,
  any_number,
  tensor
};

struct description {
  kind what;
  long long size;
  const char *(*name)();
  void *(*operation)(int which);
  const description *const *items; /* ended by null */
};

enum class role { function, field, type, base, variable };

struct definition {
  const char *name, *parameters; /* their names, with commas between, or null */
  role what;
  int note; /* which of the notes that Kiln made from the debugging data is about it, or 0 */
  const description *type;
  void (*thunk)(slot *, void *);
  void *callable;
  void (*release)(void *); /* null if `callable` is the address of a function or a variable */
};

/* src/cxx/runtime.cpp defines these. */
extern "C" {
void kiln_cxx_define(const definition *);
void kiln_cxx_give(int argument, const void *wire);
void *kiln_cxx_allocate(void **arena, unsigned long long size, unsigned long long alignment);
void kiln_cxx_release(void *arena);
void kiln_cxx_end_loan(loan *);
void kiln_cxx_throw(const char *message);
void kiln_cxx_call_back(void *slots);
}

} // namespace binding
} // namespace kiln

#endif
