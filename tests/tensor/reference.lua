-- Plain references and random cases for the tensor specs.
local busted = require "busted"
local kiln = require "kiln"
local ops = require "support.ops"

local M = {}

M.dtypes = { "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "bfloat16",
  "float32", "float64", "complex64", "complex128" }

-- Calls `block(device, it)` in one `describe` per device. CUDA's cases are pending where it cannot run.
function M.each_device(title, block)
  for _, device in ipairs({ "cpu", "cuda" }) do
    local function it(name, body)
      local reason = ops.lacks(device)
      if reason then return busted.pending(("%s (%s)"):format(name, reason)) end
      busted.it(name, body)
    end
    busted.describe(("%s on %s"):format(title, device), function() block(device, it) end)
  end
end

-- A nested table of the shape, with `value(index)` at each index. Indices count from 1.
function M.build(shape, value, index)
  index = index or {}
  local axis = #index + 1
  if axis > #shape then return value(index) end
  local items = {}
  for position = 1, shape[axis] do
    index[axis] = position
    items[position] = M.build(shape, value, index)
  end
  index[axis] = nil
  return items
end

-- The element that broadcasts to an index.
function M.at(values, shape, index)
  for axis, extent in ipairs(shape) do values = values[extent == 1 and 1 or index[#index - #shape + axis]] end
  return values
end

function M.pick(list)
  return list[math.random(#list)]
end

function M.random_shape(least_rank)
  local shape = {}
  for axis = 1, math.random(least_rank or 0, 4) do shape[axis] = math.random(4) end
  return shape
end

-- A shape that broadcasts to the given one.
function M.smaller_shape(shape)
  local smaller = {}
  for axis = math.random(2) == 1 and 1 or math.random(#shape + 1), #shape do
    smaller[#smaller + 1] = math.random(3) == 1 and 1 or shape[axis]
  end
  return smaller
end

-- A tensor of the values, in a random layout: with gaps, an offset, and two axes swapped.
function M.scattered(values, shape, dtype, device)
  if #shape == 0 or math.random(4) == 1 then return kiln.empty(shape, dtype, device):copy(values) end
  local first, second, stretched, step = math.random(#shape), math.random(#shape), math.random(#shape), math.random(2)
  local room = table.move(shape, 1, #shape, 1, {})
  room[stretched] = room[stretched] * step + 1
  room[first], room[second] = room[second], room[first]
  local swapped = kiln.zeros(room, dtype, device):transpose(first - 1, second - 1)
  return swapped:slice(stretched - 1, 1, nil, step):copy(values)
end

-- Wraps an integer as the dtype does.
function M.wrap(value, dtype)
  local shift = 64 - tonumber(dtype:match("%d+"))
  if shift == 0 then return value end
  return dtype:find("^u") and value << shift >> shift or (value << shift) // (1 << shift)
end

-- Rounds a number to `bits` significant bits, ties to even. It must be in the normal range.
local function round_to_bits(value, bits)
  if value == 0 then return value end
  local unit = 2.0 ^ (math.floor(math.log(math.abs(value), 2)) + 1 - bits)
  local low = math.floor(value / unit)
  local rest = value / unit - low
  return (rest > 0.5 or rest == 0.5 and low % 2 == 1) and (low + 1) * unit or low * unit
end

local significant_bits = { float16 = 11, bfloat16 = 8, float32 = 24 }

-- A real number as an element of the dtype.
function M.element(value, dtype)
  if dtype == "bool" then return value ~= 0 end
  if dtype:find("int") then return M.wrap(value, dtype) end
  if dtype:find("complex") then return { value + 0.0, 0.0 } end
  return significant_bits[dtype] and round_to_bits(value, significant_bits[dtype]) or value + 0.0
end

return M
