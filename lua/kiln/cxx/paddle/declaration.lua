-- What PD_BUILD_OP declares, from the text that kiln/paddle/ops.hpp makes of it, matched with the kernel's parameters.
local list = require "kiln.util.list"

local M = {}

---An input, an attribute or an output.
---@class kiln.paddle.Slot
---@field name string without Vec and Optional, such as "X" or "X@GRAD"
---@field position integer among the arguments, or the results
---@field is_list boolean?
---@field is_optional boolean?
---@field is_output boolean?
---@field type string? an attribute's, as it was declared
---@field input kiln.paddle.Slot? the one that this output is written over
---@field output kiln.paddle.Slot? the one that is written over this input

---@class kiln.paddle.Declaration
---@field name string
---@field inputs kiln.paddle.Slot[]
---@field attributes kiln.paddle.Slot[]
---@field outputs kiln.paddle.Slot[]
---@field arguments kiln.paddle.Slot[] the inputs, and then the attributes
---@field parameters kiln.paddle.Slot[] in the kernel's order
---@field giving kiln.paddle.Slot[] the parameters that the kernel may leave a tensor in
---@field overwriting kiln.paddle.Slot[] the outputs that are in place
---@field returned kiln.paddle.Slot[] the outputs that the kernel must return

local KIND_OF_LETTER = { i = "inputs", c = "inputs", a = "attributes", o = "outputs" }

---Calls `change` on a slot's tensor, or on each in its list, with what is in the same place in `other`.
---@param value any
---@param change function
---@param other any
---@return any changed
function M.each(value, change, other)
  if type(value) ~= "table" then return value and change(value, other) end
  local changed = {}
  for index, item in ipairs(value) do changed[index] = change(item, other and other[index]) end
  return changed
end

---@param slots kiln.paddle.Slot[]
---@param name string
---@return kiln.paddle.Slot?
function M.find(slots, name)
  for _, slot in ipairs(slots) do
    if slot.name == name then return slot end
  end
  return nil
end

---@param word string such as "X@VECTOR@GRAD" or "axis: int"
---@return kiln.paddle.Slot
local function read_slot(word)
  local name, type = word:match("^%s*(.-)%s*:%s*(.-)%s*$")
  return {
    name = name or word:gsub("@VECTOR", ""):gsub("@OPTIONAL", ""):gsub("@NEW", ""), type = type, position = 0,
    is_list = word:find("@VECTOR") ~= nil, is_optional = word:find("@OPTIONAL") ~= nil,
  }
end

---@param op kiln.paddle.Declaration
---@param letters string one for each of the kernel's parameters
---@return string? problem
local function match_parameters(op, letters)
  local counts = { inputs = 0, attributes = 0, outputs = 0 }
  for letter in letters:gmatch(".") do
    local kind = KIND_OF_LETTER[letter]
    counts[kind] = counts[kind] + 1
    local slot = op[kind][counts[kind]]
    if not slot then return ("its kernel takes more %s than the %d that it declares"):format(kind, #op[kind]) end
    table.insert(op.parameters, slot)
    if letter == "c" or letter == "o" then table.insert(op.giving, slot) end
  end
  for _, output in ipairs(op.outputs) do
    if not output.input and output.position > counts.outputs then table.insert(op.returned, output) end
  end
  return nil
end

---@param name string
---@param text string
---@return kiln.paddle.Declaration?
---@return string? problem
function M.read(name, text)
  local words = { inputs = {}, attributes = {}, outputs = {}, overwritten = {}, overwriting = {} }
  for key, word in text:gmatch("(%l+) ([^\n]*)") do table.insert(words[key] or {}, read_slot(word)) end
  local op = {
    name = name, inputs = words.inputs, attributes = words.attributes, outputs = words.outputs, parameters = {},
    arguments = list.append({}, words.inputs, words.attributes), giving = {}, overwriting = {}, returned = {},
  }
  for position, slot in ipairs(op.arguments) do slot.position = position end
  for position, slot in ipairs(op.outputs) do slot.position, slot.is_output = position, true end
  for index, overwritten in ipairs(words.overwritten) do
    local from, to = overwritten.name, (words.overwriting[index] or {}).name
    local input, output = M.find(op.inputs, from), M.find(op.outputs, to)
    if not (input and output) then
      return nil, ("its in-place map has '%s' and '%s', which are not an input and an output"):format(from, to)
    end
    input.output, output.input, output.is_list = output, input, input.is_list
    table.insert(op.overwriting, output)
  end
  local problem = match_parameters(op, ("\n" .. text):match(".*\nletters ([ciao]*)"))
  return not problem and op or nil, problem
end

---@param slots kiln.paddle.Slot[]
---@return string
local function describe(slots)
  local words = {}
  for index, slot in ipairs(slots) do
    words[index] = slot.name .. (slot.is_list and "[]" or "") .. (slot.is_optional and "?" or "")
    if slot.type then words[index] = ("%s: %s"):format(slot.name, slot.type) end
  end
  return table.concat(words, ", ")
end

---@param op kiln.paddle.Declaration
---@return string
function M.prototype(op)
  return ("%s(%s) -> %s"):format(op.name, describe(op.arguments), describe(op.outputs))
end

return M
