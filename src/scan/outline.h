/* The types and variables that a scanned C unit defines, read from its tokens alone. Two compilers see two
 * preprocessed texts of one source; their outlines tell whether those texts describe the same data. */
#ifndef KILN_SCAN_OUTLINE_H
#define KILN_SCAN_OUTLINE_H

#include "scan/scan.h"

/* Places in the text are tokens' numbers; 0 is none. */
typedef struct outline_entry {
  uint32_t function; /* the name of the function that it is inside */
  uint32_t name;     /* what it declares first; for a type with no name, the first token in its braces */
  uint32_t digest;   /* of the tokens that can change a layout */
  bool is_variable;
  bool is_cast_to; /* the code casts a pointer to this type, or to one that is made of it */
} outline_entry;

typedef struct outline_variable {
  uint32_t function, name;
  uint32_t keyword; /* its `static` */
  uint32_t end;     /* the token after its declarator, where an assembler name may go; 0 if it has one */
  uint32_t body;    /* the opening brace of its function */
  uint32_t last;    /* in a function, the semicolon that ends its declaration */
  bool is_const;
  bool has_literal; /* its initialiser holds a compound literal */
} outline_variable;

/* Appends an outline_entry for each definition that the unit's code uses. With `binds_statics`, that code
 * includes the static and inline functions that nothing in it calls. Fails when memory runs out. */
bool outline_definitions(const scanned_unit *unit, bool binds_statics, buffer *entries);

/* Appends an outline_variable for each static variable, in order. Fails when memory runs out. */
bool outline_statics(const scanned_unit *unit, buffer *variables);

#endif
