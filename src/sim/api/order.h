// The order that CUDA promises between kernels, copies, fills and the host, and no more.
//
// Every call does its work before it returns, but the work counts as in flight until the host has waited for
// it. A stream, an event and a context each hold a Clock, which says what work comes before them. All of this
// needs HOLD_TABLES.
#ifndef KILN_SIM_API_ORDER_H
#define KILN_SIM_API_ORDER_H

#include "sim/api/history.h"
#include "sim/api/types.h"

typedef struct Context Context;

typedef struct {
  StreamName name;
  unsigned flags;
  int priority;
  Clock clock;
  bool was_busy; // see history_query
} Stream;

// Past this many host threads some share a stream, which only hides races.
enum { PER_THREAD_STREAMS = 16 };

// Zeroed, it is ready for use.
typedef struct {
  Stream legacy, per_thread[PER_THREAD_STREAMS];
  Clock blocking; // what was queued on the streams that keep order with the legacy one
  Clock all;
} ContextOrder;

// One end of a copy or a fill: an address on a device or the host, and the bytes between rows and slices.
typedef struct {
  uint64_t address, pitch, slice_pitch;
} TransferEnd;

typedef struct {
  CUstream stream;
  bool synchronous;             // the call has no "Async" in its name
  TransferEnd to, from;         // a fill has no `from`
  uint64_t width, rows, slices; // `width` is in bytes, and 0 rows or slices count as 1
} Transfer;

// Every copy and fill declares itself here, once its ranges are known to be valid and before it moves a byte.
// This reports races, and has the host wait wherever CUDA says that such a call does. It needs HOLD_MEMORY,
// and may let other threads change the table of objects. The call must then reach page-locked memory through
// Allocation.data, since an access at its address counts as the host's.
CUresult order_transfer(Context *context, const Transfer *transfer);

// The same for a kernel, whose footprint is known only once it has run. The second takes the footprint.
CUresult order_begin_kernel(Context *context, CUstream handle);
CUresult order_end_kernel(Context *context, CUstream handle, const Kernel *kernel, Footprint *footprint,
                          Handover handover);

// For driver_leave: whether this thread's call has declared work, and what ends it.
bool order_is_working(void);
void order_end_work(void);

void order_open_stream(Stream *stream, const Context *context, unsigned flags, int priority);

// Finds a stream of this context, built-in or not.
CUresult order_find_stream(Context *context, CUstream handle, Stream **stream);

// Queues something that touches no memory, after `awaited` unless that is NULL. Gives what comes before it.
const Clock *order_queue(Context *context, Stream *stream, const Clock *awaited);

// The host waits for a stream. Reports what it did meanwhile to the page-locked memory of that work.
CUresult order_wait_for_stream(const Context *context, const Stream *stream);
CUresult order_query_stream(const Context *context, Stream *stream);

#endif
