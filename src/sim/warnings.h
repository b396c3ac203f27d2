// Findings that stop nothing. The library never prints, so they wait here until its user takes them.
#ifndef KILN_SIM_WARNINGS_H
#define KILN_SIM_WARNINGS_H

#include "sim/support.h"

// True the first time that the process sees this text, which should name a finding's kind and places.
bool warning_is_new(const char *identity);

void warning_add(const char *text);

// The oldest one not yet taken, or NULL. It lasts until the calling thread takes another.
const char *warning_take(void);

void warnings_stop(void);

#endif
