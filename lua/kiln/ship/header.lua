-- The C header of an export: its functions under their public names, and the structs that they take. Types are
-- spelled from their descriptions, so the header needs none of the module's own.
local encoding = require "kiln.util.encoding"
local list = require "kiln.util.list"
local types = require "kiln.ctypes"

local M = {}

local FIRST_LINE = "/* Written by kiln.export. */\n"
local FLOATS = { [4] = "float", [8] = "double", [16] = "long double" }
local CPLUSPLUS_WORDS = list.set [[and catch class delete explicit export friend mutable namespace new not operator or
  private protected public template this throw try typename using virtual xor]]

local TEMPLATE = [[
/* Link with:$link */
#ifndef KILN_EXPORT_$name_H
#define KILN_EXPORT_$name_H

#include <stdbool.h>
#include <stdint.h>
$kiln
#ifdef __cplusplus
extern "C" {
#endif

$types$functions
/* Including this header keeps the library in the program, where kiln.system_lib("$name") finds it. */
extern const void *const kiln_export_$name[];
__attribute__((used)) static const void *const *const kiln_keep_$name = kiln_export_$name;

#ifdef __cplusplus
}
#endif

#endif
]]

local OWN_TYPES = "#ifndef KILN_EXPORT_%s_NO_TYPES /* define it if you have these already */\n%s#endif\n\n"

local KILN_TYPES = [[

#if __has_include(<kiln/op.h>)
#include <kiln/op.h>
#elif !defined(KILN_OP_H) && !defined(KILN_EXPORTED_TYPES)
#define KILN_EXPORTED_TYPES
typedef enum kiln_status { KILN_OK = 0, KILN_ERROR = 1 } kiln_status;
typedef struct kiln_float16 { uint16_t bits; } kiln_float16;
typedef struct kiln_bfloat16 { uint16_t bits; } kiln_bfloat16;
typedef struct kiln_complex64 { float re, im; } kiln_complex64;
typedef struct kiln_complex128 { double re, im; } kiln_complex128;
typedef struct kiln_device { int32_t device_type, device_id; } kiln_device;
typedef struct kiln_dtype { uint8_t code, bits; uint16_t lanes; } kiln_dtype;
typedef struct kiln_tensor {
  void *data;
  kiln_device device;
  int32_t ndim;
  kiln_dtype dtype;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} kiln_tensor;
#endif
]]
local KILN_NAMES = list.set [[kiln_float16 kiln_bfloat16 kiln_complex64 kiln_complex128 kiln_device kiln_dtype
  kiln_tensor]]

---@class kiln.ship.Speller
---@field suffix string tells the structs of this piece from others of the same name
---@field spellings table<kiln.Type, string>
---@field keywords table<kiln.Type, string> the same, always as "struct name" or "union name"
---@field layouts table<string, string> by name
---@field pending kiln.Type[] records that are only pointed to so far
---@field declarations string[]
---@field definitions string[]
---@field defined table<string, boolean> by spelling: whether it has its fields
---@field uses_kiln boolean?
local Speller = {}
Speller.__index = Speller

---@param type kiln.Type
---@return integer size
---@return integer alignment
local function extent(type)
  type = types.resolve(type)
  if type.kind ~= "array" then return type.size or 0, type.align or 1 end
  local size, alignment = extent(assert(type.target))
  return size * (type.count or 0), alignment
end

---Whether the fields, listed plainly, give the layout that the compiler reported.
---@param record kiln.Type
---@return ("struct"|"union")?
local function plain_keyword(record)
  local is_struct, is_union, offset, largest, strictest = true, true, 0, 0, 1
  for _, member in ipairs(record.members or {}) do
    if member.bit_size or not member.name or member.type.kind == "opaque" then return nil end
    local size, alignment = extent(member.type)
    offset = offset + -offset % alignment
    is_struct, is_union = is_struct and member.offset == offset, is_union and member.offset == 0
    offset, largest, strictest = offset + size, math.max(largest, size), math.max(strictest, alignment)
  end
  if largest == 0 or record.align ~= strictest then return nil end
  if is_struct and offset + -offset % strictest == record.size then return "struct" end
  return is_union and largest + -largest % strictest == record.size and "union" or nil
end

---@param record kiln.Type
---@return string
function Speller:name_record(record)
  local tag = record.name:match("([%w_]+)$")
  if KILN_NAMES[tag] then self.uses_kiln = true end
  if KILN_NAMES[tag] or self.spellings[record] then return self.spellings[record] or tag end
  local keyword = record.name:match("^(%l+) ") or plain_keyword(record) or "struct"
  local fields = { tostring(record.size) }
  for _, member in ipairs(record.members or {}) do
    fields[#fields + 1] = ("%s %s"):format(member.type.id, member.name)
  end
  local name, layout = tag or self.suffix .. "_unnamed", table.concat(fields, ";")
  while (self.layouts[name] or layout) ~= layout do name = name .. "_" .. self.suffix end
  self.spellings[record] = keyword .. " " .. name
  if not self.layouts[name] then
    local is_typedef = record.name == name
    table.insert(self.declarations, (is_typedef and "typedef %s %s;\n" or "%s;\n"):format(self.spellings[record], name))
  end
  if record.name == name then self.spellings[record] = name end
  self.layouts[name], self.keywords[record] = layout, keyword .. " " .. name
  table.insert(self.pending, record)
  return self.spellings[record]
end

---Writes a record's definition, after those of the records that it holds.
---@param record kiln.Type
---@return boolean is_exact it has its fields, so it can be passed by value
function Speller:define(record)
  self:name_record(record)
  local spelling = self.keywords[record]
  if not spelling then return true end -- it is one of Kiln's own
  if self.defined[spelling] ~= nil then return self.defined[spelling] end
  self.defined[spelling] = false
  if not record.size or spelling:find(" _") then return false end -- the C library's own
  local keyword, lines = plain_keyword(record), {}
  local is_exact = keyword == spelling:match("%l+") or keyword ~= nil and #record.members == 1
  for index, member in ipairs(is_exact and record.members or {}) do
    local text = self:declare(member.type, member.name, member.const, true)
    lines[index], is_exact = ("  %s;\n"):format(text), is_exact and text ~= nil
  end
  local body = is_exact and table.concat(lines)
    or ("  unsigned char bytes[%d] __attribute__((aligned(%d)));\n"):format(record.size, record.align)
  table.insert(self.definitions, ("%s {\n%s};\n"):format(spelling, body))
  self.defined[spelling] = is_exact
  return is_exact
end

---@param type kiln.Type resolved
---@param by_value boolean
---@return string?
function Speller:base(type, by_value)
  if type.role == "status" then
    self.uses_kiln = true
    return "kiln_status"
  end
  if type.role == "char" then return "char" end
  if type.kind == "int" then return ("%sint%d_t"):format(type.signed and "" or "u", type.size * 8) end
  if type.kind == "record" then
    if by_value and not self:define(type) then return nil end
    return self:name_record(type)
  end
  if type.kind == "opaque" then return not by_value and "void" or nil end
  return type.kind == "float" and FLOATS[type.size] or type.kind
end

---@param type kiln.Type
---@param name string? or the declarator so far
---@param const boolean?
---@param by_value boolean
---@return string? declaration nil if C cannot be told its type exactly
function Speller:declare(type, name, const, by_value)
  type, name = types.resolve(type), name or ""
  if CPLUSPLUS_WORDS[name] then name = name .. "_" end
  local target = type.target and types.resolve(type.target) or type
  if type.kind == "pointer" then
    name = (const and "*const " or "*") .. name
    if target.kind == "function" or target.kind == "array" then name = ("(%s)"):format(name) end
    return self:declare(target, name, type.const, false)
  elseif type.kind == "array" then
    return self:declare(target, ("%s[%s]"):format(name, type.count or ""), const or type.const, true)
  elseif type.kind == "function" then
    local parameters = {}
    for index, parameter in ipairs(type.members) do
      parameters[index] = self:declare(parameter.type, parameter.name, false, true)
      if not parameters[index] then return nil end
    end
    if type.variadic and parameters[1] then table.insert(parameters, "...") end
    name = ("%s(%s)"):format(name, parameters[1] and table.concat(parameters, ", ") or "void")
    return self:declare(target, name, false, true)
  end
  local base = self:base(type, by_value)
  return base and (const and "const " or "") .. base .. (name == "" and "" or " " .. name)
end

---@param speller kiln.ship.Speller
---@param piece kiln.ship.Piece
---@param lines string[]
local function add_functions(speller, piece, lines)
  speller.suffix = piece.dtype or require("kiln.ship.format").identifier(piece.node.name)
  for _, name in ipairs(list.keys(piece.importable)) do
    local item, public = piece.interface.items[name], piece.aliases[piece.importable[name]]
    if item.is_function then
      local text = item.type and speller:declare(item.type, public, false, true)
      lines[#lines + 1] = text and text .. ";\n" or ("/* %s needs your own declaration. */\n"):format(public)
    end
  end
  while speller.pending[1] do speller:define(table.remove(speller.pending)) end
end

---@param bundle kiln.ship.Bundle
---@return string
function M.write(bundle)
  local speller = {
    spellings = {}, keywords = {}, layouts = {}, pending = {}, declarations = {}, definitions = {}, defined = {},
  }
  local lines, link = {}, {}
  setmetatable(speller, Speller)
  for index = #bundle.nodes, 1, -1 do
    for _, piece in ipairs(bundle.nodes[index].pieces) do add_functions(speller, piece, lines) end
  end
  if bundle.has_services then
    lines[#lines + 1] = ("\n/* This thread's last message from kiln_fail. */\nconst char *%s_last_error(void);\n")
      :format(bundle.name)
  end
  for _, flag in ipairs(bundle.link) do
    if flag:find("^-[lLf]") then table.insert(link, " " .. flag:gsub("%*/", "* /")) end -- they go in a comment
  end
  local declared = table.concat(list.append(speller.declarations, speller.definitions))
  local fields = {
    name = bundle.name, link = table.concat(link), kiln = speller.uses_kiln and KILN_TYPES or "",
    functions = table.concat(lines), types = declared ~= "" and OWN_TYPES:format(bundle.name, declared) or "",
  }
  return FIRST_LINE .. TEMPLATE:gsub("%$(%l+)", fields)
end

---Whether Kiln wrote this header. A checkout or an editor may have changed its line ends, or added a byte-order mark.
---@param bytes string
---@return boolean
function M.is_own(bytes)
  return encoding.without_mark(bytes):match("^[^\r\n]*") .. "\n" == FIRST_LINE
end

return M
