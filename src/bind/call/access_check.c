#include "bind/call/access_check.h"

#include <string.h>

#include "bind/call/cvalue.h"
#include "bind/call/runtime.h"
#include "bind/tensor/object.h"

enum { MAX_TABLE_DEPTH = 4 };

/* Finds the tensors in a value, in its tables, and behind kiln.ptr. With a null list it only counts them. */
static size_t add_tensors(marshal *m, int index, int argument, int depth, checked_tensor *list,
                          size_t count) {
  lua_State *L = m->L;
  const cvalue *value = value_test(L, m->state, index);
  const tensor *t = value ? value->root->source : bind_tensor_test(L, m->state, index);
  if (t && list) list[count] = (checked_tensor){t, argument};
  if (!lua_istable(L, index) || depth == MAX_TABLE_DEPTH) return count + (t != NULL);
  luaL_checkstack(L, 4, NULL);
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
    count = add_tensors(m, lua_gettop(L), argument, depth + 1, list, count);
  return count;
}

const checked_tensor *access_check_pin_tensors(marshal *m, int count) {
  size_t room = 1, used = 0;
  for (int i = 0; i < count; i++) room = add_tensors(m, i + 1, i, 0, NULL, room);
  checked_tensor *list = value_push_memory(m->L, room * sizeof *list, _Alignof(checked_tensor));
  marshal_pin(m);
  for (int i = 0; i < count; i++) used = add_tensors(m, i + 1, i, 0, list, used);
  return list;
}

typedef struct extent {
  const checked_tensor *of;
  uintptr_t start, end;
} extent;

static extent extent_of(const checked_tensor *checked) {
  int64_t low = 0, high = (int64_t)tensor_bytes(checked->source);
  if (high && !checked->source->contiguous) tensor_span(checked->source, &low, &high);
  uintptr_t data = (uintptr_t)checked->source->view.data;
  return (extent){checked, data + (uintptr_t)low, data + (uintptr_t)high};
}

/* The tensor that an access has strayed from, if any. `base` is the pointer that the address was computed
 * from, where the compiler tells, else 0. */
static extent find_strayed(const checked_tensor *list, uintptr_t base, uintptr_t address, size_t size) {
  extent origin = {0}, nearest = {0};
  bool is_inside = false;
  for (; list->source; list++) {
    if (!tensor_on_cpu(list->source)) continue;
    extent e = extent_of(list);
    bool holds_base = base >= e.start && base < e.end,
         holds_access = address >= e.start && address + size <= e.end;
    if (holds_access && (holds_base || !base)) return (extent){0};
    is_inside |= holds_access;
    if (holds_base) origin = e;
    if (!nearest.of && address < e.end + TENSOR_MARGIN && address + size + TENSOR_MARGIN > e.start)
      nearest = e;
  }
  return origin.of || is_inside ? origin : nearest;
}

static void check(uintptr_t base, uintptr_t address, size_t size, const char *verb, void *caller) {
  call *current = call_current(), *whole = current && current->parent ? current->parent : current;
  extent strayed = whole && whole->checked_tensors && size
                       ? find_strayed(whole->checked_tensors, base, address, size)
                       : (extent){0};
  if (!strayed.of) return;
  bool is_before = address < strayed.start;
  size_t distance = is_before ? strayed.start - address : address + size - strayed.end;
  const char *name = whole->function->type->members[strayed.of->argument].name;
  const char *opening = name ? " '" : "", *closing = name ? "'" : "";
  runtime_abandon(current, caller, "%s %zu byte%s %s of argument %d%s%s%s", verb, distance,
                  distance == 1 ? "" : "s", is_before ? "before the start" : "past the end",
                  strayed.of->argument + 1, opening, name ? name : "", closing);
}

#define CALLER __builtin_return_address(0)

/* gcc's and clang's address checks, made to call out for every access. */
#define ACCESS_HOOKS(size)                                                                                   \
  static void load_##size(uintptr_t address) {                                                               \
    check(0, address, size, "a read reaches", CALLER);                                                       \
  }                                                                                                          \
  static void store_##size(uintptr_t address) {                                                              \
    check(0, address, size, "a write reaches", CALLER);                                                      \
  }                                                                                                          \
  static uintptr_t indirect_##size(uintptr_t base, uintptr_t offset) {                                       \
    check(base, base + offset, size, "an access reaches", CALLER);                                           \
    return base + offset;                                                                                    \
  }
#define ACCESS_SYMBOLS(size)                                                                                 \
  {"__asan_load" #size "_noabort", (void *)load_##size},                                                     \
      {"__asan_store" #size "_noabort", (void *)store_##size}, {                                             \
    "__bound_ptr_indir" #size, (void *)indirect_##size                                                       \
  }

ACCESS_HOOKS(1)
ACCESS_HOOKS(2)
ACCESS_HOOKS(4)
ACCESS_HOOKS(8)
ACCESS_HOOKS(12)
ACCESS_HOOKS(16)

static void load_many(uintptr_t address, size_t size) {
  check(0, address, size, "a read reaches", CALLER);
}

static void store_many(uintptr_t address, size_t size) {
  check(0, address, size, "a write reaches", CALLER);
}

static uintptr_t add_offset(uintptr_t base, uintptr_t offset) {
  return base + offset;
}

static void ignore(void) {}

static void *checked_move(void *to, const void *from, size_t size) {
  check(0, (uintptr_t)from, size, "a read reaches", CALLER);
  check(0, (uintptr_t)to, size, "a write reaches", CALLER);
  return memmove(to, from, size);
}

static void *checked_fill(void *to, int byte, size_t size) {
  check(0, (uintptr_t)to, size, "a write reaches", CALLER);
  return memset(to, byte, size);
}

static char *checked_copy_text(char *to, const char *from) {
  size_t size = strlen(from) + 1;
  check(0, (uintptr_t)from, size, "a read reaches", CALLER);
  check(0, (uintptr_t)to, size, "a write reaches", CALLER);
  return memmove(to, from, size);
}

static char *checked_copy_padded(char *to, const char *from, size_t size) {
  size_t length = strnlen(from, size);
  check(0, (uintptr_t)from, length + (length < size), "a read reaches", CALLER);
  check(0, (uintptr_t)to, size, "a write reaches", CALLER);
  memset(to + length, 0, size - length);
  return memmove(to, from, length);
}

static char *checked_append_text(char *to, const char *from) {
  size_t used = strlen(to), size = strlen(from) + 1;
  check(0, (uintptr_t)from, size, "a read reaches", CALLER);
  check(0, (uintptr_t)to, used + size, "a write reaches", CALLER);
  memmove(to + used, from, size);
  return to;
}

/* kiln.core.access_check: the addresses, by name, of what the instrumented code calls. */
int bind_open_access_check(lua_State *L) {
  static const named_address symbols[] = {ACCESS_SYMBOLS(1),
                                          ACCESS_SYMBOLS(2),
                                          ACCESS_SYMBOLS(4),
                                          ACCESS_SYMBOLS(8),
                                          ACCESS_SYMBOLS(12),
                                          ACCESS_SYMBOLS(16),
                                          {"__asan_loadN_noabort", (void *)load_many},
                                          {"__asan_storeN_noabort", (void *)store_many},
                                          {"__bound_ptr_add", (void *)add_offset},
                                          {"memcpy", (void *)checked_move},
                                          {"memmove", (void *)checked_move},
                                          {"memset", (void *)checked_fill},
                                          {"strcpy", (void *)checked_copy_text},
                                          {"strncpy", (void *)checked_copy_padded},
                                          {"strcat", (void *)checked_append_text},
                                          {"ignore", (void *)ignore},
                                          {NULL, NULL}};
  lua_newtable(L);
  runtime_add_symbols(L, symbols);
  return 1;
}
