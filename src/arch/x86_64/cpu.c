#include "arch/cpu.h"

#include <stdio.h>
#include <sys/platform/x86.h>

/* glibc has already run cpuid, which costs a trip to the hypervisor each time. Its `active` bits also leave
 * out what the kernel has not enabled. */
void cpu_identity(char *text, size_t size) {
  const struct cpuid_feature *basic = __x86_get_cpuid_feature_leaf(CPUID_INDEX_1);
  size_t length = (size_t)snprintf(text, size, "x86-64 %x", basic->cpuid_array[cpuid_register_index_eax]);
  for (unsigned leaf = CPUID_INDEX_1; leaf <= CPUID_INDEX_7_ECX_1 && length < size; leaf++) {
    const unsigned *active = __x86_get_cpuid_feature_leaf(leaf)->active_array;
    length += (size_t)snprintf(text + length, size - length, " %x.%x.%x.%x", active[0], active[1], active[2],
                               active[3]);
  }
}
