-- Paddle's ops. kiln/paddle/ops.hpp defines an op's kernel and inference functions under hidden names, and this makes
-- one function of them, which takes the op's inputs and then its attributes, and returns its outputs.
local call = require "kiln.core.call"
local declarations = require "kiln.cxx.paddle.declaration"
local system = require "kiln.core.system"
local tensors = require "kiln.core.tensor"

local M = {}

local each = declarations.each

---@class kiln.Item
---@field paddle table<"kernel"|"shape"|"dtype", kiln.cxx.Definition>? the functions of a Paddle op
---@field is_repeated boolean? that op is registered more than once

---@class kiln.paddle.Op: kiln.paddle.Declaration
---@field kernel function
---@field inferences kiln.paddle.Inference[]
---@field is_checked boolean
---@field has_warned boolean?
---@field step function? `run`, as a call that a graph can record
local Op = {}
Op.__index = Op

---@param loaded kiln.cxx.Loaded
---@param definition kiln.cxx.Definition
function M.add(loaded, definition)
  local role, name = definition.name:match("^paddle (%l+) (.*)")
  local item = loaded:function_item(name)
  item.paddle, item.is_registered = item.paddle or {}, true
  item.is_repeated = item.is_repeated or item.paddle[role] ~= nil
  item.paddle[role] = definition
end

---@param format string
function Op:fail(format, ...)
  error(("%s: " .. format):format(self.name, ...), 0)
end

---An output's tensor, or its list of them.
---@param output kiln.paddle.Slot
---@param tensors_given table
---@param first integer
---@param count integer
local function take(output, tensors_given, first, count)
  if not output.is_list then return tensors_given[first] end
  return table.move(tensors_given, first, first + count - 1, 1, {})
end

---@param slots kiln.paddle.Slot[]
---@return integer
local function count_lists(slots)
  local count = 0
  for _, slot in ipairs(slots) do count = count + (slot.is_list and 1 or 0) end
  return count
end

---Shares out what a kernel has returned. It may leave out the outputs that are in place.
---@param results table
---@param returned table
---@param count integer
function Op:place_returned(results, returned, count)
  local slots, lists = self.returned, count_lists(self.returned)
  if count == #self.outputs and count_lists(self.outputs) == 0 then slots = self.outputs end
  local list_length, first = count - #slots + 1, 1
  if lists > 1 then self:fail("a kernel cannot return more than one list") end
  if lists == 0 and count ~= #slots or list_length < 0 then
    self:fail("its kernel returned %d tensors for %d outputs", count, #slots)
  end
  for _, output in ipairs(slots) do
    results[output.position] = take(output, returned, first, list_length)
    first = first + (output.is_list and list_length or 1)
  end
end

---The kernel has worked on a copy of a tensor that is not contiguous, and may have put another tensor in its place.
---@param given kiln.Tensor
---@param result kiln.Tensor?
---@return kiln.Tensor?
local function write_back(given, result)
  if not result or result == given then return result end
  local fits = result.dtype == given.dtype and table.concat(result.shape, " ") == table.concat(given.shape, " ")
  return fits and given:copy(result) and given or result
end

local function contiguous(value)
  return tensors.is_tensor(value) and value:contiguous() or value
end

---Calls the kernel, whose parameters need not be in the order of the arguments.
---@param arguments table
---@return table results by the outputs' positions
function Op:run_kernel(arguments)
  local passed, results = {}, {}
  for _, output in ipairs(self.overwriting) do
    results[output.position] = each(arguments[output.input.position], contiguous)
  end
  for index, slot in ipairs(self.parameters) do
    local output = slot.is_output and slot or slot.output
    if output then passed[index] = results[output.position] else passed[index] = arguments[slot.position] end
  end
  local given, counts = self.kernel(table.unpack(passed, 1, #self.parameters))
  local first = counts[1] + 1
  for index, slot in ipairs(self.giving) do
    local output, count = slot.is_output and slot or slot.output, counts[index + 1]
    if output and count > 0 then results[output.position] = take(output, given, first, count) end
    first = first + count
  end
  if counts[1] > 0 or self.returned[1] then self:place_returned(results, given, counts[1]) end
  for _, output in ipairs(self.overwriting) do
    results[output.position] = each(arguments[output.input.position], write_back, results[output.position])
  end
  return results
end

---Paddle gives the kernel's result whatever was inferred, and many ops that work there infer something else. So that is
---an error only with `check`.
---@param problem string
function Op:report(problem)
  if self.is_checked then self:fail("%s", problem) end
  if not self.has_warned then system.log(("%s: warning: %s"):format(self.name, problem)) end
  self.has_warned = true
end

---@param arguments table from table.pack
---@return table results by the outputs' positions
function Op:run(arguments)
  if arguments.n > #self.arguments then self:fail("expected %d arguments, got %d", #self.arguments, arguments.n) end
  local inferred = {}
  for index, inference in ipairs(self.inferences) do inferred[index] = inference:run(arguments) end
  local results = self:run_kernel(arguments)
  for index, inference in ipairs(self.inferences) do
    local problem = inferred[index] and inference:compare(inferred[index], results)
    if problem then self:report(problem) end
  end
  return results
end

---@param op kiln.paddle.Op
---@param held function?
---@return function
local function bind_run(op, held)
  return call.bind(held, op.name, nil, function(...) return table.unpack(op:run(table.pack(...)), 1, #op.outputs) end)
end

---`run`, which to a graph that is being recorded is one step.
---@param arguments table from table.pack
---@return table
function Op:run_as_step(arguments)
  if not tensors.recorder() then return self:run(arguments) end
  return { self.step(table.unpack(arguments, 1, arguments.n)) }
end

---The steps of each differentiable function, which graphs hold across reloads.
---@type table<function, { forward: function?, backward: function? }>
local steps_of = setmetatable({}, { __mode = "k" })

---The Lua behind a differentiable op's function. A graph records what that does, since it makes a node.
---@param bound any
---@return function?
function M.differentiable_behind(bound)
  return steps_of[bound] and select(2, debug.getupvalue(bound, 2)) or nil
end

---@param loaded kiln.cxx.Loaded
---@param name string the op's
---@param definition kiln.cxx.Definition
---@param type kiln.cxx.Type
---@param slots kiln.paddle.Slot[] which name its parameters
---@return function
local function bind_function(loaded, name, definition, type, slots)
  for index, parameter in ipairs(type.members) do parameter.name = slots[index] and slots[index].name end
  return call.bind(nil, name, type, loaded.code, loaded:calling(definition.thunk, definition.address))
end

---@param loaded kiln.cxx.Loaded
---@param name string
---@return kiln.paddle.Op? op
---@return string? problem
local function read_op(loaded, name)
  local item = loaded.code.interface.items[name]
  local functions = assert(item.paddle)
  if item.is_repeated then return nil, "it is registered more than once" end
  if not functions.kernel then return nil, "it has no kernel" end
  local declared, problem = declarations.read(name, assert(functions.kernel.parameters))
  if not declared then return nil, problem end
  local op = setmetatable(declared, Op) --[[@as kiln.paddle.Op]]
  op.is_checked, op.inferences = loaded.code.variant.request.check, {}
  for _, role in ipairs({ "kernel", "shape", "dtype" }) do
    local definition = functions[role]
    if definition then
      local type, why = loaded:type_of(definition)
      if not type then return nil, why end
      if role == "kernel" then
        op.kernel = bind_function(loaded, name, definition, type, op.parameters)
      else
        local inference = require("kiln.cxx.paddle.inference").new(op, role, type)
        inference.infer = bind_function(loaded, name, definition, type, inference.slots)
        table.insert(op.inferences, inference)
      end
    end
  end
  return op
end

---Makes an op's function, or points one that scripts hold at this code.
---@param loaded kiln.cxx.Loaded
---@param held function?
---@param name string
---@return function
function M.bind(loaded, held, name)
  local op, problem = read_op(loaded, name)
  local steps = held and steps_of[held] or {}
  if held then steps_of[held] = nil end
  for _, step in pairs(steps) do call.bind(step, name .. " has changed since the graph was recorded") end
  if not op then return call.bind(held, ("%s cannot be called: %s"):format(name, problem)) end
  local item = loaded.code.interface.items[name .. "_grad"]
  local kernel = item and item.paddle and item.paddle.kernel
  if kernel and kernel.parameters:find("^gradient ") then
    local gradient_op, why = read_op(loaded, name .. "_grad")
    op.step = bind_run(op, steps.forward)
    if gradient_op then gradient_op.step = bind_run(gradient_op, steps.backward) end
    local differentiable = require("kiln.cxx.paddle.gradient").connect(op, gradient_op, why)
    local bound = call.bind(held, name, nil, differentiable)
    steps_of[bound] = { forward = op.step, backward = gradient_op and gradient_op.step }
    return bound
  end
  return bind_run(op, held)
end

---@param loaded kiln.cxx.Loaded
---@param name string
---@return string? such as "concat(X[], axis: int64_t) -> Out"
function M.prototype(loaded, name)
  local op = read_op(loaded, name)
  return op and declarations.prototype(op)
end

return M
