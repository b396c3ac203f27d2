-- Clouds, references and comparisons for the point-cloud specs.
local kiln = require "kiln"
local support = require "support"

local M = {}

local ODD_VALUES = { 0 / 0, math.huge, -math.huge, 1e30, -1e30, 3e38, -0.0 }

-- Each gives one coordinate.
M.LAYOUTS = {
  function() return math.random() end,
  function() return math.random(0, 3) end, -- many ties and repeated points
  function() return 1e6 + math.random() * 4 end, -- where float32 is coarse
  function() return (math.random() - 0.5) * 2 ^ math.random(-70, 60) end, -- squares that underflow
  function() return math.random() < 0.03 and ODD_VALUES[math.random(#ODD_VALUES)] or math.random() end,
  function(axis) return axis == 1 and math.random(-40, 40) or 0 end, -- a line
}

-- A tensor whose elements come from `layout(last_index)`.
function M.fill(shape, dtype, layout)
  local count, values = 1, {}
  for _, extent in ipairs(shape) do count = count * extent end
  for i = 0, count - 1 do values[i + 1] = layout(i % shape[#shape] + 1) end
  return kiln.tensor(values, dtype):reshape(shape)
end

function M.indices(shape, limit, dtype)
  return M.fill(shape, dtype or "int64", function() return math.random(0, limit - 1) end)
end

-- The same values with the last two axes laid out the other way round.
function M.strided(tensor)
  return tensor:transpose(tensor.ndim - 2, tensor.ndim - 1):contiguous():transpose(tensor.ndim - 2, tensor.ndim - 1)
end

-- Calls `trial(layout, dtype)` for every layout and both dtypes, from a fixed seed.
function M.each_layout(trial)
  math.randomseed(6)
  for _, dtype in ipairs({ "float32", "float64" }) do
    for _, layout in ipairs(M.LAYOUTS) do trial(layout, dtype) end
  end
end

local references = {}

function M.reference(op)
  references[op] = references[op] or kiln.load {
    sources = { ("%s/ops/%s/reference.c"):format(support.source_dir, op) },
    dtypes = { "float32", "float64" },
  }
  return references[op]
end

function M.reference_knn(points, queries, k)
  local batch, n, dim = table.unpack(points.shape)
  local shape = { batch, queries:size(1), k }
  local indices, distances = kiln.empty(shape, "int64"), kiln.empty(shape, points.dtype)
  M.reference("knn").knn(points, queries, indices, distances, batch, n, shape[2], dim, k)
  return indices, distances
end

-- Asserts equal shapes and dtypes, and elements that differ by no more than `tolerance`, by default not at all.
function M.same(expected, actual, tolerance)
  local function describe(t) return ("%s[%s]"):format(t.dtype, table.concat(t.shape, ", ")) end
  if describe(expected) ~= describe(actual) then
    error(("expected %s, got %s"):format(describe(expected), describe(actual)), 2)
  end
  local got = actual:detach():to("cpu"):reshape(actual:numel()):totable()
  for i, value in ipairs(expected:detach():to("cpu"):reshape(expected:numel()):totable()) do
    if not (value == got[i] or math.abs(value - got[i]) <= (tolerance or 0)) then
      error(("element %d of %s: expected %.17g, got %.17g"):format(i - 1, describe(actual), value, got[i]), 2)
    end
  end
end

-- Asserts that the tensors which `code` returns are the same with one thread and with three.
function M.same_at_any_thread_count(code)
  local folder = support.folder()
  for _, threads in ipairs({ 1, 3 }) do
    support.eval(([[
      local kiln = require "kiln"
      local named = {}
      kiln.seed(1)
      for index, tensor in ipairs({ (function() %s end)() }) do named["t" .. index] = tensor end
      kiln.write(%q, named)
    ]]):format(code, ("%s/%d.npz"):format(folder, threads)), { KILN_NUM_THREADS = threads })
  end
  local alone, shared = kiln.read(folder .. "/1.npz"), kiln.read(folder .. "/3.npz")
  assert(next(alone), "the code returned nothing")
  for name, tensor in pairs(alone) do M.same(tensor, shared[name]) end
end

return M
