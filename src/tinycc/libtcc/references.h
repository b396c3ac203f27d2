/* The words in a program from TinyCC that refer to its variables. libtcc has no call for this, so it is read
 * from the compiler's own tables, and is built as a part of that library. */
#ifndef KILN_TINYCC_LIBTCC_REFERENCES_H
#define KILN_TINYCC_LIBTCC_REFERENCES_H

#include <stdint.h>

struct TCCState;

typedef struct tcc_reference {
  uint64_t word, variable; /* addresses */
  uint64_t is_distance;    /* the word holds the distance to the variable, rather than its address */
} tcc_reference;

/* Visits each word once, after tcc_relocate. */
void tcc_list_references(struct TCCState *state, void *user,
                         void (*visit)(void *user, const tcc_reference *reference));

#endif
