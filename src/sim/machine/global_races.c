// Within a block, accesses are ordered as races.c orders those to shared memory. Between blocks, an access
// is ordered before another if some thread has fenced since, and the other's block has then made an atomic or
// volatile read. That is coarser than the truth, so a race may be missed but none is invented.
//
// History is kept in pages that are made on first use, up to a limit, and belong to one size of element.
#include "sim/machine/global_races.h"

#include <stdio.h>
#include <stdlib.h>

#include "os/thread.h"
#include "sim/machine/races.h"

enum {
  PAGE_BITS = 8,
  PAGE_CELLS = 1 << PAGE_BITS,
  BUCKET_BITS = 12,
  MAX_HISTORY = 128 << 20, // bytes
  // Most of what a kernel reads is input. A worker records this many reads of allocations that the launch has
  // not written to, which is all of a small launch's, and then passes over them.
  INPUT_READS = 1 << 16,
  WRITTEN_FLAGS = 256,
};

// `time` and `releases` may wrap, which only makes the access seem older.
typedef struct {
  uint32_t time; // in its block; 0 for no access
  uint32_t block, instruction;
  uint32_t releases : 20, thread : 10;
  uint32_t strong : 1;
  uint32_t repeated : 1; // a write of the value that another thread had written
} Access;

typedef struct Page {
  struct Page *next;
  uint64_t key;
  Access (*reads)[2]; // made on the first read
  Access writes[PAGE_CELLS];
} Page;

typedef struct {
  atomic_bool locked;
  Page *pages;
} Bucket;

struct GlobalRaces {
  Bucket buckets[1 << BUCKET_BITS];
  atomic_bool written[WRITTEN_FLAGS]; // by allocation; several may share a flag
  _Atomic size_t size;
};

// One instruction's way through the history. It holds the lock of the page that it is at.
typedef struct {
  GlobalRaces *races;
  Warp *warp;
  const Instruction *instruction;
  Access present;
  unsigned size, size_shift;
  uint64_t address, key;
  Bucket *bucket;
  Page *page; // NULL if there is no room for it
} Visit;

GlobalRaces *global_races_create(void) {
  return calloc(1, sizeof(GlobalRaces));
}

void global_races_destroy(GlobalRaces *races) {
  for (size_t i = 0; races && races->size && i < COUNT_OF(races->buckets); i++) {
    for (Page *page = races->buckets[i].pages, *next; page; page = next) {
      next = page->next;
      free(page->reads);
      free(page);
    }
  }
  free(races);
}

void global_races_release(Block *block) {
  block->launch->releases++;
}

void global_races_acquire(Block *block) {
  block->acquired = block->launch->releases + 1;
  atomic_bool *acquires = &block->launch->request.trace->acquires;
  if (!*acquires) *acquires = true;
}

static void *allocate_history(GlobalRaces *races, size_t size) {
  if (races->size + size > MAX_HISTORY) return NULL;
  races->size += size;
  return calloc(1, size);
}

ALWAYS_INLINE Visit visit_start(Warp *warp, const Instruction *instruction, unsigned size) {
  const Block *block = warp->block;
  Access present = {races_time(block->races), (uint32_t)block->number,
                    (uint32_t)(instruction - warp->program->code.items), block->launch->releases & 0xfffff,
                    .strong = (instruction->flags & (FLAG_STRONG | FLAG_PEEK | FLAG_UNCACHED)) != 0};
  return (Visit){block->launch->races,          warp,    instruction, present, size,
                 (unsigned)__builtin_ctz(size), .key = 0};
}

static bool visit_end(const Visit *visit) {
  if (visit->bucket) atomic_store_explicit(&visit->bucket->locked, false, memory_order_release);
  return !visit->warp->block->failed;
}

static void turn_to_page(Visit *visit, uint64_t key) {
  visit_end(visit);
  Bucket *bucket = visit->bucket = &visit->races->buckets[key * 0x9e3779b97f4a7c15U >> (64 - BUCKET_BITS)];
  while (atomic_exchange_explicit(&bucket->locked, true, memory_order_acquire)) thread_yield();
  Page *page = bucket->pages;
  while (page && page->key != key) page = page->next;
  if (!page && (page = allocate_history(visit->races, sizeof *page))) {
    page->key = key;
    page->next = bucket->pages;
    bucket->pages = page;
  }
  visit->key = key;
  visit->page = page;
}

// Moves to an address, and gives its cell in the page.
ALWAYS_INLINE unsigned visit_address(Visit *visit, unsigned lane, uint64_t address) {
  visit->address = address;
  visit->present.thread = (visit->warp->index * WARP_SIZE + lane) & (LIMIT_BLOCK_THREADS - 1);
  uint64_t index = visit->address >> visit->size_shift, key = index >> PAGE_BITS << 4 | visit->size;
  if (key != visit->key) turn_to_page(visit, key);
  return index % PAGE_CELLS;
}

ALWAYS_INLINE unsigned visit_element(Visit *visit, unsigned lane, unsigned element) {
  return visit_address(
      visit, lane, access_address(visit->warp, visit->instruction, lane) + (uint64_t)element * visit->size);
}

// A block may learn of an atomic or volatile access by reading its effect, as the last to take a ticket does.
ALWAYS_INLINE bool ordered(const Visit *visit, Access earlier) {
  const Block *block = visit->warp->block;
  if (!earlier.time || (earlier.strong && block->acquired)) return true;
  if (earlier.block != visit->present.block) return earlier.releases + 1U < block->acquired;
  return earlier.thread == visit->present.thread ||
         races_ordered(block->races, earlier.time, earlier.thread, visit->present.thread);
}

ALWAYS_INLINE bool conflicts(const Visit *visit, Access earlier) {
  return !(earlier.strong && visit->present.strong) && !ordered(visit, earlier);
}

// A block that has read atomically may have meant that to order it, as with a ticket or a flag.
static const char *missing_order(const Block *block, bool same_block) {
  if (same_block) return "with no barrier between";
  if (!block->acquired) return "and blocks run in any order";
  return "and blocks run in any order: a ticket or a flag orders them only after a __threadfence()";
}

static void report_race(const Visit *visit, const char *verb, Access earlier) {
  const Block *block = visit->warp->block;
  bool same_block = earlier.block == visit->present.block;
  (void)FINDING(visit->warp, visit->instruction, &visit->warp->program->code.items[earlier.instruction],
                visit->present.thread % WARP_SIZE,
                "global-memory race: it %s %u byte%s %s, which %s%s%s %s, %s", verb, visit->size,
                visit->size == 1 ? "" : "s", describe_global(block->launch, visit->address, visit->size).text,
                describe_thread(block, earlier.thread).text, same_block ? "" : " of ",
                same_block ? "" : describe_block(block->launch, earlier.block).text,
                describe_access(visit->warp->program, earlier.instruction).text,
                missing_order(block, same_block));
}

// A cell's two reads; NULL if there is no room for them.
ALWAYS_INLINE Access *reads_of(const Visit *visit, unsigned cell) {
  Page *page = visit->page;
  if (!page->reads) page->reads = allocate_history(visit->races, PAGE_CELLS * sizeof *page->reads);
  return page->reads ? page->reads[cell] : NULL;
}

// Of many unordered readers two are kept, from different blocks if there are such.
ALWAYS_INLINE void record_read(const Visit *visit, unsigned cell) {
  Page *page = visit->page;
  if (!page->writes[cell].repeated && conflicts(visit, page->writes[cell]))
    report_race(visit, "reads", page->writes[cell]);
  Access *reads = reads_of(visit, cell);
  if (!reads) return;
  if (ordered(visit, reads[0]))
    reads[0] = visit->present;
  else if (!reads[1].time || reads[1].block == reads[0].block || visit->present.block != reads[0].block)
    reads[1] = visit->present;
}

// Threads that write one value to one place, as when many raise a flag, do not race.
ALWAYS_INLINE void record_write(const Visit *visit, unsigned cell, bool same_value) {
  Page *page = visit->page;
  Access last = page->writes[cell];
  page->writes[cell] = visit->present;
  if (same_value && (last.repeated || !ordered(visit, last))) {
    page->writes[cell].repeated = true;
    return;
  }
  if (conflicts(visit, last)) report_race(visit, "writes", last);
  for (int i = 0; page->reads && i < 2; i++)
    if (conflicts(visit, page->reads[cell][i])) report_race(visit, "writes", page->reads[cell][i]);
  // Other threads' atomics still race with a plain write that this one replaces, as they do with a read.
  Access *reads = visit->present.strong && last.time && !last.strong ? reads_of(visit, cell) : NULL;
  if (reads) reads[0] = last;
}

static atomic_bool *written_flag(const Warp *warp, uint64_t address) {
  return &warp->block->launch->races->written[(address >> GLOBAL_WINDOW_BITS) % WRITTEN_FLAGS];
}

static bool records_reads(const Warp *warp, uint64_t address, uint32_t count) {
  if (*written_flag(warp, address)) return true;
  if (warp->block->input_reads >= INPUT_READS) return false;
  warp->block->input_reads += count;
  return true;
}

// Lanes nearly always use one allocation, so the first stands for all.
static void note_written(const Warp *warp, const Instruction *instruction, Lanes lanes) {
  atomic_bool *written = written_flag(warp, access_address(warp, instruction, first_lane(lanes)));
  if (!*written) *written = true;
}

bool global_races_load(Warp *warp, const Instruction *instruction, const Targets *targets) {
  uint32_t count = (uint32_t)__builtin_popcount(targets->global) * instruction->count;
  if (!records_reads(warp, access_address(warp, instruction, first_lane(targets->global)), count))
    return true;
  Visit visit = visit_start(warp, instruction, element_size(instruction));
  FOR_LANES(lane, targets->global) {
    for (unsigned i = 0; i < instruction->count; i++) {
      if (instruction->discarded >> (1 + i) & 1) continue;
      unsigned cell = visit_element(&visit, lane, i);
      if (visit.page) record_read(&visit, cell);
    }
  }
  return visit_end(&visit);
}

bool global_races_update(Warp *warp, const Instruction *instruction, const Targets *targets) {
  note_written(warp, instruction, targets->global);
  Visit visit = visit_start(warp, instruction, element_size(instruction));
  FOR_LANES(lane, targets->global) {
    unsigned cell = visit_element(&visit, lane, 0);
    if (visit.page) record_write(&visit, cell, false);
  }
  return visit_end(&visit);
}

bool global_races_store(Warp *warp, const Instruction *instruction, const Targets *targets) {
  note_written(warp, instruction, targets->global);
  Visit visit = visit_start(warp, instruction, element_size(instruction));
  uint64_t mask = low_bits(visit.size * 8);
  FOR_LANES(lane, targets->global) {
    for (unsigned i = 0; i < instruction->count; i++) {
      unsigned cell = visit_element(&visit, lane, i);
      uint8_t *host = targets->host[lane] + (size_t)i * visit.size;
      uint64_t value = row_of(warp, instruction, 1 + i)[lane] & mask;
      if (visit.page) record_write(&visit, cell, element_load(host, visit.size, __ATOMIC_RELAXED) == value);
      element_store(host, visit.size, value);
    }
  }
  return visit_end(&visit);
}

bool global_races_read_words(Warp *warp, const Instruction *instruction, unsigned lane, uint64_t address,
                             uint32_t size) {
  enum { WORD = 4 };
  if (!records_reads(warp, address, size / WORD)) return true;
  Visit visit = visit_start(warp, instruction, WORD);
  visit.present.strong = false; // its .cg is about caches, not about order
  for (uint32_t at = 0; at + WORD <= size; at += WORD) {
    unsigned cell = visit_address(&visit, lane, address + at);
    if (visit.page) record_read(&visit, cell);
  }
  return visit_end(&visit);
}

Phrase global_races_describe_writer(Warp *warp, const Instruction *instruction, uint64_t address) {
  Phrase phrase = {""};
  for (unsigned size = 1; size <= sizeof(uint64_t); size *= 2) {
    Visit visit = visit_start(warp, instruction, size);
    unsigned cell = visit_address(&visit, 0, address);
    Access write = visit.page ? visit.page->writes[cell] : (Access){0};
    visit_end(&visit);
    if (write.time)
      snprintf(phrase.text, sizeof phrase, "; %.60s of %.60s %.800s",
               describe_thread(warp->block, write.thread).text,
               describe_block(warp->block->launch, write.block).text,
               describe_access(warp->program, write.instruction).text);
  }
  return phrase;
}
