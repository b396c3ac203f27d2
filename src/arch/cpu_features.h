/* Which optional instructions this process may use. */
#ifndef KILN_ARCH_CPU_FEATURES_H
#define KILN_ARCH_CPU_FEATURES_H

#include <stdbool.h>
#include <stddef.h>

/* Gives the name of feature number `index`, as in a compiler's macro without its underscores, or null past
 * the last. */
const char *cpu_feature(size_t index, bool *is_usable);

#endif
