/* The REPL inside a host. Each call is a function of the private module kiln.repl.hosted, which returns two
 * texts for the host to keep, and then the error if there was one. */
#include "host/host.h"

typedef struct request {
  const char *function, *line;
  buffer *texts[2];
} request;

static int forward(lua_State *L) {
  request *r = lua_touserdata(L, 1);
  bind_push_field(L, "kiln.repl.hosted", r->function);
  lua_pushstring(L, r->line);
  lua_call(L, 1, 3);
  for (int i = 0; i < 2; i++) {
    r->texts[i]->size = 0;
    if (!buffer_append(r->texts[i], lua_tostring(L, 2 + i), lua_rawlen(L, 2 + i) + 1))
      bind_raise(L, "not enough memory");
  }
  return lua_isnil(L, 4) ? 0 : lua_error(L);
}

static kiln_status send_line(kiln_host *host, const char *function, const char *line) {
  if (!host) return KILN_ERROR;
  host->console_output.size = 0;
  request r = {function, line, {&host->console_output, &host->console_prompt}};
  return host_run(host, NULL, forward, &r, 0, 0);
}

static const char *text_of(const buffer *text) {
  return text->size ? text->data : "";
}

kiln_status kiln_console_feed(kiln_host *host, const char *line) {
  return send_line(host, "feed", line);
}

kiln_status kiln_console_cancel(kiln_host *host) {
  return send_line(host, "cancel", NULL);
}

const char *kiln_console_output(const kiln_host *host) {
  return host ? text_of(&host->console_output) : "";
}

const char *kiln_console_prompt(const kiln_host *host) {
  return host && host->console_prompt.size ? host->console_prompt.data : "kiln>";
}

const char *kiln_console_complete(kiln_host *host, const char *line, const char **choices) {
  if (choices) *choices = "";
  if (!host) return NULL;
  request r = {"complete", line, {&host->completion, &host->choices}};
  if (host_run(host, NULL, forward, &r, 0, 0) != KILN_OK) return NULL;
  if (choices) *choices = text_of(&host->choices);
  return text_of(&host->completion);
}
