-- Runs the function that infers the shapes or the dtypes of an op's outputs, and compares those with the kernel's.
local declarations = require "kiln.cxx.paddle.declaration"
local tensors = require "kiln.core.tensor"

local M = {}

---@class kiln.paddle.Inference
---@field op kiln.paddle.Declaration
---@field property string "shape" or "dtype"
---@field infer function which its maker binds, once it knows the slots
---@field slots kiln.paddle.Slot[] for its parameters
---@field read fun(tensor: any): any
local Inference = {}
Inference.__index = Inference

---@param type kiln.cxx.Type
---@return boolean
local function is_list_of_int64(type)
  return type.form == "list" and type.target.kind == "int" and type.target.size == 8
end

---It takes the inputs, and then all the attributes or none. Older releases could not pass it a list of int64_t, which
---is a shape to them, so one may be left out.
---@param op kiln.paddle.Declaration
---@param members { type: kiln.cxx.Type }[]
---@return kiln.paddle.Slot[]
local function match_parameters(op, members)
  local slots = {}
  for _, slot in ipairs(op.arguments) do
    local member = members[#slots + 1]
    if not member then break end
    if not (slot.type or ""):find("vector%s*<%s*int64_t") or is_list_of_int64(member.type) then
      slots[#slots + 1] = slot
    end
  end
  return slots
end

---@param op kiln.paddle.Declaration
---@param property string
---@param type kiln.cxx.Type
---@return kiln.paddle.Inference
function M.new(op, property, type)
  local function read(tensor) return tensor[property] end
  local slots = match_parameters(op, type.members)
  return setmetatable({ op = op, property = property, slots = slots, read = read }, Inference)
end

---@param value any
---@param slot kiln.paddle.Slot
---@return boolean
local function fits(value, slot)
  if value == nil then return slot.is_optional or false end
  if not slot.is_list then return tensors.is_tensor(value) end
  if type(value) ~= "table" then return false end
  for _, item in ipairs(value) do
    if not tensors.is_tensor(item) then return false end
  end
  return true
end

---@param arguments table
---@return table? inferred nil if an input is wrong, which the call of the kernel explains better
function Inference:run(arguments)
  local passed = {}
  for index, slot in ipairs(self.slots) do
    local value = arguments[slot.position]
    if slot.position <= #self.op.inputs then
      if not fits(value, slot) then return nil end
      value = declarations.each(value, self.read)
    end
    passed[index] = value
  end
  return self.infer(table.unpack(passed, 1, #self.slots))
end

---@param inferred string|integer[] a negative extent is one that only the kernel can know
---@param actual string|integer[]
---@return boolean
local function agrees(inferred, actual)
  if type(inferred) == "string" then return inferred == actual end
  for axis, extent in ipairs(inferred) do
    if extent >= 0 and extent ~= actual[axis] then return false end
  end
  return #inferred == #actual
end

local function text_of(value)
  return type(value) == "table" and ("[%s]"):format(table.concat(value, ", ")) or value
end

---The tensors of some outputs in a row, with false for one that is undefined, and the output of each.
---@param outputs kiln.paddle.Slot[]
---@param results table
---@param skips_in_place boolean
local function flatten(outputs, results, skips_in_place)
  local row, owners = {}, {}
  for _, output in ipairs(outputs) do
    local result = results[output.position]
    local items = output.is_list and (result or {}) or { result or false }
    for _, item in ipairs(skips_in_place and output.input and {} or items) do
      row[#row + 1], owners[#row + 1] = item, output
    end
  end
  return row, owners
end

---It may leave out the outputs that are in place.
---@param inferred table
---@param results table
---@return string? problem
function Inference:compare(inferred, results)
  local row, owners = flatten(self.op.outputs, results, false)
  if #row ~= #inferred then row, owners = flatten(self.op.outputs, results, true) end
  if #row ~= #inferred then
    return ("its %s inference gave %d results for %d outputs"):format(self.property, #inferred, #row)
  end
  for index, tensor in ipairs(row) do
    if tensor and not agrees(inferred[index], self.read(tensor)) then
      return ("its output '%s' has the %s %s, but its inference gave %s")
        :format(owners[index].name, self.property, text_of(self.read(tensor)), text_of(inferred[index]))
    end
  end
  return nil
end

return M
