/* Embedding Kiln in a host program, from C11 or C++:
 *
 *   kiln_host *host = kiln_open(NULL);
 *   kiln_define_symbol(host, "spawn", (void *)spawn);
 *   if (kiln_run_file(host, "game.lua") != KILN_OK) puts(kiln_last_error(host));
 *   kiln_close(host);
 *
 * One thread at a time may use a host; separate hosts are independent. No function here raises a Lua error,
 * prints or exits: a failure returns null or a status other than KILN_OK, and kiln_last_error says why. Kiln
 * keeps no string or struct that it is passed, unless that is said below.
 *
 * The host may fire a kiln.callback between its calls, on the thread that last used the host. If that fails
 * it returns zero, and kiln_last_error, `log` and the next kiln_poll say why.
 *
 * Whatever Kiln or loaded C calls must return: no C++ exception, Lua error or longjmp may leave a callback or
 * a function given to kiln_define_symbol. */
#ifndef KILN_KILN_H
#define KILN_KILN_H

#include <kiln/op.h>

#ifdef __cplusplus
extern "C" {
#endif

struct lua_State;
struct DLManagedTensor;
struct DLManagedTensorVersioned;

typedef struct kiln_host kiln_host;
typedef struct kiln_object kiln_object; /* any Lua value, which the host holds: see kiln_invoke */

/* Zero it, set `size` to its sizeof, then set what you need. Later releases add fields at the end, and zero
 * is always the default. What the fields point to, but for `cache_dir`, must last until kiln_close. */
typedef struct kiln_options {
  size_t size;

  /* A Lua 5.4 state to attach to; null makes a new one with the standard libraries. Kiln sets no globals in
   * it: scripts get Kiln from `require "kiln"`. */
  struct lua_State *lua;

  void *user; /* passed to every callback below */

  /* Receives each message that `verbose` and slow builds report, what a reload could not keep, and the error
   * of each callback that the host has fired, on the host's thread and with no final newline. */
  void (*log)(void *user, const char *message);

  /* Gives the bytes of a source, a header or a script, which must stay valid until the next call; or null to
   * let Kiln look on disk. `path` is absolute. It is called on the host's thread only. It serves `require`,
   * `dofile` and `loadfile` too, unless the state is the host's own. */
  const char *(*read)(void *user, const char *path, size_t *size);

  /* Runs kiln_parallel_for and tensor arithmetic on the host's job system: calls `body` on ranges that cover
   * 0 to n, of about `grain` items or more, and returns when all are done. */
  void (*parallel_for)(void *user, int64_t n, int64_t grain,
                       void (*body)(int64_t begin, int64_t end, void *context), void *context);

  void *cuda_context;    /* a CUcontext to use in place of the primary one; it stays the host's */
  void *cuda_stream;     /* a CUstream to use as the default stream; likewise */
  const char *cache_dir; /* where optimised builds are kept, in place of $KILN_CACHE_DIR */

  /* Installs signal handlers that turn a crash in loaded code, called from Lua or by kiln_call, into an
   * error. Other faults go to the handlers that were there before. */
  int capture_faults;

  int prebuilt_only; /* never compiles: for shipping builds */
} kiln_options;

/* Null options mean the defaults. After a failure, kiln_last_error(NULL) says why. */
KILN_API kiln_host *kiln_open(const kiln_options *options);

/* Cancels background builds, and closes the Lua state if Kiln made it. An attached state keeps its modules
 * but loses the host's callbacks and symbols; it may be closed before or after this. Null does nothing.
 * No thread may be inside the host's Lua or its loaded code, this one included. */
KILN_API void kiln_close(kiln_host *host);

/* The host's latest failure, valid until its next one; with null, this thread's latest kiln_open's. */
KILN_API const char *kiln_last_error(const kiln_host *host);

/* The main thread of the host's state; null once an attached state has been closed. */
KILN_API struct lua_State *kiln_lua_state(kiln_host *host);

/* Run a chunk of Lua and drop its results. An error comes with a traceback. */
KILN_API kiln_status kiln_run_file(kiln_host *host, const char *path);
KILN_API kiln_status kiln_run_string(kiln_host *host, const char *code);

/* Lets C that is loaded from now on use a function or variable of the host's by name, with no thunk between.
 * The address must stay valid while that code is used. A null address removes the name. Such a function may
 * call kiln_fail, to fail the Lua call that led to it. */
KILN_API kiln_status kiln_define_symbol(kiln_host *host, const char *name, void *address);

/* A plain C pointer to a function of the newest module of that name. With `dtypes`, spell one: "f<float32>".
 * Any thread may call it until the host is closed, and it follows tier switches and reloads. Its arguments
 * are not checked, its faults are not captured, and a kiln_fail under it has no call to fail.
 *
 * If a reload removes the function, or changes its signature or a struct that it takes, the pointer does
 * nothing and returns zero, and the kiln_poll after such a call fails, naming it. It works again if a later
 * reload restores them. Ask again for a pointer to the new signature, unless the host was compiled for the
 * old.
 */
KILN_API void *kiln_function(kiln_host *host, const char *module, const char *name);

enum {
  KILN_VALUE_NIL,
  KILN_VALUE_NONE,    /* in place of a result that the function did not return */
  KILN_VALUE_BOOLEAN, /* in `integer` */
  KILN_VALUE_INTEGER,
  KILN_VALUE_NUMBER,
  KILN_VALUE_STRING,  /* `size` bytes; a result has a NUL after them */
  KILN_VALUE_POINTER, /* a struct or an array comes back as its address */
  KILN_VALUE_TENSOR,  /* a DLTensor. An argument is lent for the call, and then revoked */
  KILN_VALUE_DLPACK,  /* as arguments, these two are given to Kiln as by kiln_push_dlpack */
  KILN_VALUE_DLPACK_VERSIONED,
  KILN_VALUE_READ_ONLY_TENSOR, /* an argument that is lent as KILN_VALUE_TENSOR is, and cannot be written */
  KILN_VALUE_OBJECT,
  KILN_VALUE_LIST,     /* a sequence of `size` items */
  KILN_VALUE_MAP,      /* a table of `size` items, which are keys and values in turn */
  KILN_VALUE_SEVERAL,  /* `size` items: the results of a function that returned more than one */
  KILN_VALUE_UNSIGNED, /* a uint64_t beyond INT64_MAX, in the bits of `integer` */
  KILN_VALUE_WATCHED   /* an argument that is given as KILN_VALUE_DLPACK_VERSIONED is; see kiln_written */
};

/* An argument or a result of kiln_call or kiln_invoke. */
typedef struct kiln_value {
  int32_t kind;
  size_t size;
  union {
    int64_t integer;
    double number;
    const char *string;
    void *pointer;
    const kiln_tensor *tensor;
    struct DLManagedTensor *dlpack;
    struct DLManagedTensorVersioned *versioned;
    kiln_object *object;
    struct kiln_value *items;
  } as;
} kiln_value;

KILN_INLINE kiln_value kiln_boolean(int value) {
  kiln_value made = {KILN_VALUE_BOOLEAN, 0, {0}};
  made.as.integer = value != 0;
  return made;
}

KILN_INLINE kiln_value kiln_integer(int64_t value) {
  kiln_value made = {KILN_VALUE_INTEGER, 0, {0}};
  made.as.integer = value;
  return made;
}

KILN_INLINE kiln_value kiln_number(double value) {
  kiln_value made = {KILN_VALUE_NUMBER, 0, {0}};
  made.as.number = value;
  return made;
}

KILN_INLINE kiln_value kiln_pointer(void *value) {
  kiln_value made = {KILN_VALUE_POINTER, 0, {0}};
  made.as.pointer = value;
  return made;
}

KILN_INLINE kiln_value kiln_lend(const kiln_tensor *value) {
  kiln_value made = {KILN_VALUE_TENSOR, 0, {0}};
  made.as.tensor = value;
  return made;
}

KILN_INLINE kiln_value kiln_bytes(const char *bytes, size_t size) {
  kiln_value made = {KILN_VALUE_STRING, size, {0}};
  made.as.string = bytes;
  return made;
}

KILN_INLINE kiln_value kiln_string(const char *text) {
  size_t size = 0;
  while (text && text[size]) size++;
  return kiln_bytes(text, size);
}

/* Calls a function of the newest module of that name as a script would: through its `wrap`, with every check,
 * and with faults captured if `capture_faults` is set. A null module means the Lua globals, and a null name a
 * module that `wrap` made a function.
 *
 * It stores the first `result_count` results, which after a failure are all KILN_VALUE_NONE. What they point
 * to is Kiln's, and lasts until another kiln_call succeeds; they may be its arguments. */
KILN_API kiln_status kiln_call(kiln_host *host, const char *module, const char *name,
                               const kiln_value *arguments, int argument_count, kiln_value *results,
                               int result_count);

/* Keeps the tensor in results[index] of the latest kiln_call that succeeded, as kiln_to_dlpack does. */
KILN_API struct DLManagedTensor *kiln_result_to_dlpack(kiln_host *host, int index);
KILN_API struct DLManagedTensorVersioned *kiln_result_to_dlpack_versioned(kiln_host *host, int index);

/* Objects are for a host that binds Kiln to another language: it needs no Lua of its own, and looks nothing
 * up by name. Release each object before kiln_close, or never. */

/* Compiles a chunk of Lua, which messages call `name`, into a function. */
KILN_API kiln_object *kiln_compile(kiln_host *host, const char *code, const char *name);

/* Calls a function as kiln_call does. `result` gets what it returned: KILN_VALUE_NONE for nothing or after a
 * failure, and KILN_VALUE_SEVERAL for more than one value. A tensor comes as KILN_VALUE_DLPACK_VERSIONED, and
 * a table of plain data as a list or a map. Anything else but nil, booleans, numbers and strings is an
 * object.
 *
 * The result is the caller's, and does not depend on later calls. Pass it to kiln_discard. */
KILN_API kiln_status kiln_invoke(kiln_host *host, const kiln_object *function, const kiln_value *arguments,
                                 int argument_count, kiln_value *result);

/* Straight after kiln_invoke, even one that failed, lists the tensors among its arguments and their items
 * that Kiln has counted a write to, as for a pointer that is not const. It gives null after the last.
 * A write through a `const kiln_tensor *` or a C++ tensor's data is found only in a KILN_VALUE_WATCHED, which
 * is hashed before and after such a call. */
KILN_API const kiln_value *kiln_written(const kiln_host *host, size_t index);

/* Frees a result of kiln_invoke with all that is in it, and leaves KILN_VALUE_NONE. To keep a tensor or an
 * object, first set that item's kind to KILN_VALUE_NIL. Any thread may call it, even while the host is busy.
 */
KILN_API void kiln_discard(kiln_value *result);

/* Gives up an object, from any thread likewise. Lua lets go of it at the next kiln_invoke. */
KILN_API void kiln_release(kiln_object *object);

enum {
  KILN_OBJECT_FUNCTION = 1,
  KILN_OBJECT_KERNEL = 2, /* a function that takes a launch, and gives one that takes the arguments */
  /* A C function that can neither keep nor return a tensor that it is given. Lending it one costs least. */
  KILN_OBJECT_ONLY_BORROWS = 4
};

/* Those of the flags above that an object has now. */
KILN_API uint32_t kiln_object_flags(const kiln_object *object);

/* For a signal handler, on the thread that is using the host: makes the function of this header that is
 * running Lua fail with "interrupted". Loaded C is stopped too if `capture_faults` is set, at one of its own
 * instructions, and so is a simulated kernel. While the host is idle it does nothing. */
KILN_API void kiln_interrupt(kiln_host *host);

/* With `capture_faults`, puts Kiln's signal handlers back in front of any that have been installed since
 * kiln_open. Those then get the faults that are not Kiln's. */
KILN_API void kiln_renew_capture(kiln_host *host);

/* Replaces `cuda_stream` with another CUstream of that context, or with null for the driver's default. Later
 * work is ordered after all that Kiln has queued, without waiting for it. The old stream must last until this
 * returns, and the new one until it is replaced or the host is closed. */
KILN_API kiln_status kiln_set_stream(kiln_host *host, void *stream);

/* Makes a device the one that "cuda" means, and changes its stream in the same way. It starts the driver. */
KILN_API kiln_status kiln_set_device(kiln_host *host, int number, void *stream);

/* The REPL, for a host to draw. A host has one session, over its own globals, which starts when it is first
 * used. The texts are Kiln's: a completion lasts until the next one, and the others until the next feed or
 * cancel. */

/* Takes a line, or several. An entry runs as soon as it is complete. If one fails, so does this. */
KILN_API kiln_status kiln_console_feed(kiln_host *host, const char *line);

/* What the latest feed gave: results, errors and what `print` was passed. Each line ends with a newline. */
KILN_API const char *kiln_console_output(const kiln_host *host);

/* "kiln>", or another while an entry is unfinished. */
KILN_API const char *kiln_console_prompt(const kiln_host *host);

/* Drops an unfinished entry. */
KILN_API kiln_status kiln_console_cancel(kiln_host *host);

/* What Tab adds to a line that ends at the cursor, which may be nothing. Unless `choices` is null, it gets
 * every name or path that could finish the last word, sorted, each followed by a newline. */
KILN_API const char *kiln_console_complete(kiln_host *host, const char *line, const char **choices);

/* kiln.poll(): reloads what has changed, and switches to optimised code that is ready. Call it each frame. A
 * broken edit fails once, and the old code runs on. One failure never holds back other reloads. It also fails
 * with the first error since the last poll of a kiln.callback that the host has fired. A reload that
 * cannot keep a module's variables succeeds, and tells `log` why. */
KILN_API kiln_status kiln_poll(kiln_host *host);

/* Makes the next poll read a file again, for sources that come from the `read` callback. Null means all. */
KILN_API kiln_status kiln_notify_changed(kiln_host *host, const char *path);

/* Frees the code that reloads have replaced. Call it when no other thread is inside loaded code, and the host
 * keeps no address that old code gave it. When there is any to free, it runs Lua's collector. */
KILN_API kiln_status kiln_collect(kiln_host *host);

/* Below, `L` is the state or coroutine whose stack is meant; null means kiln_lua_state(host). A push that
 * fails pushes nothing. */

/* Pushes a tensor over the host's memory, with no copy. The shape and strides are copied, and null strides
 * mean contiguous. `release(owner)`, if given, runs exactly once, when Kiln is done with the memory: the last
 * view has gone, it is revoked, or this call has failed. It must not use the host or its Lua state. */
KILN_API kiln_status kiln_push_tensor(kiln_host *host, struct lua_State *L, const kiln_tensor *memory,
                                      void (*release)(void *owner), void *owner);

/* Takes back every tensor that was pushed with this `data`: using one, or a view of one, now raises.
 * `release` runs at once, unless a DLPack export or a kiln::Tensor still holds the memory. */
KILN_API kiln_status kiln_revoke(kiln_host *host, const void *data);

/* The tensor at `index`, borrowed for as long as it stays on the stack and is not freed. */
KILN_API const kiln_tensor *kiln_to_tensor(kiln_host *host, struct lua_State *L, int index);

/* DLPack in. Kiln owns the argument from now on, and calls its deleter even when it fails. One that is
 * flagged read-only gives a tensor that cannot be written, and goes only to const pointers. */
KILN_API kiln_status kiln_push_dlpack(kiln_host *host, struct lua_State *L, struct DLManagedTensor *managed);
KILN_API kiln_status kiln_push_dlpack_versioned(kiln_host *host, struct lua_State *L,
                                                struct DLManagedTensorVersioned *managed);

/* DLPack out: shares the memory of the tensor at `index` until the result's deleter is called, which any
 * thread may do, even after kiln_close. CUDA work on the tensor may still be queued on Kiln's current stream.
 * A kiln.view of a C value is refused, since only Lua can keep that alive. Only the versioned form takes a
 * read-only tensor, and flags it. */
KILN_API struct DLManagedTensor *kiln_to_dlpack(kiln_host *host, struct lua_State *L, int index);
KILN_API struct DLManagedTensorVersioned *kiln_to_dlpack_versioned(kiln_host *host, struct lua_State *L,
                                                                   int index);

/* Opens Kiln as a module of a stock Lua 5.4. Under an older Lua it raises an error that says so. */
KILN_API int luaopen_kiln(struct lua_State *L);

#ifdef __cplusplus
}
#endif

#endif
