/* What this processor is, and which optional instructions the process may use. */
#ifndef KILN_ARCH_CPU_H
#define KILN_ARCH_CPU_H

#include <stdbool.h>
#include <stddef.h>

typedef struct cpu_family {
  const char *name;
  unsigned elf_machine;
  unsigned elf_resolver_relocation; /* the kind that makes the dynamic linker call the library's own code */
} cpu_family;

extern const cpu_family cpu_own_family;

/* Text that differs between any two processors for which -march=native could differ. */
void cpu_identity(char *text, size_t size);

typedef enum cpu_support { CPU_FEATURE_UNKNOWN, CPU_FEATURE_ABSENT, CPU_FEATURE_USABLE } cpu_support;

/* A feature is named as in a compiler's macro, without the underscores. Exports store these names. */
cpu_support cpu_feature(const char *name);

#endif
