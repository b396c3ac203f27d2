/* Redirects the calls that one loaded library makes to a function outside it. */
#ifndef KILN_OBJECT_IMPORTS_H
#define KILN_OBJECT_IMPORTS_H

typedef enum imports_outcome { IMPORTS_ABSENT, IMPORTS_REPLACED, IMPORTS_FAILED } imports_outcome;

/* From now on, `library` calls `function` wherever it called `name`. Other libraries are not affected. */
imports_outcome imports_replace(void *library, const char *name, void *function);

#endif
