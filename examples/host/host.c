/* The smallest host: example-host SCRIPT */
#include <stdio.h>

#include <kiln/kiln.h>

static void spawn(const char *kind, float x) {
  printf("spawned %s at %g\n", kind, x);
}

int main(int count, char **arguments) {
  kiln_host *host = kiln_open(NULL);
  kiln_define_symbol(host, "spawn", (void *)spawn);
  kiln_status status = kiln_run_file(host, count > 1 ? arguments[1] : "wave.lua");
  if (status != KILN_OK) fprintf(stderr, "%s\n", kiln_last_error(host));
  kiln_close(host);
  return status;
}
