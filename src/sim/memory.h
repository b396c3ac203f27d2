// Device memory, and the layout of the addresses that kernels see.
//
// Each allocation sits alone in the middle of a 64 GiB window, and each shared variable in a window of its
// own, so an address names the object it was derived from even when it is far out of bounds. No such address
// is canonical on a 64-bit host: dereferencing one traps, as it does with a real device.
#ifndef KILN_SIM_MEMORY_H
#define KILN_SIM_MEMORY_H

#include <stdatomic.h>

#include "sim/support.h"

#define GLOBAL_BASE (UINT64_C(1) << 62)
#define GENERIC_SHARED (UINT64_C(1) << 61)
#define GENERIC_LOCAL (UINT64_C(1) << 60)
#define GENERIC_PARAMETER (UINT64_C(1) << 59)
#define DEVICE_MEMORY_SIZE (UINT64_C(8) << 30)

enum { GLOBAL_WINDOW_BITS = 36, GLOBAL_WINDOWS = 1 << 20, SHARED_WINDOW_BITS = 19, SHARED_WINDOWS = 1 << 13 };

typedef enum {
  ALLOCATION_DEVICE,   // cuMemAlloc
  ALLOCATION_VARIABLE, // a module's .global variable
  ALLOCATION_CONSTANT, // a module's .const variable
  ALLOCATION_HEAP,     // malloc in a kernel
  ALLOCATION_PINNED,   // cuMemAllocHost: its address is the host's
  ALLOCATION_ARRAY,    // an array's texels
  ALLOCATION_IMAGE,    // an Image: see images.h
} AllocationKind;

// Where a pinned allocation came from, if not from cuMemHostAlloc.
typedef enum { ORIGIN_PLAIN, ORIGIN_MANAGED, ORIGIN_MANAGED_VARIABLE, ORIGIN_REGISTERED } AllocationOrigin;

// The memory of one context.
typedef struct {
  int device;
  _Atomic uint32_t peers; // devices whose memory its kernels may use, one bit each
  uint64_t heap_used, heap_limit;
  uint64_t stack_limit; // for a thread that recurses
} MemoryOwner;

typedef struct {
  atomic_bool live; // the other fields are valid once this is seen set; `address` and `size` outlast it
  AllocationKind kind;
  AllocationOrigin origin;
  uint64_t address, size;
  uint64_t serial; // how many allocations came before it
  uint8_t *data;
  bool watchable; // pinned, and `data` is a second mapping of the pages at `address`: see os/page_watch.h
  uint64_t used_begin, used_end; // if so: the addresses that the host may use
  MemoryOwner *owner;
  uint32_t next; // in the list of pinned, retired or free windows
} Allocation;

// With checks on, memory that a device leaves undefined holds this byte, so that a kernel that counts on
// zeros goes wrong here as it would there.
enum { FRESH_BYTE = 0xcd };

// Filling a huge allocation would commit pages that the program may never touch.
enum { LARGEST_FILLED = 64 << 20 };

void memory_stop(void);

// New device memory is zeroed. Reports a failure.
CUresult memory_allocate(MemoryOwner *owner, AllocationKind kind, uint64_t size, Allocation **allocation);

// Pinned memory, on which the host's accesses can be told from the device's if the system allows.
CUresult memory_allocate_watchable(MemoryOwner *owner, uint64_t size, Allocation **allocation);

// Makes the caller's own memory a pinned allocation, until memory_free.
CUresult memory_register(MemoryOwner *owner, void *data, uint64_t size);

// No kernel or copy that could use the memory may be running during these three.
void memory_free(Allocation *allocation);
void memory_free_all(const MemoryOwner *owner);
void memory_free_retired(void);

// Ends a heap allocation while kernels run; its bytes stay until memory_free_retired. False if it had ended.
bool memory_retire(Allocation *allocation);
bool memory_has_retired(void);

// The allocation, live or freed, whose window holds `address`, or the pinned one that contains it. Else NULL.
Allocation *memory_find(uint64_t address);

// No kernel or copy may be running.
void memory_each_pinned(const MemoryOwner *owner, void (*visit)(const Allocation *allocation));

// How many allocations there have ever been.
uint64_t memory_allocation_count(void);

uint64_t memory_used(int device);

// Words where an access of `size` bytes lies: "at offset 8, past the end of an allocation of 8 bytes".
void memory_describe(uint64_t address, uint64_t size, char *text, size_t text_size);

// The same for `offset` bytes into any `object` of `object_size` bytes.
void memory_describe_offset(int64_t offset, uint64_t size, const char *object, uint64_t object_size,
                            char *text, size_t text_size);

static inline bool memory_is_device_address(uint64_t address) {
  return (address - GLOBAL_BASE) >> GLOBAL_WINDOW_BITS < GLOBAL_WINDOWS;
}

static inline bool range_holds(uint64_t start, uint64_t size, uint64_t address, uint64_t length) {
  return length <= size && address - start <= size - length;
}

#endif
