/* Tensor memory seen from C: alignment, reuse, wrapping, and outliving its Lua state. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "bind/tensor/object.h"
#include "os/thread.h"
#include "tensor/dlpack.h"

static void count_release(void *owner) {
  ++*(int *)owner;
}

static void run(lua_State *L, const char *code) {
  if (luaL_dostring(L, code)) fail_msg("%s", lua_tostring(L, -1));
}

static tensor *push_bytes(lua_State *L, int64_t count) {
  return bind_tensor_new(L, bind_state_of(L), DTYPE_UINT8, KILN_DEVICE_CPU, 1, &count);
}

static void data_is_aligned_and_large_blocks_are_reused(void **unused) {
  (void)unused;
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  for (int64_t count = 0; count < 8 << 20; count = 3 * count + 1) {
    assert_int_equal((uintptr_t)push_bytes(L, count)->view.data % 64, 0);
    lua_pop(L, 1);
  }
  tensor *first = push_bytes(L, 16 << 20);
  ((char *)first->view.data)[12345] = 7; /* fresh pages would hold zeros */
  bind_tensor_release(first);
  assert_int_equal(((char *)push_bytes(L, (16 << 20) - 100)->view.data)[12345], 7);
  kiln_close(host);
}

static void *release_memory(void *memory) {
  tensor_memory_release(memory);
  return NULL;
}

static void memory_outlives_its_state_on_another_thread(void **unused) {
  (void)unused;
  for (int64_t count = 8; count < 8 << 20; count *= 64) {
    kiln_host *host = kiln_open(NULL);
    const tensor *t = push_bytes(kiln_lua_state(host), count);
    char *last = (char *)t->view.data + count - 1;
    *last = 7;
    tensor_memory *memory = tensor_memory_retain(t->storage->memory);
    kiln_close(host);
    assert_int_equal(*last, 7);
    thread_handle thread;
    assert_true(thread_start(&thread, release_memory, memory));
    thread_join(thread);
  }
}

static void wrapped_memory_is_released_once_after_its_last_view(void **unused) {
  (void)unused;
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  int32_t values[] = {1, 2, 3};
  int released = 0;
  kiln_tensor reversed = {values + 2, KILN_DEVICE_CPU, 1, KILN_INT32, (int64_t[]){3}, (int64_t[]){-1}, 0};
  run(L, "anchors = setmetatable({ {} }, { __mode = 'v' }) return anchors[1]");
  bind_tensor_wrap(L, bind_state_of(L), &reversed, count_release, &released, -1);
  lua_setglobal(L, "t");
  lua_settop(L, 0);
  run(L, "view = t:slice(0, 1) t:free() collectgarbage() view:copy(view * 10) assert(anchors[1])");
  assert_memory_equal(values, ((int32_t[]){10, 20, 3}), sizeof values);
  assert_int_equal(released, 0);
  run(L, "view:free()");
  assert_int_equal(released, 1);
  run(L, "collectgarbage() assert(not anchors[1])");
  kiln_close(host);
  assert_int_equal(released, 1);
}

static void a_broadcast_view_is_not_copied_into(void **unused) {
  (void)unused;
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  int32_t values[] = {1, 2};
  kiln_tensor rows = {values, KILN_DEVICE_CPU, 2, KILN_INT32, (int64_t[]){3, 2}, (int64_t[]){0, 1}, 0};
  bind_tensor_wrap(L, bind_state_of(L), &rows, NULL, NULL, 0);
  lua_setglobal(L, "t");
  run(L, "assert(select(2, pcall(t.copy, t, t + 1)):find('share one address') and t:sum():item() == 9)");
  run(L, "t[2] = { 5, 6 } assert(t:sum():item() == 33)");
  kiln_close(host);
}

static void exports_hold_their_memory_or_are_refused(void **unused) {
  (void)unused;
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  const tensor *empty = push_bytes(L, 0);
  assert_null(dlpack_refusal(empty));
  dlpack_managed *managed = dlpack_export(empty);
  assert_null(managed->view.data);
  dlpack_release(managed);
  lua_newuserdatauv(L, sizeof(int32_t), 0);
  kiln_tensor inside = {lua_touserdata(L, -1), KILN_DEVICE_CPU, 0, KILN_INT32, NULL, NULL, 0};
  assert_non_null(dlpack_refusal(bind_tensor_wrap(L, bind_state_of(L), &inside, NULL, NULL, -1)));
  kiln_close(host);
}

static int wrap_null_data(lua_State *L) {
  kiln_tensor memory = {NULL, KILN_DEVICE_CPU, 1, KILN_INT32, (int64_t[]){3}, NULL, 0};
  bind_tensor_wrap(L, bind_state_of(L), &memory, count_release, lua_touserdata(L, 1), 0);
  return 1;
}

static void a_refused_wrap_releases_at_once(void **unused) {
  (void)unused;
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  int released = 0;
  lua_pushcfunction(L, wrap_null_data);
  lua_pushlightuserdata(L, &released);
  assert_int_equal(lua_pcall(L, 1, 1, 0), LUA_ERRRUN);
  assert_string_equal(lua_tostring(L, -1), "the tensor's data is null");
  assert_int_equal(released, 1);
  kiln_close(host);
  assert_int_equal(released, 1);
}

static void a_free_inside_a_callback_waits_for_the_collector(void **unused) {
  (void)unused;
  kiln_host *host = kiln_open(NULL);
  lua_State *L = kiln_lua_state(host);
  int32_t value = 0;
  int released = 0;
  kiln_tensor memory = {&value, KILN_DEVICE_CPU, 0, KILN_INT32, NULL, NULL, 0};
  const tensor *t = bind_tensor_wrap(L, bind_state_of(L), &memory, count_release, &released, 0);
  lua_setglobal(L, "t");
  bind_state_of(L)->callbacks_running++;
  run(L, "t:free() collectgarbage()");
  bind_state_of(L)->callbacks_running--;
  assert_false(tensor_is_live(t));
  assert_int_equal(released, 0);
  run(L, "t = nil collectgarbage()");
  assert_int_equal(released, 1);
  kiln_close(host);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(data_is_aligned_and_large_blocks_are_reused),
      cmocka_unit_test(memory_outlives_its_state_on_another_thread),
      cmocka_unit_test(wrapped_memory_is_released_once_after_its_last_view),
      cmocka_unit_test(a_broadcast_view_is_not_copied_into),
      cmocka_unit_test(exports_hold_their_memory_or_are_refused),
      cmocka_unit_test(a_refused_wrap_releases_at_once),
      cmocka_unit_test(a_free_inside_a_callback_waits_for_the_collector),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
