-- Why a replay is refused. src/bind/replay finds the fault, and raises what the function of its name here returns.
local core = require "kiln.core.tensor"
local guards = require "kiln.graph.guards"
local identity = require "kiln.util.identity"
local listing = require "kiln.graph.listing"
local templates = require "kiln.graph.templates"

local M = {}

---@param value any
---@return string
local function show(value)
  if core.is_tensor(value) then return core.storage(value) and listing.describe(value).text or "a freed tensor" end
  if type(value) == "string" then return ("'%s'"):format(value:sub(1, 40)) end
  if type(value) == "number" or type(value) == "boolean" or value == nil then return tostring(value) end
  return "a " .. type(value)
end

---@param place kiln.Place
---@param got any
---@return string?
local function misfit(place, got)
  local wanted = place.description
  if not core.is_tensor(got) or show(got) ~= wanted.text then
    return ("expected %s, got %s"):format(wanted.text, show(got))
  end
  local given = listing.describe(got)
  if given.key ~= wanted.key then return ("expected the strides %s, got %s"):format(wanted.strides, given.strides) end
  if place.is_in_step then return nil end
  if got.requires_grad ~= place.requires_grad then
    return ("expected a tensor whose requires_grad is %s"):format(place.requires_grad)
  end
  local history = core.history(got)
  if history and history.node then return "no gradient passes through a graph, so detach() it" end
end

---@param plan table
---@param expected any a template
---@param got any
---@param name string
---@return string?
local function explain(plan, expected, got, name)
  local where, template, value = templates.find_difference(expected, got, name, function(a, b)
    if plan.places[a] then return not misfit(plan.places[a], b) end
    return identity.is_same(a, b)
  end)
  if not where then return nil end
  if plan.places[template] then return ("%s: %s"):format(where, misfit(plan.places[template], value)) end
  if show(template) == show(value) then return where .. ": expected the very value that was recorded" end
  return ("%s: expected %s as when it was recorded, got %s"):format(where, show(template), show(value))
end

function M.argument(plan, position, expected, got)
  local name = "argument " .. position
  return "graph: " .. (explain(plan, expected, got, name) or name .. " is not like the example")
end

function M.result(plan, number, position, got)
  local step = plan.steps[number]
  local problem = position == 0 and "it has another number of results than when it was recorded"
    or explain(plan, step.call[0][position], got, "result " .. position)
    or ("result %d is another tensor than when it was recorded"):format(position)
  return ("graph: step %d (%s): %s"):format(number, step.name, problem)
end

function M.guard(plan, number)
  local guard = plan.guards[number]
  if guard.kind == "device" then return "graph: the default device has changed since the recording; record again" end
  if guard.kind ~= "tensor" then
    return ("graph: '%s' has changed since the recording, which has its old value; record again, or keep the value "
      .. "in a tensor and write to that"):format(guards.name_change(guard))
  end
  local tensor = guard.holder
  if not core.storage(tensor) then return ("graph: the captured tensor '%s' has been freed"):format(guard.name) end
  local what = tensor.requires_grad ~= guard.value and "requires_grad" or "memory"
  return ("graph: the %s of '%s' has changed since the recording; record again"):format(what, guard.name)
end

function M.gradient(plan, entry, history, grad)
  if not history then return ("graph: %s has no grad, unlike the example"):format(entry.name) end
  local name = "the grad of " .. (entry.name or ("a captured tensor [%s]"):format(table.concat(history.shape, ", ")))
  if entry[2] == nil then return ("graph: %s has been freed; assign nil to clear a grad"):format(name) end
  if entry[2] == false then
    return ("graph: %s was nil when the function used it, but is set now; assign nil to clear it"):format(name)
  end
  return "graph: " .. (explain(plan, entry[2], grad, name) or name .. " is not as it was")
end

function M.shared_gradient(_, entry)
  return ("graph: %s gets gradients, and is also another argument or captured"):format(entry.name)
end

function M.freed(plan, number)
  local buffer = plan.buffers[number]
  return ("graph: a tensor that it uses (%s: %s) has been freed"):format(buffer.name, buffer.description.text)
end

function M.read_only(plan, number)
  return ("graph: %s is a view of read-only memory, but is written to"):format(plan.buffers[number].name)
end

function M.overlap(plan, first, second)
  return ("graph: %s shares memory with %s, and one of them is written to; pass a clone")
    :format(plan.buffers[first].name, plan.buffers[second].name)
end

return M
