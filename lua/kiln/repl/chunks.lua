-- Lua typed at the prompt. Each entry is a chunk of its own, yet top-level locals last: a chunk ends by returning a
-- closure over the locals that it declared, and later chunks that name them are joined to the same variables.
local list = require "kiln.util.list"

local M = {}

local KEYWORDS = list.set [[and break do else elseif end false for function goto if in local nil not or repeat return
  then true until while]]
local MAX_NAMES = 180 -- a function has at most 200 locals
local CAPTURED = {} -- what a chunk returns first when the rest are closures over its locals

M.KEYWORDS = KEYWORDS

---Each lasting local, as an upvalue of a closure.
---@type table<string, { closure: function, index: integer }>
M.locals = {}

---@param text string
---@param filter table<string, any>?
---@return string[]
local function names_in(text, filter)
  local names = {}
  for name in text:gmatch("%f[%w_][%a_][%w_]*") do
    local is_special = KEYWORDS[name] or name == "_ENV" or name == "_"
    if not is_special and (not filter or filter[name]) then names[name] = true end
  end
  return list.keys(names)
end

---@param closure function
---@return fun(): integer?, string?
local function upvalues(closure)
  local index = 0
  return function()
    index = index + 1
    local name = debug.getupvalue(closure, index)
    return name and index, name
  end
end

---@param body string
---@return function?
---@return string? problem
local function compile(body)
  local used = names_in(body, M.locals)
  local head = used[1] and ("local %s; "):format(table.concat(used, ", ")) or ""
  local outer, problem = load(head .. "return function(...) " .. body .. "\nend", "=stdin", "t", _G)
  if not outer then return nil, problem end
  local chunk = outer()
  for index, name in upvalues(chunk) do
    if M.locals[name] then debug.upvaluejoin(chunk, index, M.locals[name].closure, M.locals[name].index) end
  end
  return chunk
end

---@param ... any
---@return any ...
local function keep_locals(...)
  if ... ~= CAPTURED then return ... end
  for _, closure in ipairs({ select(2, ...) }) do
    for index, name in upvalues(closure) do
      if name ~= "_ENV" then M.locals[name] = { closure = closure, index = index } end
    end
  end
end

---Removes <const> and <close> from top-level locals.
---Both must last, but Lua would fold the one away and close the other.
---@param text string
---@return string
local function without_attributes(text)
  return (text:gsub("()%f[^\n\0]( ?local%s[%w_%s,]-)<%s*%a+%s*>", function(position, declaration)
    local _, problem = load(text:sub(1, position - 1), "=stdin", "t")
    local is_in_string = problem and problem:find("unfinished")
    if not is_in_string then return declaration end
  end))
end

---@param text string
---@return function?
---@return string? problem
local function compile_statements(text)
  if not text:find("%f[%w_]local%f[^%w_]") then return compile(text) end
  local lasting = without_attributes(text)
  local names, closures = names_in(text), {}
  for first = 1, #names, MAX_NAMES do
    local some = table.concat(names, ", ", first, math.min(#names, first + MAX_NAMES - 1))
    closures[#closures + 1] = (", function() return %s end"):format(some)
  end
  local chunk = compile(lasting .. "\n;return ..." .. table.concat(closures))
  if not chunk then return compile(text) end
  return function() return keep_locals(chunk(CAPTURED)) end
end

---@param text string
---@return function? chunk
---@return string? problem
---@return boolean? is_expression
function M.compile(text)
  if load("return " .. text, "=stdin", "t") then
    local chunk, problem = compile("return " .. text)
    return chunk, problem, true
  end
  local is_valid, problem = load(text, "=stdin", "t")
  if is_valid then return compile_statements(text) end
  local _, as_expression = load("return " .. text, "=stdin", "t")
  return nil, M.is_unfinished(as_expression) and as_expression or problem
end

---@param problem string?
---@return boolean whether more lines could mend it
function M.is_unfinished(problem)
  return problem ~= nil and problem:find("near <eof>$") ~= nil
end

---The value of a session's local or of a global.
---@param name string
---@return any
function M.value(name)
  local found = M.locals[name]
  if not found then return _G[name] end
  return (select(2, debug.getupvalue(found.closure, found.index)))
end

return M
