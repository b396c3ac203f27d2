-- What the specs of the detection ops share: golden cases, plain references, random inputs and comparisons.
local kiln = require "kiln"
local support = require "support"

local M = {}

M.NAN, M.INF = 0 / 0, math.huge

-- A function that reads the arrays of one golden case by role.
function M.golden(folder, case)
  local stem = ("%s/tests/data/%s/%s."):format(support.source_dir, folder, case)
  return function(role) return kiln.read(stem .. role .. ".npy") end
end

-- The plain references of the named ops, as one module.
function M.reference(...)
  local sources = {}
  for index, name in ipairs({ ... }) do sources[index] = ("%s/ops/%s/reference.c"):format(support.source_dir, name) end
  return kiln.load { name = "reference", sources = sources, dtypes = { "float32", "float64" }, compiler = "tcc" }
end

function M.uniform(low, high)
  return low + (high - low) * math.random()
end

function M.pick(choices)
  return choices[math.random(#choices)]
end

-- A tensor whose rows are row(1) to row(count).
function M.rows(count, dtype, row)
  local rows = {}
  for index = 1, count do rows[index] = row(index) end
  return kiln.tensor(rows, dtype)
end

-- The same values, laid out column by column.
function M.strided(tensor)
  return tensor:transpose(0, 1):contiguous():transpose(0, 1)
end

local function flat(tensor)
  return tensor:detach():to("cpu"):contiguous():reshape({ tensor:numel() }):totable()
end

-- Raises unless the shapes agree and every element is within `tolerance` (default 0). NaN matches NaN.
function M.same(expected, actual, tolerance, label)
  local wanted, got = table.concat(expected.shape, "x"), table.concat(actual.shape, "x")
  if wanted ~= got then error(("%s: expected shape %s, got %s"):format(label or "result", wanted, got), 2) end
  local values = flat(actual)
  for index, value in ipairs(flat(expected)) do
    local other = values[index]
    if not (value == other or math.abs(value - other) <= (tolerance or 0) or value ~= value and other ~= other) then
      error(("%s: element %d should be %.17g, but is %.17g"):format(label or "result", index - 1, value, other), 2)
    end
  end
end

-- Runs `code`, which sees `kiln` and the op's module `m` and returns tensors, on libtcc with one thread and on
-- the optimised tier with three, and raises unless the results are identical.
function M.same_on_any_tier_and_threads(op_name, code)
  local folder = support.folder()
  for compiler, threads in pairs({ tcc = "1", cc = "3" }) do
    support.eval(([[
      local kiln = require "kiln"
      local m = require(%q):extend { compiler = %q, with_cuda = false }:load()
      kiln.seed(1)
      local results = {}
      for index, tensor in ipairs({ (function() %s end)() }) do results["result" .. index] = tensor:detach() end
      kiln.write(%q, results)
    ]]):format("kiln.ops." .. op_name, compiler, code, ("%s/%s.npz"):format(folder, compiler)),
      { KILN_NUM_THREADS = threads })
  end
  local first, second = kiln.read(folder .. "/tcc.npz"), kiln.read(folder .. "/cc.npz")
  assert(next(first), "the code returned nothing")
  for name, tensor in pairs(first) do M.same(tensor, second[name], 0, name) end
end

return M
