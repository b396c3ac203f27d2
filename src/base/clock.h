/* Time. */
#ifndef KILN_BASE_CLOCK_H
#define KILN_BASE_CLOCK_H

#include <stdint.h>

/* A monotonic clock with an arbitrary start. */
int64_t clock_nanoseconds(void);
double clock_seconds(void);

/* Returns early when a signal arrives. */
void clock_sleep(double seconds);

#endif
