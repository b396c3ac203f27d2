// The queue of warnings, and the set of those already given. Both are bounded: past the limit, one last
// warning says that there are more.
#include "sim/warnings.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "os/lock.h"

enum { MAX_WARNINGS = 1000 };

static mutex lock;
static uint64_t identities[MAX_WARNINGS];
static char *queue[MAX_WARNINGS + 1];
static unsigned identity_count;
static atomic_uint added, taken;

bool warning_is_new(const char *identity) {
  uint64_t hash = hash_number(identity, strlen(identity));
  mutex_lock(&lock);
  unsigned at = 0;
  while (at < identity_count && identities[at] != hash) at++;
  bool is_new = at == identity_count;
  if (is_new && at < MAX_WARNINGS) identities[identity_count++] = hash;
  mutex_unlock(&lock);
  return is_new;
}

void warning_add(const char *text) {
  mutex_lock(&lock);
  if (added == MAX_WARNINGS) text = "there are more findings, which are not logged";
  if (added <= MAX_WARNINGS && (queue[added] = strdup(text))) added++;
  mutex_unlock(&lock);
}

const char *warning_take(void) {
  static _Thread_local char text[REPORT_SIZE];
  if (taken == added) return NULL;
  mutex_lock(&lock);
  char *oldest = taken < added ? queue[taken++] : NULL;
  mutex_unlock(&lock);
  if (!oldest) return NULL;
  snprintf(text, sizeof text, "%s", oldest);
  free(oldest);
  return text;
}

void warnings_stop(void) {
  while (warning_take()) continue;
  identity_count = 0;
  added = 0;
  taken = 0;
}
