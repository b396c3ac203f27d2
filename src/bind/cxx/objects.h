/* Instances of C++ classes in Lua. An object either owns its instance, which it destroys exactly once, or
 * refers into another object, which it keeps alive and ends with. Each keeps its class's code loaded. */
#ifndef KILN_BIND_CXX_OBJECTS_H
#define KILN_BIND_CXX_OBJECTS_H

#include "bind/call/frame.h"

extern const ctype_converter object_by_pointer, object_by_bytes, object_by_share, object_function,
    object_by_unique, object_tensor;

/* Pushes a field of the Lua description that one of m->owner's types was made from, and returns its type. */
int object_push_detail(marshal *m, const ctype *type, const char *field);

/* Counts a call, by 1 or -1, for the objects among its arguments: they cannot be closed under it. */
void object_count_use(lua_State *L, int count, int change);

/* As a call starts: the objects that it takes as std::unique_ptr are closed, and are no longer Lua's. */
void object_hand_over(lua_State *L, const ctype *function);

/* After a call whose first result is at `result`: a pointer there ends with the object that it may be into.
 */
void object_attach_result(marshal *m, int result);

/* And a new object, or a method's, keeps the arguments that it may have stored pointers to. */
void object_keep_arguments(marshal *m, const ctype *function, int result);

/* A method's object keeps the copies of its arguments, in place of those of that method's last call. */
void object_keep_copies(marshal *m, const ctype *function, const void *wire);

/* After a call: leaves to C++ alone whatever it was lent. */
void object_end_shares(marshal *m);

/* Adds the functions of kiln.core.cxx that are about objects, to the table on top of the stack. */
void object_add_functions(lua_State *L);

#endif
