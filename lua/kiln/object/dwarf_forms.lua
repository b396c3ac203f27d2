-- What every reader of DWARF needs: its numbers, the forms of its attributes, and its abbreviations.
local M = {}

local MAX_ATTRIBUTES = 64

---The kinds of entry that Kiln reads.
M.TAG = {
  UNKNOWN = 0, ARRAY = 0x01, CLASS = 0x02, ENUM = 0x04, PARAMETER = 0x05, MEMBER = 0x0d, POINTER = 0x0f,
  REFERENCE = 0x10, STRUCT = 0x13, FUNCTION_TYPE = 0x15, TYPEDEF = 0x16, UNION = 0x17, INHERITANCE = 0x1c,
  MEMBER_POINTER = 0x1f, BASE_TYPE = 0x24, CONST = 0x26, FUNCTION = 0x2e, VARIABLE = 0x34, VOLATILE = 0x35,
  RESTRICT = 0x37, UNSPECIFIED_TYPE = 0x3b, RVALUE_REFERENCE = 0x42, MORE_PARAMETERS = 0x18, ENUMERATOR = 0x28,
  TEMPLATE_TYPE = 0x2f, NAMESPACE = 0x39, TEMPLATE_PACK = 0x4107, PARAMETER_PACK = 0x4108,
}

---@param problem string
---@return any never
local function refuse(problem)
  error("Kiln cannot read the compiler's DWARF: " .. problem, 0)
end

---@param bytes string
---@param at integer
---@return integer value
---@return integer next
function M.unsigned(bytes, at)
  local value, shift = 0, 0
  repeat
    local byte = shift < 70 and bytes:byte(at) or refuse("a number has no end")
    value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
  until byte < 128
  return value, at
end
local unsigned = M.unsigned

local function signed(bytes, at)
  local value, next_at = unsigned(bytes, at)
  local bits = (next_at - at) * 7
  local is_negative = bits < 64 and value >> (bits - 1) == 1
  return is_negative and value - (1 << bits) or value, next_at
end

local function packed(format)
  local size = string.packsize(format)
  return function(bytes, at)
    if at + size - 1 > #bytes then refuse("it is cut short") end
    return string.unpack(format, bytes, at)
  end
end

local function block(read_size)
  return function(bytes, at)
    local size, start = read_size(bytes, at)
    if size < 0 or size > #bytes - start + 1 then refuse("it is cut short") end
    return bytes:sub(start, start + size - 1), start + size
  end
end

local function text(bytes, at)
  local stop = bytes:find("\0", at, true) or refuse("a string has no end")
  return bytes:sub(at, stop - 1), stop + 1
end

local U8, U16, U32, I64 = packed("B"), packed("<I2"), packed("<I4"), packed("<i8")
local FORMS = {
  [0x01] = I64, [0x03] = block(U16), [0x04] = block(U32), [0x05] = U16, [0x06] = U32, [0x07] = I64, [0x08] = text,
  [0x09] = block(unsigned), [0x0a] = block(U8), [0x0b] = U8, [0x0c] = U8, [0x0d] = signed, [0x0f] = unsigned,
  [0x10] = I64, [0x11] = U8, [0x12] = U16, [0x13] = U32, [0x14] = I64, [0x15] = unsigned, [0x17] = U32,
  [0x18] = block(unsigned), [0x19] = function(_, at) return 1, at end,
}

M.refuse, M.text = refuse, text

---@param bytes string their section
---@param attributes table<integer, string> the keys of those that matter
---@param more_forms table<integer, function>?
---@return table<integer, { tag: integer, has_children: boolean, [integer]: table }> each attribute's key and reader
function M.abbreviations(bytes, attributes, more_forms)
  local abbreviations, at = {}, 1
  while at <= #bytes and bytes:byte(at) ~= 0 do
    local entry, code, tag_at = {}, unsigned(bytes, at)
    entry.tag, at = unsigned(bytes, tag_at)
    entry.has_children, at = bytes:byte(at) == 1, at + 1
    while bytes:byte(at) ~= 0 do
      local attribute, form
      attribute, at = unsigned(bytes, at)
      form, at = unsigned(bytes, at)
      if #entry == MAX_ATTRIBUTES then refuse("an abbreviation has too many attributes") end
      local read = FORMS[form] or more_forms and more_forms[form] or refuse("the form " .. form .. " is unknown")
      entry[#entry + 1] = { attributes[attribute], read }
    end
    abbreviations[code], at = entry, at + 2
  end
  return abbreviations
end

return M
