/* Small private mappings, for code and signal stacks. */
#ifndef KILN_OS_MAPPING_H
#define KILN_OS_MAPPING_H

#include <stdbool.h>
#include <stddef.h>

enum { PAGE_BYTES = 4096 };

/* Zeroed and writable, or null. */
void *mapping_allocate(size_t size);
void mapping_free(void *memory, size_t size);

/* Faults in the writable pages that a range touches, in one call: cheaper than one fault each. Only a hint.
 */
void mapping_populate(void *memory, size_t size);

/* Takes addresses and no memory, until mapping_protect gives access to some. Null on failure. */
void *mapping_reserve(size_t size);

/* Writable and executable pages are readable too. */
typedef enum mapping_access { MAPPING_READ, MAPPING_WRITE, MAPPING_EXECUTE } mapping_access;

/* Sets the access to the pages that a range touches. */
bool mapping_protect(void *memory, size_t size, mapping_access access);

/* Gives the pages' memory back but keeps their addresses, which fault from then on. */
void mapping_retire(void *memory, size_t size);

/* Whether the byte at any address can be read, or written. They change nothing and never fault; where the
 * system will not say, the answer is yes. */
bool mapping_can_read(const void *address);
bool mapping_can_write(void *address);

#endif
