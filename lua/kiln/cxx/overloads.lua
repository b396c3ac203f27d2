-- Chooses among the overloads of a C++ function. Those that take so many arguments are ranked by how well each
-- argument's kind fits, and the best that passes every check is called. Of equals, the first declared wins.
local core = require "kiln.core.cxx"
local tensors = require "kiln.core.tensor"
local types = require "kiln.ctypes"
local values = require "kiln.core.value"

local M = {}

local EXACT, WIDER, CONVERTED, FAR, NEVER = 0, 1, 4, 16, math.huge
local COST_OF_SIZE = { [4] = 0, [8] = 1 }
local TAKES_TABLE = { list = EXACT, tuple = EXACT, map = WIDER, view = WIDER }

---@class kiln.cxx.Overload
---@field type kiln.cxx.Type
---@field call function
---@field least integer the fewest arguments that it takes
---@field graph userdata?

---@param value number
---@param wanted kiln.cxx.Type
---@return number
local function cost_of_number(value, wanted)
  local is_integer = math.type(value) == "integer"
  if wanted.kind == "int" and not is_integer then return math.tointeger(value) and FAR or NEVER end
  if wanted.kind == "int" then -- as for a literal: int, then what is wider, then what is narrower
    local is_plain = wanted.name:find("^[%l ]*$") and wanted.role ~= "char"
    return (COST_OF_SIZE[wanted.size] or 2) + (wanted.signed and 0 or 0.5) + (is_plain and 0 or 1)
  end
  if wanted.kind == "float" then return (is_integer and CONVERTED or EXACT) + (wanted.size == 8 and 0 or WIDER) end
  if wanted.form == "any_number" then return CONVERTED + 2 end
  return (wanted.kind == "bool" or wanted.dtype) and FAR or NEVER
end

---@param container kiln.cxx.Type
---@param key any
---@return kiln.cxx.Type?
local function item_type(container, key)
  if container.form == "map" then return container.target.members[2].type end
  if container.form == "tuple" then return container.members[key] and container.members[key].type end
  return math.type(key) and container.target
end

---@param value any
---@param wanted kiln.cxx.Type
---@return number cost which only ranks: the checks of a call decide what fits
local function cost_of(value, wanted)
  wanted = types.resolve(wanted) --[[@as kiln.cxx.Type]]
  local kind, form = type(value), wanted.form
  if form == "in_out" then return WIDER + cost_of(value, wanted.target) end
  if form == "optional" then return value == nil and EXACT or WIDER + cost_of(value, wanted.target) end
  if kind == "number" then return cost_of_number(value, wanted) end
  if kind == "boolean" then return wanted.kind == "bool" and EXACT or FAR end
  if kind == "string" then return form == "string" and EXACT or wanted.kind == "pointer" and WIDER or FAR end
  if kind == "table" then
    local worst = 0 -- of its items: { 1, 2.0 } has a float, wherever that is
    if form == "list" or form == "view" or form == "map" or form == "tuple" or wanted.kind == "pointer" then
      for key, item in next, value do
        local type = item_type(wanted, key)
        worst = math.max(worst, type and cost_of(item, type) or 0)
      end
    end
    return (TAKES_TABLE[form] or CONVERTED) + math.min(worst, FAR)
  end
  local _, metatable, is_const = core.inspect(value)
  if metatable then
    local id = wanted.target and wanted.target.id -- of bases, the nearest fits best
    local cost = EXACT
    if id ~= metatable.id then cost = metatable.ranks and metatable.ranks[id] or FAR end
    return cost + ((wanted.const or false) == is_const and 0 or WIDER)
  end
  if kind == "userdata" and tensors.is_tensor(value) then
    if form == "tensor" then return EXACT end
    if form == "list" then return CONVERTED end
    local is_untyped = wanted.target and wanted.target.kind == "void"
    return is_untyped and FAR or WIDER
  end
  return FAR
end

---@param name string
---@param overloads kiln.cxx.Overload[]
---@param reasons table<kiln.cxx.Overload, string>
---@param problems string[]
---@return string
local function describe_failure(name, overloads, reasons, problems, count)
  local lines = { ("%s: no overload takes these arguments"):format(name) }
  for _, overload in ipairs(overloads) do
    local wanted = #overload.type.members
    local reason = reasons[overload] or ("it takes %d argument%s, not %d"):format(wanted, wanted == 1 and ""
      or "s", count)
    lines[#lines + 1] = ("  %s: %s"):format(types.prototype(name, overload.type), (reason:gsub("^: ", "")))
  end
  for _, problem in ipairs(problems) do lines[#lines + 1] = "  another: " .. problem end
  return table.concat(lines, "\n")
end

---@param candidates kiln.cxx.Overload[]
---@param code kiln.Code
---@return function? call
---@return table<kiln.cxx.Overload, string>? reasons
local function choose(candidates, code, ...)
  local arguments, costs, reasons = { ... }, {}, {}
  for index, candidate in ipairs(candidates) do
    local cost = 0
    for position, parameter in ipairs(candidate.type.members) do
      cost = cost + cost_of(arguments[position], parameter.type)
    end
    costs[index] = cost
  end
  for _ = 1, #candidates do
    local best
    for index, cost in ipairs(costs) do
      if not reasons[candidates[index]] and (not best or cost < costs[best]) then best = index end
    end
    local candidate = candidates[best]
    candidate.graph = candidate.graph or values.types(candidate.type, code)
    local fits, reason = pcall(core.check, candidate.graph, "", ...)
    if fits then return candidate.call end
    reasons[candidate] = tostring(reason)
  end
  return nil, reasons
end

---@param name string
---@param overloads kiln.cxx.Overload[]
---@param problems string[] why others cannot be bound
---@param code kiln.Code
---@return function
function M.dispatcher(name, overloads, problems, code)
  local by_count = {}
  for _, overload in ipairs(overloads) do
    for count = overload.least, #overload.type.members do
      by_count[count] = by_count[count] or {}
      table.insert(by_count[count], overload)
    end
  end
  return function(...)
    local candidates = by_count[select("#", ...)] or {}
    if #candidates == 1 then return candidates[1].call(...) end
    local chosen, reasons = choose(candidates, code, ...)
    if chosen then return chosen(...) end
    error(describe_failure(name, overloads, assert(reasons), problems, select("#", ...)), 0)
  end
end

return M
