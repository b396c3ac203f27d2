#include "os/folder_events.h"

#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

enum {
  COMPLETE = IN_CLOSE_WRITE | IN_MOVED_TO,
  PARTIAL = IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVED_FROM | IN_DELETE_SELF | IN_MOVE_SELF,
};

static void close_descriptor(folder_events *events) {
  if (events->is_open) close(events->descriptor);
  events->is_open = false;
  events->size = events->position = 0;
}

/* A forked child shares the descriptor, so it would take the parent's events and end its watches. */
static void leave_to_parent(void *user) {
  folder_events *events = user;
  close_descriptor(events);
  events->was_forked = true;
}

int folder_events_add(folder_events *events, const char *folder, bool only_itself) {
  uint32_t wanted = IN_ONLYDIR | (only_itself ? IN_MOVE_SELF | IN_MASK_ADD : COMPLETE | PARTIAL);
  fork_watch(&events->watcher, leave_to_parent, events);
  if (!events->is_open) events->descriptor = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  events->is_open = events->descriptor >= 0;
  return events->is_open ? inotify_add_watch(events->descriptor, folder, wanted) : -1;
}

void folder_events_remove(folder_events *events, int folder) {
  if (events->is_open) inotify_rm_watch(events->descriptor, folder);
}

bool folder_events_next(folder_events *events, folder_event *event) {
  if (events->was_forked) {
    events->was_forked = false;
    *event = (folder_event){.folder = FOLDER_EVENTS_FORKED};
    return true;
  }
  if (events->position >= events->size) {
    ssize_t size = events->is_open ? read(events->descriptor, events->bytes, sizeof events->bytes) : 0;
    if (size <= 0) return false;
    events->size = (size_t)size, events->position = 0;
  }
  struct inotify_event header;
  memcpy(&header, events->bytes + events->position, sizeof header);
  *event = (folder_event){.folder = header.mask & IN_Q_OVERFLOW ? FOLDER_EVENTS_LOST : header.wd,
                          .name = header.len ? events->bytes + events->position + sizeof header : NULL,
                          .is_complete = header.mask & COMPLETE,
                          .is_folder = header.mask & IN_ISDIR};
  events->position += sizeof header + header.len;
  return true;
}

void folder_events_close(folder_events *events) {
  fork_unwatch(&events->watcher);
  close_descriptor(events);
}
