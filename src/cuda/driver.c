#include "cuda/driver.h"

#include <stdatomic.h>
#include <string.h>

#include "os/library.h"

typedef struct driver_symbol {
  const char *name;
  size_t offset;
} driver_symbol;

#define SYMBOL(symbol, ...) {#symbol, offsetof(driver_api, symbol)},
static const driver_symbol required_symbols[] = {DRIVER_FUNCTIONS(SYMBOL){NULL, 0}};
static const driver_symbol optional_symbols[] = {
    DRIVER_OPTIONAL_FUNCTIONS(SYMBOL){"kiln_sim_report", offsetof(driver_api, report)},
    {"kiln_sim_start_profile", offsetof(driver_api, start_profile)},
    {"kiln_sim_stop_profile", offsetof(driver_api, stop_profile)},
    {"kiln_sim_next_warning", offsetof(driver_api, next_warning)},
    {"kiln_sim_discard", offsetof(driver_api, discard)},
    {"kiln_sim_narrow_pinned", offsetof(driver_api, narrow_pinned)},
    {"kiln_sim_check_host", offsetof(driver_api, check_host)},
    {"kiln_sim_name_caller", offsetof(driver_api, name_caller)},
    {NULL, 0}};

typedef struct driver_error {
  driver_result code;
  bool sticky;
  const char *name, *meaning;
} driver_error;

#define ERROR(name, code, sticky, meaning) {code, sticky, #name, meaning},
static const driver_error known_errors[] = {DRIVER_ERRORS(ERROR)};

/* Global because a signal is: its handler has no host to ask. */
static void (*_Atomic interrupt_simulator)(void);

void cuda_interrupt(void) {
  void (*interrupt)(void) = interrupt_simulator;
  if (interrupt) interrupt();
}

static const driver_error *find_error(driver_result result) {
  for (size_t i = 0; i < sizeof known_errors / sizeof *known_errors; i++) {
    if (known_errors[i].code == result) return &known_errors[i];
  }
  return NULL;
}

bool driver_is_sticky(driver_result result) {
  const driver_error *known = find_error(result);
  return known && known->sticky;
}

bool driver_fail(const driver_api *driver, driver_result result, const char *what, error_info *error) {
  const driver_error *known = find_error(result);
  const char *report = driver->report ? driver->report() : NULL;
  if (!report) report = "";
  if (!known) return error_set(error, "%s: CUDA error %u%s%s", what, result, *report ? "\n" : "", report);
  bool ruined = known->sticky && !driver->report;
  return error_set(error, "%s: CUDA_ERROR_%s (%s)%s%s%s", what, known->name, known->meaning,
                   ruined ? "; the process must restart before it can use CUDA again" : "",
                   *report ? "\n" : "", report);
}

/* Returns the first name that the library lacks, or null. */
static const char *find_symbols(driver_api *driver, void *library, const driver_symbol *symbols) {
  const char *missing = NULL;
  for (; symbols->name; symbols++) {
    void *address = library_symbol(library, symbols->name);
    memcpy((char *)driver + symbols->offset, &address, sizeof address);
    if (!address && !missing) missing = symbols->name;
  }
  return missing;
}

bool driver_is_installed(const char *path) {
  error_info ignored;
  return library_open(path, &ignored) != NULL;
}

bool driver_open(driver_api *driver, const char *path, error_info *error) {
  error_info reason;
  void *library = library_open(path, &reason);
  if (!library) return error_set(error, "cannot open the CUDA driver: %s", reason.message);
  const char *missing = find_symbols(driver, library, required_symbols);
  if (missing) {
    library_close(library);
    return error_set(error, "%s is not a CUDA driver that Kiln can use: it lacks %s", path, missing);
  }
  find_symbols(driver, library, optional_symbols);
  void *interrupt = library_symbol(library, "kiln_sim_interrupt");
  if (interrupt) interrupt_simulator = (void (*)(void))interrupt;
  driver_result result = driver->cuInit(0);
  return result == DRIVER_OK || driver_fail(driver, result, "cannot start the CUDA driver", error);
}
