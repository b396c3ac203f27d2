/* Linked into every module that has C++. It catches exceptions, and holds the definitions that
 * kiln/internal/bind.hpp makes until Kiln reads them. Kiln gives CATCHER, STARTER and REGISTRY names of
 * its own.
 */
#include <exception>
#include <stdlib.h>
#include <string.h>

extern "C" int kiln_fail(const char *, ...);
extern "C" void kiln_callback_run(void *);

namespace {

/* As src/bind/cxx/wire.h has them. */
struct definition {
  char *name, *parameters;
  int role, note;
  void *type, *thunk, *callable;
  void (*release)(void *);
  definition *previous;
};

struct registry {
  definition *last;
  void (*give)(int argument, const void *wire);
} definitions;

void *checked(void *memory) {
  if (!memory) throw "not enough memory";
  return memory;
}

__attribute__((destructor)) void forget_definitions() {
  while (definition *last = definitions.last) {
    definitions.last = last->previous;
    if (last->release) last->release(last->callable);
    free(last->name), free(last->parameters), free(last);
  }
}

} // namespace

extern "C" {

void CATCHER(void (*thunk)(void *, void *), void *slots, void *function) {
  try {
    thunk(slots, function);
  } catch (const std::exception &error) {
    kiln_fail("C++ exception: %s", error.what());
  } catch (const char *text) {
    kiln_fail("C++ exception: %s", text);
  } catch (...) {
    kiln_fail("C++ exception of an unknown type");
  }
}

/* A thunk for one of the library's constructors, which take the arguments of main. */
void STARTER(void *, void *constructor) {
  static char *none[1];
  reinterpret_cast<void (*)(int, char **, char **)>(constructor)(0, none, none);
}

void *REGISTRY() {
  return &definitions;
}

#pragma GCC visibility push(hidden)

void kiln_cxx_define(const void *given) {
  definition *added = static_cast<definition *>(checked(malloc(sizeof *added)));
  memcpy(added, given, __builtin_offsetof(definition, previous));
  added->name = static_cast<char *>(checked(strdup(added->name)));
  added->parameters = added->parameters ? strdup(added->parameters) : NULL;
  added->previous = definitions.last;
  definitions.last = added;
}

void kiln_cxx_give(int argument, const void *wire) {
  definitions.give(argument, wire);
}

void kiln_cxx_call_back(void *slots) {
  kiln_callback_run(slots);
}

/* An arena is a list of blocks, each of which starts with the address of the one before. */
void *kiln_cxx_allocate(void **arena, unsigned long long size, unsigned long long alignment) {
  void **block = static_cast<void **>(checked(malloc(sizeof *block + alignment + size)));
  *block = *arena;
  *arena = block;
  char *start = reinterpret_cast<char *>(block + 1);
  return start + -reinterpret_cast<size_t>(start) % alignment;
}

void kiln_cxx_release(void *block) {
  while (block) {
    void *before = *static_cast<void **>(block);
    free(block);
    block = before;
  }
}

void kiln_cxx_end_loan(long *holders) {
  if (__atomic_sub_fetch(holders, 1, __ATOMIC_ACQ_REL) == 0) free(holders);
}

void kiln_cxx_throw(const char *message) {
  throw message;
}

#pragma GCC visibility pop
}
