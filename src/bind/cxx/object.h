/* An instance of a C++ class in Lua. An object either owns its instance, which it destroys exactly once, or
 * refers into another object, which it keeps alive and ends with. Each keeps its class's code loaded. */
#ifndef KILN_BIND_CXX_OBJECT_H
#define KILN_BIND_CXX_OBJECT_H

#include "bind/call/cvalue.h"
#include "bind/call/frame.h"

typedef struct object {
  const char *mark; /* tells it from other userdata, whatever its class */
  void *address;
  const ctype *type;   /* a record of the fields that C could have, whose identity is the class's */
  struct object *root; /* what it refers into, or itself */
  void *holder;        /* what `destroy` is still to be given */
  call_thunk *destroy;
  cvalue *view;
  int uses, loans; /* of a root: the calls in progress, and the shares that C++ may still hold */
  int keepers;     /* and the objects that may hold a pointer to it */
  bool is_const, is_closed, has_waited, is_disowned;
} object;

enum { OBJECT_TYPES = 1, OBJECT_ROOT, OBJECT_VIEW, OBJECT_KEPT, OBJECT_USER_VALUES = OBJECT_KEPT };

/* Its address is every object's mark, and the key of the bases in a class's metatable. */
extern const char object_class_key;

static inline object *object_test(lua_State *L, int index) {
  if (lua_type(L, index) != LUA_TUSERDATA || lua_rawlen(L, index) != sizeof(object)) return NULL;
  object *self = lua_touserdata(L, index);
  return self->mark == &object_class_key ? self : NULL;
}

static inline bool object_is_closed(const object *self) {
  return self->is_closed || self->root->is_closed;
}

/* Pushes a field of the Lua description that one of m->owner's types was made from, and returns its type. */
int object_push_detail(marshal *m, const ctype *type, const char *field);
void *object_detail_address(marshal *m, const ctype *type, const char *field);
bool object_has_detail(marshal *m, const ctype *type, const char *field);

/* Runs one of the small functions that bind.hpp makes for a class, and returns its result. */
void *object_run(lua_State *L, const char *name, call_thunk *operation, void *instance);

/* Pushes an object with no instance yet. */
object *object_push(marshal *m, const ctype *class);

void object_push_root(lua_State *L, int index);

/* Pushes the object at `index` as a C value, which ends when it does. */
cvalue *object_push_view(lua_State *L, int index);

void object_mark_closed(object *self);

#endif
