/* kiln.core.jobs. A job is the name of a private module and a request in bytes; the worker calls the module's
 * `run_job(request)`, and its reply or error waits here until it is collected. */
#include "bind/build/jobs.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <lualib.h>

#include "bind/call/poll.h"
#include "bind/core/lifecycle.h"
#include "bind/core/scratch.h"
#include "os/clock.h"
#include "os/fork.h"
#include "os/library.h"
#include "os/process.h"
#include "os/thread.h"

enum {
  MAX_WORKERS = 4,
  MAX_ORPHANS = 16, /* jobs that nobody waits for, kept because they will fill the cache */
  MAX_HANDED_OVER = 64,
  /* A job waits this long, so that a load returns undisturbed and kiln.optimize can still claim the job. */
  START_DELAY_NANOSECONDS = 20000000,
};

typedef enum job_phase { JOB_QUEUED, JOB_RUNNING, JOB_DONE } job_phase;

typedef struct job {
  struct job *next;
  lua_Integer id;
  job_phase phase;
  bool is_lasting, interrupts_call, is_orphan, is_cancelled, succeeded;
  int64_t start_after;
  bind_state *worker_state; /* while it runs */
  char module[64];
  buffer request, reply;
} job;

typedef struct job_queue {
  bind_state *state;
  mutex lock;
  condition_variable wake[2]; /* for the workers, and for call_worker */
  thread_handle workers[MAX_WORKERS];
  /* It alone runs the jobs that interrupt a call, which must not queue behind builds or share their priority.
   */
  thread_handle call_worker;
  int worker_count, idle_count, orphan_count;
  bool is_open, outlives_process, has_call_worker;
  lua_Integer last_id;
  job *first;
  fork_watcher watcher;
} job_queue;

static const char queue_key;
static job_queue *command_queue; /* the one that an exit must hand over */

static void remove_job(job_queue *queue, job *unwanted) {
  job **link = &queue->first;
  while (*link != unwanted) link = &(*link)->next;
  *link = unwanted->next;
  queue->orphan_count -= unwanted->is_orphan;
  buffer_free(&unwanted->request);
  buffer_free(&unwanted->reply);
  free(unwanted);
}

static void set_worker_state(job_queue *queue, job *j, bind_state *state) {
  mutex_lock(&queue->lock);
  j->worker_state = state;
  if (state) state->cancelled = j->is_cancelled || !queue->is_open;
  mutex_unlock(&queue->lock);
}

static int run_protected(lua_State *L) {
  job *j = lua_touserdata(L, 2);
  luaL_openlibs(L);
  set_worker_state(lua_touserdata(L, 1), j, bind_new_state(L));
  bind_push_field(L, j->module, "run_job");
  lua_pushlstring(L, j->request.data, j->request.size);
  lua_call(L, 1, 1);
  luaL_tolstring(L, -1, NULL);
  return 1;
}

static void run_job(job_queue *queue, job *j) {
  lua_State *L = luaL_newstate();
  if (!L) return;
  lua_pushcfunction(L, run_protected);
  lua_pushlightuserdata(L, queue);
  lua_pushlightuserdata(L, j);
  bool ok = lua_pcall(L, 2, 1, 0) == LUA_OK;
  j->succeeded = lua_type(L, -1) == LUA_TSTRING &&
                 buffer_append(&j->reply, lua_tostring(L, -1), lua_rawlen(L, -1)) && ok;
  set_worker_state(queue, j, NULL);
  lua_close(L);
}

/* The oldest job of one kind that someone waits for, else the newest orphan. The list is newest first. */
static job *choose_job(const job_queue *queue, bool interrupts_call) {
  job *chosen = NULL;
  for (job *j = queue->first; j; j = j->next) {
    if (j->phase == JOB_QUEUED && j->interrupts_call == interrupts_call && (!j->is_orphan || !chosen))
      chosen = j;
  }
  return chosen;
}

static job *await_job(job_queue *queue, bool interrupts_call) {
  job *j = NULL;
  queue->idle_count += !interrupts_call;
  while (queue->is_open &&
         (!(j = choose_job(queue, interrupts_call)) || j->start_after > clock_nanoseconds())) {
    if (j)
      condition_wait_until(&queue->wake[interrupts_call], &queue->lock, j->start_after);
    else
      condition_wait(&queue->wake[interrupts_call], &queue->lock);
  }
  queue->idle_count -= !interrupts_call;
  return queue->is_open ? j : NULL;
}

static void *run_jobs(job_queue *queue, bool interrupts_call) {
  mutex_lock(&queue->lock);
  for (job *j; (j = await_job(queue, interrupts_call));) {
    j->phase = JOB_RUNNING;
    mutex_unlock(&queue->lock);
    run_job(queue, j);
    mutex_lock(&queue->lock);
    if (!queue->is_open && !j->succeeded) break; /* it stays unfinished, to be handed over */
    j->phase = JOB_DONE;
    if (j->is_orphan || j->is_cancelled) {
      remove_job(queue, j);
    } else {
      queue->state->builds_finished = true;
      if (j->interrupts_call) call_poll_is_due = true;
    }
  }
  mutex_unlock(&queue->lock);
  return NULL;
}

static void *work(void *queue) {
  return run_jobs(queue, false);
}

static void *work_for_calls(void *queue) {
  return run_jobs(queue, true);
}

static bool is_unfinished(const job *j) {
  return j->is_lasting && j->phase != JOB_DONE && !j->is_cancelled;
}

static bool save_job(const job *j, const char *folder, int number) {
  char path[FILE_PATH_SIZE + 100];
  file_writer writer;
  error_info error;
  snprintf(path, sizeof path, "%s/%02d-%s", folder, number, j->module);
  bool ok = file_begin(&writer, path, 0600, &error) &&
            file_append(&writer, j->request.data, j->request.size, &error) && file_commit(&writer, &error);
  file_abandon(&writer);
  return ok;
}

static void hand_over(const job_queue *queue) {
  char prefix[FILE_PATH_SIZE], folder[FILE_PATH_SIZE] = "", program[FILE_PATH_SIZE],
                               setting[FILE_PATH_SIZE + 32];
  error_info error;
  file_temporary_folder(prefix);
  snprintf(prefix + strlen(prefix), sizeof prefix - strlen(prefix), "/kiln-build-");
  int saved = 0;
  for (const job *j = queue->first; j && saved < MAX_HANDED_OVER; j = j->next) {
    if (!is_unfinished(j)) continue;
    if (!*folder && !file_make_private_folder(prefix, folder, &error)) return;
    saved += save_job(j, folder, saved);
  }
  snprintf(setting, sizeof setting, JOBS_VARIABLE "=%s", folder);
  process child;
  if (saved && library_own_path(program) &&
      process_start(&child, (char *[]){program, NULL}, (char *[]){setting, NULL}, true, &error))
    process_release(&child, false);
  else if (*folder)
    file_remove(folder, &error);
}

static void close_queue(job_queue *queue) {
  if (queue == command_queue) command_queue = NULL;
  if (!queue->is_open) return;
  mutex_lock(&queue->lock);
  queue->is_open = false;
  for (job *j = queue->first; j; j = j->next) {
    if (j->worker_state) j->worker_state->cancelled = true;
  }
  condition_wake_all(&queue->wake[false]);
  condition_wake_all(&queue->wake[true]);
  mutex_unlock(&queue->lock);
  for (int i = 0; i < queue->worker_count; i++) thread_join(queue->workers[i]);
  if (queue->has_call_worker) thread_join(queue->call_worker);
  fork_unwatch(&queue->watcher);
  if (queue->outlives_process) hand_over(queue);
  while (queue->first) remove_job(queue, queue->first);
}

static int queue_gc(lua_State *L) {
  close_queue(lua_touserdata(L, 1));
  return 0;
}

/* A forked child has the jobs but not the workers. Those that it waits for start again, at its next call, and
 * will mostly find the parent's results in the cache. Handing them over at exit is left to the parent. */
static void restart_in_child(void *user) {
  job_queue *queue = user;
  queue->lock = (mutex){0};
  queue->wake[false] = queue->wake[true] = (condition_variable){0};
  queue->has_call_worker = false;
  queue->worker_count = queue->idle_count = 0;
  for (job *j = queue->first, *next; j; j = next) {
    next = j->next;
    if (j->phase == JOB_RUNNING) {
      j->phase = JOB_QUEUED;
      j->worker_state = NULL;
      j->reply = (buffer){0}; /* it may have been half made */
    }
    j->is_lasting = false;
    if (j->is_orphan || j->is_cancelled || j->interrupts_call) remove_job(queue, j);
  }
  queue->orphan_count = 0;
  if (queue->first) queue->state->builds_finished = true;
}

static job_queue *queue_of(lua_State *L) {
  static const luaL_Reg methods[] = {{"__gc", queue_gc}, {NULL, NULL}};
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &queue_key) == LUA_TNIL) {
    job_queue *queue = bind_new_object(L, sizeof *queue, 0, "kiln.jobs", methods);
    *queue = (job_queue){.state = bind_state_of(L), .is_open = true};
    fork_watch(&queue->watcher, restart_in_child, queue);
    lua_copy(L, -1, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &queue_key);
  }
  job_queue *queue = lua_touserdata(L, -1);
  lua_pop(L, 1);
  return queue;
}

static void close_command_queue(void) {
  if (command_queue) close_queue(command_queue);
}

void jobs_outlive_process(lua_State *L) {
  command_queue = queue_of(L);
  command_queue->outlives_process = true;
  atexit(close_command_queue);
}

static void add_worker(job_queue *queue) {
  queue->worker_count += thread_start(&queue->workers[queue->worker_count], work, queue);
}

/* submit(module, request, is_lasting, delay?, interrupts_call?) -> id; or nil and the reason */
static int jobs_submit(lua_State *L) {
  job_queue *queue = queue_of(L);
  size_t size;
  const char *module = luaL_checkstring(L, 1), *request = luaL_checklstring(L, 2, &size);
  int64_t delay = luaL_optinteger(L, 4, START_DELAY_NANOSECONDS);
  if (!queue->is_open) return bind_push_failure(L, "the host is closing");
  job *j = calloc(1, sizeof *j);
  if (!j || !buffer_append(&j->request, request, size)) {
    free(j);
    return bind_push_failure(L, "not enough memory");
  }
  snprintf(j->module, sizeof j->module, "%s", module);
  j->is_lasting = lua_toboolean(L, 3);
  j->interrupts_call = lua_toboolean(L, 5);
  j->start_after = clock_nanoseconds() + delay;
  mutex_lock(&queue->lock);
  lua_Integer id = j->id = ++queue->last_id;
  j->next = queue->first;
  queue->first = j;
  int limit = queue->state->threads / 2 < MAX_WORKERS ? queue->state->threads / 2 : MAX_WORKERS;
  bool needs_worker = !queue->worker_count || (!queue->idle_count && queue->worker_count < limit);
  bool interrupts_call = j->interrupts_call;
  condition_wake_one(&queue->wake[interrupts_call]);
  mutex_unlock(&queue->lock); /* first, so that a new worker does not wait for it and wake again */
  if (interrupts_call && !queue->has_call_worker)
    queue->has_call_worker = thread_start(&queue->call_worker, work_for_calls, queue);
  else if (!interrupts_call && needs_worker)
    add_worker(queue);
  if (interrupts_call ? !queue->has_call_worker : !queue->worker_count) {
    mutex_lock(&queue->lock);
    remove_job(queue, j);
    mutex_unlock(&queue->lock);
    return bind_push_failure(L, "cannot start a thread");
  }
  lua_pushinteger(L, id);
  return 1;
}

/* Returns with the queue locked. */
static job *lock_job(lua_State *L, job_queue *queue) {
  lua_Integer id = luaL_checkinteger(L, 1);
  mutex_lock(&queue->lock);
  job *j = queue->first;
  while (j && j->id != id) j = j->next;
  return j;
}

/* cancel(id, only_if_queued?) -> whether its reply will now never come */
static int jobs_cancel(lua_State *L) {
  job_queue *queue = queue_of(L);
  bool only_if_queued = lua_toboolean(L, 2);
  job *j = lock_job(L, queue);
  bool is_cancelled = !j || j->phase == JOB_QUEUED || !only_if_queued;
  if (j && is_cancelled && j->phase != JOB_RUNNING) {
    remove_job(queue, j);
  } else if (j && is_cancelled) {
    j->is_cancelled = true;
    if (j->worker_state) j->worker_state->cancelled = true;
  }
  mutex_unlock(&queue->lock);
  lua_pushboolean(L, is_cancelled);
  return 1;
}

static void drop_oldest_orphan(job_queue *queue) {
  job *oldest = NULL;
  for (job *j = queue->first; j; j = j->next) {
    if (j->is_orphan && j->phase == JOB_QUEUED) oldest = j;
  }
  if (oldest) remove_job(queue, oldest);
}

/* abandon(id): its reply is not wanted, but it may still run */
static int jobs_abandon(lua_State *L) {
  job_queue *queue = queue_of(L);
  job *j = lock_job(L, queue);
  if (j && (j->phase == JOB_DONE || (j->phase == JOB_QUEUED && !j->is_lasting))) {
    remove_job(queue, j);
  } else if (j && !j->is_orphan) {
    j->is_orphan = true;
    if (++queue->orphan_count > MAX_ORPHANS) drop_oldest_orphan(queue);
  }
  mutex_unlock(&queue->lock);
  return 0;
}

/* take(id?) -> the id of that job or any, whether it succeeded, and its reply or error; nothing unless it has
 * finished */
static int jobs_take(lua_State *L) {
  job_queue *queue = queue_of(L);
  lua_Integer id = luaL_optinteger(L, 1, 0);
  buffer *reply = bind_push_scratch(L);
  if (queue->is_open && !queue->worker_count && queue->first) add_worker(queue); /* after a fork */
  mutex_lock(&queue->lock);
  job *j = queue->first;
  while (j && (j->phase != JOB_DONE || (id && j->id != id))) j = j->next;
  if (!id) queue->state->builds_finished = j != NULL;
  lua_pushinteger(L, j ? j->id : 0);
  lua_pushboolean(L, j && j->succeeded);
  if (j) {
    *reply = j->reply;
    j->reply = (buffer){0};
    remove_job(queue, j);
  }
  mutex_unlock(&queue->lock);
  lua_pushstring(L, "not enough memory");
  if (reply->data) lua_pushlstring(L, reply->data, reply->size), lua_replace(L, -2);
  return lua_tointeger(L, -3) ? 3 : 0;
}

int bind_open_jobs(lua_State *L) {
  static const luaL_Reg functions[] = {{"submit", jobs_submit},
                                       {"cancel", jobs_cancel},
                                       {"abandon", jobs_abandon},
                                       {"take", jobs_take},
                                       {NULL, NULL}};
  luaL_newlib(L, functions);
  return 1;
}
