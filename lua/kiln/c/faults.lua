-- Finds the file and line of a fault. Nothing is prepared for this at load time: TinyCC compiles the code again
-- with line numbers, and the system compiler's library is given to addr2line.
local file = require "kiln.core.file"
local library = require "kiln.core.library"
local path = require "kiln.util.path"
local tasks = require "kiln.build.task"
local variants = require "kiln.c.variant"

local M = {}

local STAB_FUNCTION, STAB_LINE, STAB_SOURCE, STAB_INCLUDED = 0x24, 0x44, 0x64, 0x84

---The function that holds an offset of an object's code, and the offset within it.
---@param object string
---@param offset integer
---@return string?
---@return integer
local function function_at(object, offset)
  for _, symbol in ipairs(library.symbols(object)) do
    local inside = offset - symbol.value
    if symbol.is_function and inside >= 0 and inside < symbol.size then return symbol.name, inside end
  end
  return nil, 0
end

---@param object string with stabs, in which lines count from the start of their function
---@param offset integer
---@return string? name
---@return string? file
---@return integer? line
local function look_up_stabs(object, offset)
  local name, inside = function_at(object, offset)
  local stabs, strings = library.section(object, ".stab") or "", library.section(object, ".stabstr") or ""
  local current_file, in_function, found_file, found_line
  for at = 1, name and #stabs - 11 or 0, 12 do
    local text_offset, kind, _, line, value = string.unpack("<I4BBI2I4", stabs, at)
    local text = strings:match("^[^\0]*", text_offset + 1) or ""
    if kind == STAB_SOURCE or kind == STAB_INCLUDED then
      current_file = text
    elseif kind == STAB_FUNCTION then
      if found_line then break end
      in_function = text:match("^[^:]*") == name
    elseif kind == STAB_LINE and in_function and value <= inside then
      found_file, found_line = current_file, line
    end
  end
  return name, found_file, found_line
end

---@param code kiln.Code
---@param offset integer
---@return string? name
---@return string? file
---@return integer? line
local function look_up(code, offset)
  local scratch <close> = tasks.scratch()
  local object = scratch.path .. "/code.o"
  if code.tier == "tcc" then
    if not require("kiln.c.tcc").write_debug_object(code.variant.request, code, object) then return nil end
    return look_up_stabs(assert(file.read(object)), offset)
  end
  local program = path.which("addr2line")
  if not (program and file.write(object, code.image)) then return nil end
  local _, output = tasks.start("a fault"):run({ program, "-Cfe", object, ("%x"):format(offset) }, {})
  local name, source, line = output:match("^([^\n]*)\n([^\n]*):(%d*)")
  return name ~= "??" and name or nil, source, tonumber(line)
end

---Adds the place to a fault's message.
---@param running kiln.Code the code of the function that was called
---@param message string
---@param ... lightuserdata addresses that the fault may be in or have been called from, nearest first
---@return string
function M.describe(running, message, ...)
  local variant, candidates = assert(running.variant), {}
  variant:add_code(candidates)
  for _, import in ipairs(variant.linkage.imports) do import:add_code(candidates) end
  for _, address in ipairs({ ... }) do
    for _, code in ipairs(candidates) do
      local offset = variants.offset_in(code, address)
      local ok, name, source, line = pcall(offset and look_up or error, code, offset)
      if ok and name and not name:find("^kiln_glue_") then
        if not (source and line and line > 0) then return ("%s in %s"):format(message, name) end
        return ("%s in %s at %s:%d"):format(message, name, path.shown(source:match(".*/(/.*)") or source), line)
      end
    end
  end
  return message
end

return M
