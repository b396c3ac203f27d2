#include "bind/tensor/in_flight.h"

#include <stdio.h>
#include <string.h>

#include "tensor/notes.h"

const char *in_flight_find_line(lua_State *L, char place[IN_FLIGHT_PLACE_SIZE]) {
  static const char own[] = "=[kiln] ";
  lua_Debug frame;
  for (int level = 0; lua_getstack(L, level, &frame) && lua_getinfo(L, "Sl", &frame); level++) {
    if (frame.currentline <= 0 || strncmp(frame.source, own, strlen(own)) == 0) continue;
    snprintf(place, IN_FLIGHT_PLACE_SIZE, "%s:%d", frame.short_src, frame.currentline);
    return place;
  }
  return NULL;
}

void in_flight_check_bytes(lua_State *L, const tensor *t, const void *data, size_t size, int access,
                           const char *caller) {
  char line[IN_FLIGHT_PLACE_SIZE], place[IN_FLIGHT_PLACE_SIZE + 256];
  bool has_line = in_flight_find_line(L, line);
  snprintf(place, sizeof place, "%.128s%s%s%s", caller, has_line ? " at " : "", has_line ? line : "",
           access == KILN_SIM_HOST_MAY_HAVE_USED ? ", or native code before it," : "");
  const char *report = t->storage->check_host(data, size, access, place);
  if (report) bind_raise(L, "%s", report);
}

/* A view with gaps uses only some of the bytes that it spans, so it is told of in pieces that have none. */
static void check_pieces(lua_State *L, const tensor *t, int access, const char *caller) {
  if (t->contiguous) {
    in_flight_check_bytes(L, t, t->view.data, tensor_bytes(t), access, caller);
    return;
  }
  for (int64_t row = 0; row < t->shape[0]; row++) {
    tensor piece = *t;
    piece.view.shape = piece.shape;
    piece.view.strides = piece.strides;
    tensor_select(&piece, 0, row);
    check_pieces(L, &piece, access, caller);
  }
}

void in_flight_check_tensor(lua_State *L, const tensor *t, int access, const char *caller) {
  if (!tensor_is_live(t) || t->numel == 0) return;
  tensor_range range = tensor_range_of(t);
  if (access == KILN_SIM_HOST_MAY_HAVE_USED)
    in_flight_check_bytes(L, t, (void *)range.low, range.high - range.low, access, caller);
  else
    check_pieces(L, t, access, caller);
}
