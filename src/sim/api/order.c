// The rules of streams, and of the copies and fills that wait by themselves.
#include "sim/api/order.h"

#include <stdio.h>

#include "os/thread.h"
#include "sim/api/driver.h"
#include "sim/api/host_watch.h"

// Work that a host thread is doing now.
typedef struct Working {
  struct Working *next;
  const Context *context; // NULL while there is none
  StreamName stream;
} Working;

static Working *all_working;
static _Thread_local Working working;
static _Thread_local Ticket unwatched; // this call's copy, until its bytes have moved
static _Thread_local char caller[MAX_CALLER];
static uint64_t stream_count, created_count;

void kiln_sim_name_caller(const char *place) {
  size_t length = place ? strlen(place) : 0;
  size_t skipped = length < sizeof caller ? 0 : length + 1 - sizeof caller; // the end of a path says most
  snprintf(caller, sizeof caller, "%s", place ? place + skipped : "");
}

static void name_stream(Stream *stream, const Context *context, StreamKind kind) {
  bool created = kind == STREAM_BLOCKING || kind == STREAM_NON_BLOCKING;
  stream->name = (StreamName){++stream_count, created ? ++created_count : 0, kind, context->memory.device};
}

void order_open_stream(Stream *stream, const Context *context, unsigned flags, int priority) {
  *stream = (Stream){.flags = flags, .priority = priority};
  name_stream(stream, context, flags & CU_STREAM_NON_BLOCKING ? STREAM_NON_BLOCKING : STREAM_BLOCKING);
}

CUresult order_find_stream(Context *context, CUstream handle, Stream **stream) {
  if (!stream_is_built_in(handle)) {
    Object *object;
    TRY(object_find_in(context, handle, OBJECT_STREAM, &object));
    *stream = object->data;
    return CUDA_SUCCESS;
  }
  ContextOrder *order = &context->order;
  bool own = (uintptr_t)handle == PER_THREAD_STREAM_HANDLE;
  *stream = own ? &order->per_thread[thread_identity() % PER_THREAD_STREAMS] : &order->legacy;
  if (!(*stream)->name.identity) name_stream(*stream, context, own ? STREAM_PER_THREAD : STREAM_LEGACY);
  return CUDA_SUCCESS;
}

// The legacy stream waits for all the others but the non-blocking ones, and they wait for it.
static void follow_implicitly(const Context *context, StreamKind kind, Clock *clock) {
  if (kind == STREAM_LEGACY)
    clock_join(clock, &context->order.blocking);
  else if (kind != STREAM_NON_BLOCKING)
    clock_join(clock, &context->order.legacy.clock);
}

static void publish(Context *context, const Stream *stream) {
  StreamKind kind = stream->name.kind;
  if (kind == STREAM_BLOCKING || kind == STREAM_PER_THREAD)
    clock_join(&context->order.blocking, &stream->clock);
  clock_join(&context->order.all, &stream->clock);
}

const Clock *order_queue(Context *context, Stream *stream, const Clock *awaited) {
  follow_implicitly(context, stream->name.kind, &stream->clock);
  if (awaited) clock_join(&stream->clock, awaited);
  publish(context, stream);
  return &stream->clock;
}

CUresult order_wait_for_stream(const Context *context, const Stream *stream) {
  Clock clock = stream->clock;
  follow_implicitly(context, stream->name.kind, &clock);
  return history_wait(&clock);
}

CUresult order_query_stream(const Context *context, Stream *stream) {
  Clock clock = stream->clock;
  follow_implicitly(context, stream->name.kind, &clock);
  return history_query(&clock, &stream->was_busy);
}

static bool take_turns(StreamName a, StreamName b) {
  if (a.identity == b.identity) return true;
  if (a.kind == STREAM_NON_BLOCKING || b.kind == STREAM_NON_BLOCKING) return false;
  return a.kind == STREAM_LEGACY || b.kind == STREAM_LEGACY;
}

static bool must_wait(const Context *context, StreamName stream) {
  for (const Working *other = all_working; other; other = other->next)
    if (other->context == context && take_turns(other->stream, stream)) return true;
  return false;
}

// Two host threads that use one stream do not run their work at once.
static CUresult begin_work(Context *context, CUstream handle, Stream **stream) {
  if (order_is_working()) order_end_work();
  TRY(order_find_stream(context, handle, stream));
  while (must_wait(context, (*stream)->name)) {
    driver_wait_for_work();
    TRY(order_find_stream(context, handle, stream));
  }
  working = (Working){all_working, context, (*stream)->name};
  all_working = &working;
  return CUDA_SUCCESS;
}

bool order_is_working(void) {
  return working.context;
}

void order_end_work(void) {
  Working **link = &all_working;
  while (*link != &working) link = &(*link)->next;
  *link = working.next;
  working.context = NULL;
  history_watch(unwatched);
  unwatched = (Ticket){0};
  driver_announce_work_ended();
}

static CUresult add_work(Context *context, Stream *stream, Work *work, Ticket *ticket) {
  follow_implicitly(context, stream->name.kind, &stream->clock);
  work->stream = stream->name;
  CUresult result = history_add(work, &stream->clock, ticket);
  publish(context, stream);
  return result;
}

CUresult order_begin_kernel(Context *context, CUstream handle) {
  Stream *stream;
  TRY(begin_work(context, handle, &stream));
  if (driver_settings()->checks) host_watch_count_kernel(1);
  return CUDA_SUCCESS;
}

CUresult order_end_kernel(Context *context, CUstream handle, const Kernel *kernel, Footprint *footprint,
                          Handover handover) {
  if (!driver_settings()->checks) return CUDA_SUCCESS; // and the footprint is empty
  Work work = {.kernel = kernel, .footprint = *footprint, .handover = handover};
  *footprint = (Footprint){0};
  footprint_seal(&work.footprint);
  host_watch_forget_overwritten(&work.footprint);
  host_watch_count_kernel(-1);
  // A launch that failed has no kernel, and another thread may have destroyed the stream.
  Stream *stream;
  if (kernel && !order_find_stream(context, handle, &stream))
    return add_work(context, stream, &work, &unwatched);
  footprint_free(&work.footprint);
  return CUDA_SUCCESS;
}

typedef enum { PLACE_NONE, PLACE_PAGEABLE, PLACE_PINNED, PLACE_DEVICE } Place;

static Place place_of(uint64_t address) {
  if (!address) return PLACE_NONE;
  if (memory_is_device_address(address)) return PLACE_DEVICE;
  return memory_find(address) ? PLACE_PINNED : PLACE_PAGEABLE;
}

static void add_rows(Footprint *footprint, const Transfer *transfer, TransferEnd end, bool writes) {
  if (place_of(end.address) < PLACE_PINNED) return;
  for (uint64_t slice = 0; !slice || slice < transfer->slices; slice++)
    for (uint64_t row = 0; !row || row < transfer->rows; row++)
      footprint_add_range(footprint, (Site){.writes = writes},
                          end.address + slice * end.slice_pitch + row * end.pitch, transfer->width);
}

// The context of a device's memory, which starts with its MemoryOwner. Else NULL.
static const Context *context_owning(uint64_t address) {
  const Allocation *allocation = memory_is_device_address(address) ? memory_find(address) : NULL;
  return allocation ? (const Context *)allocation->owner : NULL;
}

// Whether the call returns only once its work is done. One that ends in pageable memory always does.
static bool completes_at_once(const Transfer *transfer, Place to, Place from) {
  if (to == PLACE_PAGEABLE) return true;
  if (to == PLACE_PINNED) return transfer->synchronous || from == PLACE_PAGEABLE || from == PLACE_PINNED;
  return transfer->synchronous && from == PLACE_PINNED;
}

CUresult order_transfer(Context *context, const Transfer *transfer) {
  Stream *stream;
  TRY(begin_work(context, transfer->stream, &stream));
  if (!driver_settings()->checks) return CUDA_SUCCESS;
  Place to = place_of(transfer->to.address), from = place_of(transfer->from.address);
  // A synchronous copy between contexts keeps order with everything in them. That is taken as a wait.
  const Context *target = context_owning(transfer->to.address),
                *source = context_owning(transfer->from.address);
  bool joins_contexts = transfer->synchronous && target && source && target != source;
  const Context *joined[] = {context, target, source};
  for (size_t i = 0; joins_contexts && i < COUNT_OF(joined); i++) TRY(history_wait(&joined[i]->order.all));
  // From pageable memory it waits for the stream, but returns once the bytes are staged.
  if (transfer->synchronous && from == PLACE_PAGEABLE) TRY(order_wait_for_stream(context, stream));

  Work work = {.is_fill = from == PLACE_NONE};
  memcpy(work.caller, caller, sizeof caller);
  add_rows(&work.footprint, transfer, transfer->to, true);
  add_rows(&work.footprint, transfer, transfer->from, false);
  footprint_seal(&work.footprint);
  TRY(add_work(context, stream, &work, &unwatched));
  return joins_contexts || completes_at_once(transfer, to, from) ? history_wait(&stream->clock)
                                                                 : CUDA_SUCCESS;
}
