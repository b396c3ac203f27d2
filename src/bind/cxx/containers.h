/* Strings, sequences, maps and the like, between Lua and their wires. Their items go through the checks of
 * C's arguments, so a list of numbers takes a tensor as a pointer does. */
#ifndef KILN_BIND_CXX_CONTAINERS_H
#define KILN_BIND_CXX_CONTAINERS_H

#include "bind/call/marshal.h"

extern const ctype_converter container_string, container_list, container_view, container_optional,
    container_tuple, container_map, container_number, container_in_out;

/* Pushes a tuple's items one by one, and any other value as it is. */
void container_push_all(marshal *m, const ctype *type, const void *wire);

/* Hands back what a function has left in a reference: into the table that it was made from, into nothing if
 * it was the caller's own memory, or else as one more result. */
void container_give_back(marshal *m, int argument, const ctype *type, const void *wire);

#endif
