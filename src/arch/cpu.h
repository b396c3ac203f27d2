/* What this processor is and how many of them the process may use. */
#ifndef KILN_ARCH_CPU_H
#define KILN_ARCH_CPU_H

#include <stddef.h>

/* Text that differs between any two processors for which -march=native could differ. */
void cpu_identity(char *text, size_t size);

#endif
