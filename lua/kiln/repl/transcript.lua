-- The entries of a session that succeeded, as a script.
local encoding = require "kiln.util.encoding"
local file = require "kiln.core.file"
local path = require "kiln.util.path"

local M = {}

local HEADER = '-- A Kiln session. Run it with `kiln FILE`, or go on with `kiln -i FILE`.\n'
  .. 'local kiln_repl = require "kiln.repl"\n'
local RESUMED = "-- The session goes on from here.\n"

---@class kiln.repl.Script
---@field lines string[]
---@field loads table<integer, string> the path of the file that a line loads
local Script = {}
Script.__index = Script

---@return kiln.repl.Script
function M.new()
  return setmetatable({ lines = {}, loads = {} }, Script)
end

---An entry that may return goes in a function, where it cannot end the script.
---@param text string
---@param is_expression boolean?
function Script:add_lua(text, is_expression)
  -- The entry is saved in the first of these forms that compiles.
  local forms = { "kiln_repl.show(%s)", "kiln_repl.show(%s\n)", "kiln_repl.show((function() return %s\nend)())" }
  if not is_expression then
    forms = { text:find("^%s*%(") and ";%s" or "%s", "kiln_repl.show((function() %s\nend)())" }
    local is_declaration = text:find("%f[^\n\0] ?local%s") or text:find("^%s*function%s")
    if text:find("%f[%w_]return%f[^%w_]") and not is_declaration then table.remove(forms, 1) end
  end
  for _, form in ipairs(forms) do
    if load(form:format(text) .. "\nlocal _") then return table.insert(self.lines, form:format(text)) end
  end
end

---@param language kiln.repl.Language
---@param text string
function Script:add_native(language, text)
  local level = ""
  while text:find("]" .. level .. "]", 1, true) do level = level .. "=" end
  table.insert(self.lines, ("kiln_repl.%s [%s[\n%s\n]%s]"):format(language, level, text, level))
end

---@param name string
function Script:add_load(name)
  local is_home = name:find("^~/")
  table.insert(self.lines, ("kiln_repl.load %q"):format(is_home and name or path.absolute(name)))
  self.loads[#self.lines] = require("kiln.repl.loaded_files").locate(name)
end

---Makes a name that a local has hidden mean the global again.
---@param name string
function Script:add_unhide(name)
  table.insert(self.lines, ("local %s = _G.%s"):format(name, name))
end

---Every release has written HEADER. A user may since have put other lines above it, or changed the line ends.
---@param bytes string
---@return string? entries nil unless the bytes are a saved session
local function entries_of(bytes)
  local text = "\n" .. encoding.with_newlines(encoding.without_mark(bytes)):gsub("^#![^\n]*", "")
  local first, last = text:find("\n" .. HEADER, 1, true)
  return first and text:sub(2, first) .. text:sub(last + 1)
end

---A saved session as one entry of another. Its locals stay in a function, as they stayed in its file.
---@param name string
---@return string?
local function quote_session(name)
  local is_file = (file.stat(name) or {}).is_regular
  local entries = is_file and entries_of(file.read(name) or "")
  if not entries then return nil end
  -- What it has quoted itself is not nested deeper, or Lua would refuse a session that is resumed often.
  local quoted, rest = entries:match("^%s*(;%(function%(%)\n.*\n)" .. path.literal(RESUMED) .. "(.*)$")
  if not (quoted and load(quoted)) then quoted, rest = "", entries end
  return ("%s;(function()\n%s\nend)()\n%s"):format(quoted, rest:match("^\n*(.-)\n*$"), RESUMED:sub(1, -2))
end

---Starts with the entries of the script that `kiln -i` has run, if that is a saved session.
---@param name string
function Script:resume(name)
  self.lines[#self.lines + 1] = quote_session(name)
end

---Lua allows 200 locals in one function, so a long session goes on in a function nested in the one before.
---@param name string
function Script:save(name)
  local refusal = require("kiln.util.replace").problem(name, "a saved session", entries_of)
  if refusal then error("cannot save: " .. refusal, 0) end
  for index, loaded in pairs(self.loads) do -- a script cannot load the file that it replaces
    if file.stat(name) and file.real_path(loaded) == file.real_path(name) then
      self.lines[index], self.loads[index] = quote_session(name) or "", nil
    end
  end
  local parts, locals, nested = { HEADER }, 0, 0
  for _, line in ipairs(self.lines) do
    for names in line:gmatch("%f[%w_]local%s+([%w_%s,]+)") do locals = locals + 1 + select(2, names:gsub(",", "")) end
    if locals > 150 then parts[#parts + 1], locals, nested = "return (function()", 0, nested + 1 end
    parts[#parts + 1] = line
  end
  local text = table.concat(parts, "\n") .. ("\nend)()"):rep(nested) .. "\n"
  local ok, problem = file.write(name, text)
  if not ok then error(problem, 0) end
end

return M
