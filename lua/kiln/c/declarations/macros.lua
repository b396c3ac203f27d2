-- Finds what a unit's macros stand for: the preprocessor expands each candidate at the end of the unit.
local list = require "kiln.util.list"

local M = {}

local MARKER = "__kiln_macro"
-- Each probe has a file name of its own, for errors to show. The semicolon keeps the preprocessor from looking past
-- the line for a parenthesis, and what follows it ends a call that was opened through another macro.
local PROBE = '#ifdef NAME\n#line 1 "<macro NAME>"\n' .. MARKER .. ' "NAME" NAME; ))))\n#endif\n'

---Whether a macro's first line leaves a parenthesis open, and is its last.
---@param body string
---@return boolean
local function is_open(body)
  local code, depth = body:gsub("/[*/].*", ""), 0
  for bracket in code:gmatch("[()]") do depth = math.max(depth + (bracket == "(" and 1 or -1), 0) end
  return depth > 0 and code:sub(-1) ~= "\\"
end

---Adds the object-like macros that a text defines, in any #if branch, to a set.
---@param text string
---@param names table<string, boolean>
function M.collect(text, names)
  if not text:find("define", 1, true) then return end
  for name, body in text:gmatch("#[ \t]*define[ \t]+([%a_][%w_]*)[ \t]+([^\n]*)") do
    -- An open parenthesis could make the preprocessor read on, and _Pragma would act.
    local is_safe = not is_open(body) and not body:find("_Pragma", 1, true)
    names[name] = names[name] ~= false and is_safe and not name:find("^__")
  end
end

---What to put after a source so that its macros are expanded there.
---@param names table<string, boolean>
---@return string
function M.probes(names)
  local lines = {}
  for _, name in ipairs(list.keys(names)) do
    if names[name] then lines[#lines + 1] = PROBE:gsub("NAME", name) end
  end
  return table.concat(lines)
end

---A macro need not be valid on its own: it may stand for __has_attribute, or for a call that lacks arguments.
---@param probes string
---@param messages string a preprocessor's errors
---@return string? the probes that the errors do not blame, if they blame any
function M.without_failed(probes, messages)
  local rest = probes
  for name in messages:gmatch("<macro ([%w_]+)>") do
    local first, last = rest:find((PROBE:gsub("NAME", name)), 1, true)
    if first then rest = rest:sub(1, first - 1) .. rest:sub(last + 1) end
  end
  return rest ~= probes and rest or nil
end

---Takes the expansions off the end of a preprocessed unit.
---@param text string
---@return string text
---@return { name: string, expansion: string }[]
function M.cut(text)
  local start = text:find(MARKER .. ' "', 1, true)
  if not start then return text, {} end
  local found = {}
  local tail = text:sub(start):gsub("\n#[^\n]*", ""):gsub("\n", " "):gsub(MARKER .. ' +"', "\n")
  for name, expansion in tail:gmatch('\n([%w_]+)"([^\n]*);') do
    found[#found + 1] = { name = name, expansion = expansion }
  end
  local first_marker = text:find('\n# 1 "<macro ', 1, true) or start
  return text:sub(1, math.min(first_marker, start - 1)), found
end

return M
