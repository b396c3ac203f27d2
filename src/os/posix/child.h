/* Starting a program and collecting its status, for processes and channels alike. */
#ifndef KILN_OS_POSIX_CHILD_H
#define KILN_OS_POSIX_CHILD_H

#include <stdbool.h>
#include <sys/types.h>

typedef enum child_kind { CHILD_LEADS_GROUP, CHILD_LEADS_SESSION } child_kind;

/* The child has every signal at its default, and no descriptor but its three standard streams, in which -1
 * stands for /dev/null. Returns 0 or an errno value. */
int child_start(pid_t *id, char *const *arguments, char *const *environment, const int streams[3],
                child_kind kind);

/* Calls waitpid with the flags. If the child has ended, it gives the status as os/process.h has it. */
bool child_reap(pid_t id, int flags, int *status);

#endif
