/* The host's calls about scripts, symbols and reloading. Each is a function of the private module kiln.host.
 */
#include "host/host.h"

typedef struct request {
  const char *function;
  const char *first, *second; /* null becomes nil */
  void *address;              /* the third argument, and then the result */
} request;

static int forward(lua_State *L) {
  request *r = lua_touserdata(L, 1);
  bind_push_field(L, "kiln.host", r->function);
  lua_pushstring(L, r->first);
  lua_pushstring(L, r->second);
  if (r->address) lua_pushlightuserdata(L, r->address);
  lua_call(L, 2 + (r->address != NULL), 1);
  r->address = lua_touserdata(L, -1);
  return 0;
}

static kiln_status send_request(kiln_host *host, request *r) {
  return host_run(host, NULL, forward, r, 0, 0);
}

kiln_status kiln_run_file(kiln_host *host, const char *path) {
  return send_request(host, &(request){.function = "run_file", .first = path});
}

kiln_status kiln_run_string(kiln_host *host, const char *code) {
  return send_request(host, &(request){.function = "run_string", .first = code});
}

kiln_status kiln_define_symbol(kiln_host *host, const char *name, void *address) {
  return send_request(host, &(request){.function = "define_symbol", .first = name, .address = address});
}

void *kiln_function(kiln_host *host, const char *module, const char *name) {
  request r = {.function = "find_function", .first = module, .second = name};
  return send_request(host, &r) == KILN_OK ? r.address : NULL;
}

kiln_status kiln_poll(kiln_host *host) {
  return host_report_callbacks(host, send_request(host, &(request){.function = "poll"}));
}

kiln_status kiln_notify_changed(kiln_host *host, const char *path) {
  return send_request(host, &(request){.function = "notify_changed", .first = path});
}

kiln_status kiln_collect(kiln_host *host) {
  return send_request(host, &(request){.function = "collect"});
}
