/* Which Lua values an object keeps alive. C++ does not say what it has stored a pointer to, so an object
 * keeps whatever it may point at: the arguments of its constructor and methods, or of the call that returned
 * it. */
#ifndef KILN_BIND_CXX_KEEPING_H
#define KILN_BIND_CXX_KEEPING_H

#include "bind/cxx/object.h"

/* Pushes the table of what the object at `index` keeps alive. */
void keeping_push_table(lua_State *L, int index);

/* Makes the object at `index` keep the value on top of the stack, which it pops. */
void keeping_add_value(lua_State *L, int index);

/* Makes `keeper`, whose table is on top of the stack, keep the root of the object at `index`. The root counts
 * its keepers, and the table shows that by having it as both key and value. */
void keeping_add_object(lua_State *L, int keeper, int index);

/* Notes an object that C++ gets a pointer to, inside a container or as a temporary. */
void keeping_note_unlisted(marshal *m, int index);

/* Makes the object on top of the stack end with the argument that it may refer into. */
void keeping_attach(marshal *m, object *self, const void *address);

/* A new object with pointers to classes, such as the results of a query, may point into the call's objects.
 * One of its own class passes on what it keeps. */
void keeping_add_sources(marshal *m, const object *self);

/* After a call whose first result is at `result`: a pointer there ends with the object that it may be into.
 */
void keeping_attach_result(marshal *m, int result);

/* After a call: a new object, or a method's, keeps the arguments that it may have stored pointers to. */
void keeping_add_arguments(marshal *m, const ctype *function, int result);

/* A method's object keeps the copies of its arguments, in place of those of that method's last call. */
void keeping_add_copies(marshal *m, const ctype *function, const void *wire);

#endif
