-- concat({ x, y, ... }, axis): joins tensors of any one dtype along an axis.
local kiln = require "kiln"
local packs = dofile(kiln.op {}.root .. "/../common/packs.lua")

local DTYPES = {
  "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
  "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
}

-- From here on threads can share the output's rows, and write each whole.
local MANY_ROWS = 64

---@return any never so that it can end an `or`
local function fail(message, ...)
  error("concat: " .. message:format(...), 0)
end

---@return integer axis from 0
local function check_axis(axis, rank)
  if kiln.is_tensor(axis) then
    if axis:numel() ~= 1 then fail("argument 'axis': expected one element, got %d", axis:numel()) end
    axis = axis:item()
  end
  local index = type(axis) == "number" and math.tointeger(axis)
    or fail("argument 'axis': expected an integer or a one-element tensor, got %s", axis)
  if index < -rank or index >= rank then fail("axis %d is out of range for tensors with %d axes", index, rank) end
  return index % rank
end

---@return table parts contiguous, and alike but for their extent along the axis
---@return integer axis
local function check_parts(xs, axis)
  if type(xs) ~= "table" or #xs == 0 then
    fail("argument 'xs': expected a list of at least one tensor, got %s",
      type(xs) == "table" and "none" or kiln.is_tensor(xs) and "a tensor" or type(xs))
  end
  for key in next, xs do -- a tensor past a hole, or at [0], would be left out without a word
    if key ~= "n" and (math.type(key) ~= "integer" or key < 1 or key > #xs) then
      fail("argument 'xs': expected a list, with keys from 1 to its length, but it has the key %s", key)
    end
  end
  local check = kiln.checker("concat")
  local parts = { check("xs[1]", xs[1]) }
  local pattern = parts[1].shape
  axis = check_axis(axis, #pattern)
  for index = 2, #xs do
    pattern[axis + 1] = "N" .. index
    parts[index] = check(("xs[%d]"):format(index), xs[index], pattern, parts[1].dtype)
  end
  return parts, axis
end

local function product(shape, first, last)
  local result = 1
  for index = first, last do result = result * shape[index] end
  return result
end

return kiln.op {
  name = "concat",
  sources = { "concat.c", "concat.cu" },
  dtypes = DTYPES,
  lua_files = { "../common/packs.lua" },
  wrap = function(native)
    local place = kiln.by_device(native, "concat_place")

    local function fill(whole, parts, axis, edges)
      local shape, widths = whole.shape, {}
      local rows, inner = product(shape, 1, axis), product(shape, axis + 2, #shape)
      local stride = shape[axis + 1] * inner
      for index, part in ipairs(parts) do widths[index] = part:size(axis) * inner end
      if rows >= MANY_ROWS and whole.device == "cpu" then
        return native.concat_weave(whole, parts, widths, #parts, rows, stride)
      end
      for index, width in ipairs(widths) do
        local threads = packs.threads(rows * width, whole.dtype)
        if threads > 0 then place(threads, parts[index], whole, rows, width, stride, edges[index] * inner) end
      end
    end

    return {
      concat = kiln.differentiable {
        name = "concat",
        forward = function(ctx, xs, any_axis)
          local parts, axis = check_parts(xs, any_axis)
          local shape, edges = parts[1].shape, { 0 }
          for index, part in ipairs(parts) do edges[index + 1] = edges[index] + part:size(axis) end
          shape[axis + 1] = edges[#edges]
          local whole = kiln.empty(shape, parts[1].dtype, parts[1].device)
          fill(whole, parts, axis, edges)
          ctx.axis, ctx.edges = axis, edges
          return whole
        end,
        backward = function(ctx, dwhole)
          local dparts = {}
          for index = 1, #ctx.edges - 1 do
            dparts[index] = dwhole:slice(ctx.axis, ctx.edges[index], ctx.edges[index + 1])
          end
          return dparts, nil
        end,
      },
    }
  end,
}
