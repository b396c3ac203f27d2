/* The standard streams, and a child that shares them. These are for the command: the library leaves a host's
 * streams alone. */
#ifndef KILN_OS_TERMINAL_H
#define KILN_OS_TERMINAL_H

#include <stdbool.h>

#include "base/error.h"

/* A closed stream's number would go to the next file opened, and output meant for it into that file. */
void terminal_fill_closed_streams(void);

bool terminal_is_stream(int descriptor);

/* Whether standard input has bytes that have not been read. */
bool terminal_has_input(void);

/* Waits for standard input, and returns false as soon as `is_interrupted`, which SIGINT may make true. */
bool terminal_await_input(bool (*is_interrupted)(void));

/* Waits for a byte of standard input in the same way. Returns 1, 0 at its end, or -1. */
int terminal_read_byte(char *byte, bool (*is_interrupted)(void));

/* Unlike a `process`, this child has the caller's streams, signal settings and process group. */
bool terminal_start_child(int *child, const char *program, char *const *arguments, error_info *error);

/* Never waits. The status is the exit status, or 128 plus the signal. */
bool terminal_child_has_ended(int child, int *status);

void terminal_kill_child(int child);

/* In such a child: has it sent SIGTERM when its parent ends. */
void terminal_end_with_parent(void);

#endif
