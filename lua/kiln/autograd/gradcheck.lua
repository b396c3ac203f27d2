-- Compares the whole Jacobian that backward gives with central differences. A complex element counts as two real
-- numbers, in inputs and results alike.
local core = require "kiln.core.tensor"
local backward = require "kiln.autograd.backward"
local graph = require "kiln.autograd.graph"
local nested = require "kiln.autograd.nested"

local M = {}

local single = { eps = 1e-3, rtol = 1e-2, atol = 1e-3, roundoff = 2 ^ -24 }
local double = { eps = 1e-6, rtol = 1e-4, atol = 1e-6, roundoff = 2 ^ -53 }
local precisions = { float32 = single, complex64 = single, float64 = double, complex128 = double }

-- The gradient fed to backward. It is not 1, so that a backward that ignores it is caught.
local WEIGHT = -0.5

---@alias kiln.Placed { tensor: kiln.Tensor, path: any[] }

---@param tensor kiln.Tensor
---@return boolean
local function is_complex(tensor)
  return tensor.dtype:find("^complex") ~= nil
end

---@param tensor kiln.Tensor
---@return number[]
local function real_numbers(tensor)
  local elements = tensor:detach():to("cpu"):reshape(-1):totable()
  if not is_complex(tensor) then return elements end
  local numbers = {}
  for index, pair in ipairs(elements) do numbers[2 * index - 1], numbers[2 * index] = pair[1], pair[2] end
  return numbers
end

---Sets one of the real numbers of a contiguous tensor, and returns it as it is stored.
---@param tensor kiln.Tensor
---@param index integer from 1, as in real_numbers
---@param value number
---@return number
local function set_number(tensor, index, value)
  local flat = tensor:detach():reshape(-1)
  if not is_complex(tensor) then
    flat[index - 1] = value
    return flat[index - 1]
  end
  local position, part = (index - 1) // 2, (index - 1) % 2 + 1
  local pair = flat[position]
  pair[part] = value
  flat[position] = pair
  return flat[position][part]
end

---@param kind string
---@param place kiln.Placed
---@param index integer
---@return string
local function number_text(kind, place, index)
  local text = ("%s %s"):format(kind, nested.text(place.path))
  if not is_complex(place.tensor) then return ("element %d of %s"):format(index - 1, text) end
  return ("the %s part of element %d of %s"):format(index % 2 == 1 and "real" or "imaginary", (index - 1) // 2, text)
end

---The float and complex tensors among some values, in a fixed order.
---@param values table
---@return kiln.Placed[]
local function find_inexact(values)
  local found = {}
  nested.map(values, function(tensor, path)
    if graph.inexact[tensor.dtype] then found[#found + 1] = { tensor = tensor, path = path } end
    return tensor
  end)
  table.sort(found, function(a, b) return nested.text(a.path) < nested.text(b.path) end)
  return found
end

---Copies the arguments, with a new leaf for each tensor to check: those that require gradients, or else all.
---@param inputs table
---@return table arguments, kiln.Placed[] leaves
local function make_leaves(inputs)
  local any_marked, leaves = false, {}
  for _, input in ipairs(find_inexact(inputs)) do any_marked = any_marked or input.tensor.requires_grad end
  local arguments = nested.map(inputs, function(tensor)
    if not graph.inexact[tensor.dtype] or any_marked and not tensor.requires_grad then return tensor end
    local leaf = tensor:detach():clone()
    leaf.requires_grad = true
    return leaf
  end)
  for _, input in ipairs(find_inexact(arguments)) do
    if input.tensor.requires_grad then leaves[#leaves + 1] = input end
  end
  if #leaves == 0 then error("kiln.gradcheck: no input is a float or complex tensor", 0) end
  return arguments, leaves
end

---For each real number of a result, the derivatives by each leaf's real numbers. Absent ones are 0.
---@param result kiln.Tensor
---@return table<kiln.History, number[]>[]
local function jacobian_rows(result)
  local rows = {}
  for index = 1, #real_numbers(result) do
    rows[index] = {}
    if result.requires_grad then
      local gradient = core.zeros_like(result)
      set_number(gradient, index, WEIGHT)
      for leaf, total in next, backward.propagate(result, gradient, true) do rows[index][leaf] = real_numbers(total) end
    end
  end
  return rows
end

---@param places kiln.Placed[]
---@param precision table the lowest so far
---@return table
local function lowest_precision(places, precision)
  for _, place in ipairs(places) do
    local own = precisions[place.tensor.dtype]
    if not own then error(("kiln.gradcheck: %s is too coarse; use float64"):format(place.tensor.dtype), 0) end
    if own.eps > precision.eps then precision = own end
  end
  return precision
end

---@param places kiln.Placed[]
---@return boolean
local function is_empty(places)
  for _, place in ipairs(places) do
    if place.tensor:numel() > 0 then return false end
  end
  return true
end

---@class kiln.Gradcheck
---@field evaluate fun(): kiln.Placed[]
---@field results kiln.Placed[]
---@field jacobians table[] by result
---@field eps number
---@field rtol number
---@field atol number
---@field roundoff number

---@param check kiln.Gradcheck
---@return number[][] by result
local function evaluate_numbers(check)
  local numbers = {}
  for position, result in ipairs(graph.paused(check.evaluate)) do numbers[position] = real_numbers(result.tensor) end
  return numbers
end

---Moves one number of a leaf each way, and describes the first derivative that disagrees.
---@param check kiln.Gradcheck
---@param leaf kiln.Placed
---@param index integer
---@param value number
---@return string?
local function check_column(check, leaf, index, value)
  local step, history = math.max(check.eps, 16 * check.roundoff * math.abs(value)), core.history(leaf.tensor)
  local high = set_number(leaf.tensor, index, value + step)
  local above = evaluate_numbers(check)
  local width = high - set_number(leaf.tensor, index, value - step)
  local below = evaluate_numbers(check)
  set_number(leaf.tensor, index, value)
  for position, rows in ipairs(check.jacobians) do
    for row_index, row in ipairs(rows) do
      local upper, lower = above[position][row_index], below[position][row_index]
      local measured, claimed = (upper - lower) / width, row[history] and row[history][index] / WEIGHT or 0
      local noise = check.roundoff * (math.abs(upper) + math.abs(lower)) / width
      local agrees = math.abs(claimed - measured) <= check.atol + check.rtol * math.abs(measured) + noise
      if not agrees or math.abs(measured) == math.huge then
        return ("kiln.gradcheck: for %s by %s, backward gives %.9g but differences give %.9g"):format(
          number_text("result", check.results[position], row_index), number_text("argument", leaf, index),
          claimed + 0.0, measured)
      end
    end
  end
end

---@param fn function
---@param inputs table
---@param options { eps?: number, rtol?: number, atol?: number }
---@return boolean, string?
function M.check(fn, inputs, options)
  if not graph.recording() then error("kiln.gradcheck: gradients are off inside kiln.no_grad", 0) end
  local arguments, leaves = make_leaves(inputs)
  local check = { jacobians = {} }
  function check.evaluate()
    return find_inexact(table.pack(fn(table.unpack(arguments, 1, inputs.n or #inputs))))
  end
  check.results = check.evaluate()
  if #check.results == 0 then error("kiln.gradcheck: the function returned no float or complex tensor", 0) end
  if is_empty(leaves) or is_empty(check.results) then
    error(("kiln.gradcheck: there is nothing to check, since the %s have no elements")
      :format(is_empty(leaves) and "inputs" or "results"), 0)
  end
  for key, default in pairs(lowest_precision(check.results, lowest_precision(leaves, double))) do
    check[key] = options[key] or default
  end
  for position, result in ipairs(check.results) do check.jacobians[position] = jacobian_rows(result.tensor) end
  for _, leaf in ipairs(leaves) do
    for index, value in ipairs(real_numbers(leaf.tensor)) do
      local disagreement = check_column(check, leaf, index, value)
      if disagreement then return false, disagreement end
    end
  end
  return true
end

return M
