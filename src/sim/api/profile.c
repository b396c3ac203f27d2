// The private calls behind kiln.cuda.profile.
#include "sim/machine/profile.h"

#include "sim/api/driver.h"

int kiln_sim_start_profile(void) {
  return profile_start();
}

void *kiln_sim_stop_profile(size_t *size) {
  return profile_stop(size);
}
