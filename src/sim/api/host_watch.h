// Notices when the host uses page-locked memory that work in flight also uses. All of this needs HOLD_TABLES.
//
// Nothing traps, so unless the host tells of an access, the finding comes when it at last waits. A write
// shows as a change in the very bytes that the work touched. A read shows only on a page that the work writes
// in full, as far as the allocation goes, because the host may use the rest of any other page.
#ifndef KILN_SIM_API_HOST_WATCH_H
#define KILN_SIM_API_HOST_WATCH_H

#include "sim/api/history.h"

// The work must last until its watch has ended.
void host_watch_begin(const Work *work);

// These end the watch on the work before a clock, or on the bytes that a copy is about to write, and report.
CUresult host_watch_end(const Clock *clock);
CUresult host_watch_end_overwritten(const Footprint *footprint);

// See kiln_sim_check_host.
CUresult host_watch_check(uint64_t address, uint64_t size, int access, const char *place);

// Ends a watch with no report.
void host_watch_cancel(const Clock *clock);

// A kernel's writes are known only afterwards. So while one runs, and where one has written, a change proves
// nothing about the host.
void host_watch_count_kernel(int change);
void host_watch_forget_overwritten(const Footprint *footprint);

#endif
