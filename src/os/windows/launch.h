/* Starting a program, for processes, channels and the terminal's child alike. */
#ifndef KILN_OS_WINDOWS_LAUNCH_H
#define KILN_OS_WINDOWS_LAUNCH_H

#include "os/windows/system.h"

typedef enum launch_kind {
  LAUNCH_SHARING,  /* it has the caller's console, and hears its Ctrl-C */
  LAUNCH_APART,    /* it hears no Ctrl-C, and opens no window */
  LAUNCH_DETACHED, /* the same, and it outlives the caller */
} launch_kind;

typedef struct launch_request {
  const char *program;
  char *const *arguments;   /* from the program's name on */
  char *const *environment; /* settings to add to the caller's, or null */
  int streams[3];           /* all the handles that it gets; -1 stands for NUL */
  launch_kind kind;
} launch_request;

/* Gives the descriptors of the child, and of its job or -1. The job holds all that the child starts, and they
 * end when it is closed, as it is when this process ends. */
bool launch(const launch_request *request, int *child, int *job, error_info *error);

bool launch_has_ended(int child, double seconds);

/* Ends the child and its job, unless they have ended. Returns the status as os/process.h gives it. */
int launch_kill(int child, int job);

/* That status, of a child that has ended. A crash has the number of the signal that it would be elsewhere. */
int launch_status(int child);

/* Sets a job's JOB_OBJECT_LIMIT flags. */
bool launch_limit_job(int job, DWORD flags);

/* Closes a job and lets what is in it run on. */
void launch_release_job(int *job);

/* A pipe that holds much, so that a reader which polls keeps up. */
bool launch_open_pipe(int *reading, int *writing);

/* Reads what a pipe has, without waiting. Returns the count, which may be 0, or -1 at its end. */
ptrdiff_t launch_read_pipe(int pipe, void *bytes, size_t size);

#endif
