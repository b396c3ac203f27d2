-- The entries of a session that succeeded, as a script.
local M = {}

local HEADER = '-- A Kiln session. Run it with `kiln FILE`, or go on with `kiln -i FILE`.\n'
  .. 'local kiln_repl = require "kiln.repl"\n'

---@class kiln.repl.Script
---@field lines string[]
local Script = {}
Script.__index = Script

---@return kiln.repl.Script
function M.new()
  return setmetatable({ lines = {} }, Script)
end

---An entry that may return goes in a function, where it cannot end the script.
---@param text string
---@param is_expression boolean?
function Script:add_lua(text, is_expression)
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

---@param language "c"|"cuda"
---@param text string
function Script:add_native(language, text)
  local level = ""
  while text:find("]" .. level .. "]", 1, true) do level = level .. "=" end
  table.insert(self.lines, ("kiln_repl.%s [%s[\n%s\n]%s]"):format(language, level, text, level))
end

---@param name string
function Script:add_load(name)
  local is_home = name:find("^~/")
  table.insert(self.lines, ("kiln_repl.load %q"):format(is_home and name or require("kiln.util.path").absolute(name)))
end

---Makes a name that a local has hidden mean the global again.
---@param name string
function Script:add_unhide(name)
  table.insert(self.lines, ("local %s = _G.%s"):format(name, name))
end

---Lua allows 200 locals in one function, so a long session goes on in a function nested in the one before.
---@param name string
function Script:save(name)
  local status = require("kiln.core.file").stat(name)
  if status and not status.is_regular then error(("cannot save to %s: it is not a file"):format(name), 0) end
  local parts, locals, nested = { HEADER }, 0, 0
  for _, line in ipairs(self.lines) do
    for names in line:gmatch("%f[%w_]local%s+([%w_%s,]+)") do locals = locals + 1 + select(2, names:gsub(",", "")) end
    if locals > 150 then parts[#parts + 1], locals, nested = "return (function()", 0, nested + 1 end
    parts[#parts + 1] = line
  end
  local text = table.concat(parts, "\n") .. ("\nend)()"):rep(nested) .. "\n"
  local ok, problem = require("kiln.core.file").write(name, text)
  if not ok then error(problem, 0) end
end

return M
