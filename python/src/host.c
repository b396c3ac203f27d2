/* The process's host, and taking turns at it.
 *
 * A thread takes and gives back the host while it has the GIL, so with no other thread waiting each is a
 * store. One that must wait does so without the GIL, and is handed the host through a semaphore. */
#include "core.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>

enum { MAX_DEVICES = 64 };

static kiln_host *host;
static atomic_bool is_taken;
static volatile pthread_t owner; /* 0 while the host is free, or is being handed over */
static int waiting;              /* threads for which no turn has been posted */
static sem_t turns;

/* These belong to whoever has the host. */
static int current_device;
static void *streams[MAX_DEVICES];

static void log_to_stderr(void *user, const char *message) {
  (void)user;
  fprintf(stderr, "kiln: %s\n", message);
}

/* Python has finished. A daemon thread may never leave its call, and then the host is left as it is. */
static void close_host(void) {
  if (is_taken) return;
  is_taken = true;
  kiln_close(host);
}

static bool open_host(void) {
  host = kiln_open(&(kiln_options){.size = sizeof(kiln_options), .log = log_to_stderr, .capture_faults = 1});
  if (!host) return PyErr_SetString(hooks.error, kiln_last_error(NULL)), false;
  Py_AtExit(close_host);
  return true;
}

PyObject *host_start(PyObject *module, PyObject *arguments) {
  (void)module;
  const char *code, *name;
  if (!PyArg_ParseTuple(arguments, "ss", &code, &name) || (!host && !open_host()) || !host_take(false))
    return NULL;
  kiln_object *chunk = kiln_compile(host, code, name);
  if (!chunk) return host_raise();
  host_give_back();
  return handle_wrap(chunk, NULL);
}

/* Returns false if a signal came first. */
static bool await_turn(void) {
  waiting++;
  PyThreadState *thread = PyEval_SaveThread();
  bool has_turn = sem_wait(&turns) == 0;
  PyEval_RestoreThread(thread);
  if (has_turn || sem_trywait(&turns) == 0) return true;
  waiting--;
  return false;
}

static __attribute__((noinline)) bool await_host(bool is_patient) {
  if (pthread_equal(owner, pthread_self()))
    return PyErr_SetString(hooks.error, "Kiln cannot be used from inside one of its own calls"), false;
  while (is_taken && !await_turn()) {
    if (!is_patient && PyErr_CheckSignals() < 0) return false;
  }
  return true;
}

bool host_take(bool is_patient) {
  if (atomic_load_explicit(&is_taken, memory_order_relaxed) && !await_host(is_patient)) return false;
  atomic_store_explicit(&is_taken, true, memory_order_relaxed);
  owner = pthread_self();
  if (!is_patient) signals_renew(host);
  return true;
}

void host_give_back(void) {
  owner = 0;
  if (!waiting) {
    atomic_store_explicit(&is_taken, false, memory_order_release);
    return;
  }
  waiting--;
  sem_post(&turns);
}

/* The thread that forked has the host, and those that waited for it are gone. It also serves at the start. */
PyObject *host_reset_in_child(PyObject *module, PyObject *unused) {
  (void)module, (void)unused;
  waiting = 0;
  sem_init(&turns, 0, 0);
  signals_renew_soon();
  host_give_back();
  return Py_NewRef(Py_None);
}

bool host_is_taken(void) {
  return is_taken;
}

void host_interrupt(void) {
  int saved = errno;
  if (pthread_equal(owner, pthread_self())) kiln_interrupt(host);
  errno = saved;
}

kiln_status host_invoke(const kiln_object *function, const kiln_value *arguments, int count,
                        kiln_value *result) {
  PyThreadState *thread = PyEval_SaveThread();
  kiln_status status = kiln_invoke(host, function, arguments, count, result);
  PyEval_RestoreThread(thread);
  return status;
}

const kiln_value *host_written(size_t index) {
  return kiln_written(host, index);
}

static bool is_known(int device) {
  return device >= 0 && device < MAX_DEVICES;
}

kiln_status host_use_stream(int device, void *stream) {
  if (device == current_device && stream == streams[device]) return KILN_OK;
  if (kiln_set_device(host, device, stream) != KILN_OK || !is_known(device)) return KILN_ERROR;
  current_device = device;
  streams[device] = stream;
  return KILN_OK;
}

/* A new stream starts after all that Kiln has queued. Kiln then goes back, since the stream may not last. */
kiln_status host_order_stream(int device, void *stream) {
  int device_before = current_device;
  void *before = is_known(device) ? streams[device] : NULL;
  if (stream == before) return KILN_OK;
  if (host_use_stream(device, stream) != KILN_OK || host_use_stream(device, before) != KILN_OK)
    return KILN_ERROR;
  return host_use_stream(device_before, streams[device_before]);
}

/* Making a string runs no Python code. After Ctrl-C, KeyboardInterrupt takes the error's place. */
PyObject *host_raise(void) {
  const char *text = kiln_last_error(host);
  PyObject *message = PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
  host_give_back();
  if (message && PyErr_CheckSignals() == 0) PyErr_SetObject(hooks.error, message);
  Py_XDECREF(message);
  return NULL;
}
