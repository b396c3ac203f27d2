#include "bind/watch.h"

#include <string.h>

#include "bind/marshal_private.h"
#include "bind/runtime.h"
#include "bind/tensor.h"
#include "bind/value.h"

/* Only so many bytes on either side of a tensor are sure to belong to nothing else. */
enum { MARGIN = 8 };

typedef struct watch {
  uintptr_t start, end;
  int position;
  const char *name;
} watch;

typedef struct watch_list {
  size_t count;
  watch items[];
} watch_list;

static void add_tensor(marshal *m, int index, watch_list *list, int position, const char *name) {
  const tensor *t = bind_tensor_test(m->L, m->state, index);
  int64_t low = 0, high = 0;
  if (!t || !tensor_on_cpu(t) || (t->numel && !tensor_span(t, &low, &high))) return;
  uintptr_t start = (uintptr_t)t->view.data + (uintptr_t)low, end = (uintptr_t)t->view.data + (uintptr_t)high;
  list->items[list->count++] = (watch){start, end, position, name};
}

const watch_list *watch_push(marshal *m, const ctype *function) {
  lua_State *L = m->L;
  size_t room = 0;
  for (int i = 1; i <= function->member_count; i++) room += lua_istable(L, i) ? lua_rawlen(L, i) : 1;
  watch_list *list = value_push_memory(L, sizeof *list + room * sizeof(watch), _Alignof(watch_list));
  marshal_pin(m);
  for (int i = 1; i <= function->member_count; i++) {
    const char *name = function->members[i - 1].name;
    add_tensor(m, i, list, i, name);
    for (size_t item = 1; lua_istable(L, i) && item <= lua_rawlen(L, i); item++, lua_pop(L, 1)) {
      lua_rawgeti(L, i, (lua_Integer)item);
      add_tensor(m, -1, list, i, name);
    }
  }
  return list;
}

/* `base` is the pointer that the address was computed from, where the compiler tells, else 0. */
static void check(uintptr_t base, uintptr_t address, size_t size, const char *verb, void *caller) {
  call *current = call_current();
  const watch_list *list = current ? (current->parent ? current->parent : current)->watches : NULL;
  const watch *origin = NULL, *nearest = NULL;
  bool is_inside = false;
  for (size_t i = 0; list && size && i < list->count; i++) {
    const watch *w = &list->items[i];
    bool holds_base = base >= w->start && base < w->end,
         holds_access = address >= w->start && address + size <= w->end;
    if (holds_access && (holds_base || !base)) return;
    is_inside |= holds_access;
    if (holds_base) origin = w;
    if (!nearest && address < w->end + MARGIN && address + size + MARGIN > w->start) nearest = w;
  }
  const watch *strayed = origin ? origin : is_inside ? NULL : nearest;
  if (!strayed) return;
  bool is_before = address < strayed->start;
  size_t distance = is_before ? strayed->start - address : address + size - strayed->end;
  runtime_abandon(current, caller, "%s %zu byte%s %s of argument %d '%s'", verb, distance,
                  distance == 1 ? "" : "s", is_before ? "before the start" : "past the end",
                  strayed->position, strayed->name ? strayed->name : "");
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

void watch_push_symbols(lua_State *L) {
  static const runtime_symbol symbols[] = {ACCESS_SYMBOLS(1),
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
                                           {"ignore", (void *)ignore},
                                           {NULL, NULL}};
  lua_newtable(L);
  runtime_add_symbols(L, symbols);
}
