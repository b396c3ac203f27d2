-- Array declarators. A bound that is no literal is kept as text, for the compiler or for a length check.
local expressions = require "kiln.ctypes.expression"
local parsers = require "kiln.c.declarations.parser"
local types = require "kiln.ctypes"

local M = {}

---The array suffix here, and those after it, applied to `type`.
---@param cursor kiln.Cursor
---@param type kiln.Type
---@return kiln.Type
function M.suffix(cursor, type)
  cursor:derive()
  local tokens, first = cursor:group(), 1
  while tokens[first] == "static" or parsers.is_qualifier(tokens[first]) do first = first + 1 end
  local bound = expressions.join(tokens, first)
  local array = types.array(cursor:suffixes(type), expressions.integer(bound))
  if not array.count and bound ~= "" and bound ~= "*" then cursor.parser.notes[array] = { bound = bound } end
  return array
end

---A parameter declared as an array is a pointer, and its bound is a length. Further bounds that are not
---literals are multiplied into that, since they may name other parameters.
---@param cursor kiln.Cursor
---@param parameter kiln.Member
---@param const boolean?
function M.adjust(cursor, parameter, const)
  local notes, array = cursor.parser.notes, types.resolve(parameter.type)
  local text = array.count and tostring(array.count) or (notes[array] or {}).bound
  local element = array.target
  while element and notes[element] and notes[element].bound do
    text, element = text and ("(%s) * (%s)"):format(text, notes[element].bound), element.target
  end
  parameter.type, parameter.is_array = types.pointer(assert(element), const), true
  parameter.length_text = parameter.length_text or text
end

return M
