/* What the host can say of page-locked memory to the simulator's kiln_sim_check_host. */
#ifndef KILN_BASE_HOST_ACCESS_H
#define KILN_BASE_HOST_ACCESS_H

enum {
  KILN_SIM_HOST_READS,         /* it is about to read every byte */
  KILN_SIM_HOST_WRITES,        /* or to write every one */
  KILN_SIM_HOST_MAY_HAVE_USED, /* code that had the address has just returned */
};

#endif
