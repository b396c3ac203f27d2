local cases = require "sim.cases"
local support = require "support"

local kernels = cases.module("faulty")
local path = support.source_dir .. "/tests/sim/faulty.cu"

local function marked_line(name)
  local before = assert(support.read(path):match("^(.*)// " .. name .. "\n"))
  return select(2, before:gsub("\n", "")) + 1
end

local BARRIER = "a barrier that this thread can never reach"

-- A kernel, then what its report must say.
local FAULTS = {
  { "past_the_end", "block (1, 0, 0), thread (37, 0, 0)", "out-of-bounds write of 4 bytes at offset 16384" },
  { "before_the_start", "thread (0, 0, 0)", "out-of-bounds read of 4 bytes at offset -4, before the start" },
  { "misaligned", "misaligned write of 8 bytes at offset 4" },
  { "atomic_on_null", "a null pointer" },
  { "shared_overflow", "thread (32, 0, 0)", "offset 128, past the end of the shared variable 'first' of 128 bytes" },
  { "local_overflow", "thread (8, 0, 0)", "past the end of the thread's local memory" },
  { "after_free", "use after free" },
  { "uninitialised", "thread (13, 0, 0)", "uninitialised shared memory in the shared variable 'slot'" },
  { "uninitialised_argument", "thread (3, 0, 0)", "uninitialised shared memory" },
  { "uninitialised_printed", "thread (2, 0, 0)", "uninitialised shared memory" },
  { "stale_from_last_block", "block (1, 0, 0)", "uninitialised shared memory" },
  { "uninitialised_counter", "uninitialised shared memory" },
  { "missing_barrier", "thread (32, 0, 0): shared-memory race: it reads offset 0", "which thread (0, 0, 0) wrote" },
  { "reads_ahead", "thread (0, 0, 0): read of uninitialised", "a barrier after the write is missing" },
  { "missing_syncwarp", "shared-memory race" },
  { "overwrites_early", "shared-memory race: it writes" },
  { "lost_updates", "shared-memory race" },
  { "global_histogram", "global-memory race: it writes 4 bytes at offset 0", "(argument 1)", "no barrier between" },
  { "stencil_in_place", "global-memory race", "offset 124", "thread (31, 0, 0)", "blocks run in any order" },
  { "shifts_in_place", "global-memory race", "offset 4", "of block (" },
  { "ignores_the_block", "global-memory race: it writes 1 byte at offset 0" },
  { "clears_then_adds", "global-memory race" },
  { "reads_the_total_early", "global-memory race" },
  { "fence_as_barrier", "global-memory race" },
  { "flag_without_fence", "global-memory race", "a flag orders them only after a __threadfence()" },
  { "counts_too_soon", "shared-memory race", "which thread (0, 0, 0) wrote" },
  { "merges_early", "shared-memory race" },
  { "sums_a_partial_warp", "thread (4, 0, 0): shuffle from a lane that has ended" },
  { "barrier_for_too_many", "barrier 1 for 96 threads" },
  { "conditional_barrier", "thread (16, 0, 0)", BARRIER },
  { "last_barrier", "thread (16, 0, 0)", BARRIER },
  { "barrier_and_work", "thread (16, 0, 0)", BARRIER },
  { "barrier_in_uneven_loop", "thread (36, 0, 0)", BARRIER },
  { "two_barriers", "thread (32, 0, 0)", BARRIER },
  { "barrier_against_shuffle", BARRIER, "waits for other lanes" },
  { "outside_own_mask", "lane 16 is not in the mask 0x0000ffff" },
  { "failed_assertion", "thread (41, 0, 0)", "assertion failed: threadIdx.x != 41" },
  { "endless_recursion", "stack overflow" },
  { "large_recursion", "stack overflow", "1024 bytes" },
  { "texture", "0x0 is no texture object" },
}

describe("the simulator", function()
  for _, fault in ipairs(FAULTS) do
    local name = fault[1]
    cases.it(("reports %s at its line, and stays usable"):format(name), function()
      support.raises(function() cases.run(kernels()[name], { grid = 2, block = 64 }, 64) end,
        ("kernel '%s'"):format(name), ("faulty.cu:%d"):format(marked_line(name)), table.unpack(fault, 2))
      assert.same({ 0, 1, 2 }, cases.run(kernels().sound, { grid = 1, block = 3 }, 3))
    end)
  end

  cases.it("names kernels and variables as their source does", function()
    support.raises(function() cases.run(kernels()["outer::named"], { grid = 1, block = 2 }, 1) end,
      "kernel 'outer::named' at", "a __device__ variable of 4 bytes ('outer::tally')")
  end)

  cases.it("does not take a return by a macro, an overload or inline PTX for a missed barrier", function()
    local work = " __syncthreads(); out[threadIdx.x] = 1; }\n"
    for _, source in ipairs({
      "#define STOP return\n#define ONLY(c) if (!(c)) STOP\n__global__ void k(int *out) { ONLY(threadIdx.x < 2);",
      "__global__ void k(float *) {}\n__global__ void k(int *out) { if (threadIdx.x >= 2) return;",
      '__device__ void stop() { asm("exit;"); }\n__global__ void k(int *out) { if (threadIdx.x >= 2) stop();',
    }) do
      local m = require("kiln").load { cuda = source .. work }
      assert.same({ 1, 1, 0 }, cases.run(m.k, { grid = 1, block = 64 }, 3))
    end
  end)

  cases.it("with checks off passes over races, but still stops at bad addresses and deadlocks", function()
    local code = ([[
      local kiln = require "kiln"
      local m = kiln.load { name = "faulty", sources = { %q } }
      for name in ("missing_barrier global_histogram uninitialised past_the_end shared_overflow two_barriers")
        :gmatch("%%S+") do
        local data = kiln.zeros({ 64 }, "int32", "cuda")
        io.write(tostring((pcall(function() m[name] { grid = 2, block = 64 }(data); data:to("cpu") end))), " ")
      end
    ]]):format(path)
    assert.equal("true true true false false false ", support.eval(code, { KILN_SIM_CHECKS = "0" }))
  end)
end)
