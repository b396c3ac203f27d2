-- relu and concat beside a memcpy of the same bytes on the same threads, and beside PyTorch.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local COUNT, SMALL_CALLS = 1 << 24, 20000

local baseline = kiln.load {
  compiler = "cc",
  c = [[
    #include <string.h>
    #include <kiln/op.h>

    static void copy_range(int64_t begin, int64_t end, void *user) {
      float **ends = user;
      memcpy(ends[1] + begin, ends[0] + begin, (end - begin) * sizeof(float));
    }

    kiln_status copy(const float *from KILN_LEN(n), float *to KILN_LEN(n), int64_t n, int threads) {
      float *ends[2] = { (float *)from, to };
      return kiln_parallel_for(n, n / threads, copy_range, ends);
    }
  ]],
}

local relu = require("kiln.ops.relu"):extend({ with_cuda = false }):load()
local concat = require("kiln.ops.concat"):extend({ with_cuda = false }):load()
local big, target, small, parts = kiln.randn({ COUNT }), kiln.zeros({ COUNT }), kiln.randn({ 16 }), {}
for index, part in big:reshape(4, 2048, 2048):each() do parts[index + 1] = part end -- the bytes that memcpy reads
concat.concat({ relu.relu(small) }, 0)
assert(kiln.optimize(relu))
assert(kiln.optimize(concat))

-- The results are left to the collector, as a script would leave them.
local one_thread, all_threads, big_relu, concat0, concat1 = bench.best(30,
  function() baseline.copy(big, target, COUNT, 1) end,
  function() baseline.copy(big, target, COUNT, kiln.num_threads()) end,
  function() relu.relu(big) end,
  function() concat.concat(parts, 0) end,
  function() concat.concat(parts, 1) end)
local memcpy = math.min(one_thread, all_threads)

local small_relu = bench.best(20, function()
  local call, start = relu.relu, os.clock()
  for _ = 1, SMALL_CALLS do call(small) end
  return os.clock() - start -- processor time, as on PyTorch's side, which other work disturbs less
end) / SMALL_CALLS

local torch = {}
local output = bench.run({ bench.python, bench.source_dir .. "/bench/peers/basic.py", kiln.num_threads() })
for case, seconds in output:gmatch("(%w+) (%S+)") do torch[case] = tonumber(seconds) end

for _, case in ipairs({
  { "relu, 16M floats", big_relu, "torch.relu", torch.relu },
  { "concat, 4 x 2048 x 2048 floats, axis 0", concat0, "torch.cat", torch.concat0 },
  { "concat, 4 x 2048 x 2048 floats, axis 1", concat1, "torch.cat", torch.concat1 },
}) do
  bench.at_most(case[1], case[2], "memcpy", memcpy, 1.3)
  bench.faster(table.unpack(case))
end
bench.faster("wrapped relu, 16 floats", small_relu, "torch.relu", torch.small, 2)
