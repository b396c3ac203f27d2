-- Values on the near side: how tensors and stand-ins are sent, what a reply may hold, and calls.
--
-- A *stand-in* is a function or an object here whose every use is a request about a value that the far side holds
-- under a handle. A reply can hold plain data, tensors and stand-ins, and so never code to run here.
local core = require "kiln.core.tensor"
local device = require "kiln.remote.device"
local protocol = require "kiln.remote.protocol"
local tensors = require "kiln.core.remote_tensor"

local M = {}

local expect = protocol.expect
local NO_EFFECTS = ("f"):byte() -- how most replies to a call start
local NULL = require("kiln.core.value").null

---@alias kiln.remote.Claim { connection: kiln.remote.Connection, handle: integer }

---The claim behind each stand-in. The far side keeps the value until the claim is collected.
---@type table<any, kiln.remote.Claim>
local claims = setmetatable({}, { __mode = "k" })

local Claim = { __gc = function(claim) claim.connection.link:release(claim.handle) end }

---Wraps what kiln.remote.parcel has packed, so that it is sent as such. Closing one ends its use.
M.Parcel = { __close = function(parcel, failure) parcel.captures:drop(parcel, failure ~= nil) end }

---@param value any
---@return kiln.remote.Connection? connection of a stand-in or a remote tensor
function M.owner(value)
  if claims[value] then return claims[value].connection end
  local number = type(value) == "userdata" and tensors.locate(value)
  return number and (device.find(number)) or nil
end

---Makes `value` stand for the same far value as a stand-in does.
---@param value any
---@param stand_in any
function M.share_claim(value, stand_in)
  claims[value] = claims[stand_in]
end

---@param connection kiln.remote.Connection
---@param format string
---@param ... any
local function refuse(connection, format, ...)
  error(("%s: " .. format):format(connection.name, ...), 0)
end

---@param connection kiln.remote.Connection
---@param tensor kiln.Tensor
---@return table
local function describe_tensor(connection, tensor)
  local name, number, handle, offset = tensor.device, tensors.locate(tensor)
  if not core.storage(tensor) then refuse(connection, "the tensor has been freed") end
  if not number or device.find(number) ~= connection then
    refuse(connection, "the tensor is on %s, which is not on that machine; copy it there with box:tensor(t)", name)
  end
  local lent = connection.lent or {}
  if not lent[tensor] then lent[#lent + 1], lent[tensor] = tensor, #lent + 1 end
  connection.lent = lent
  local is_tracked = core.tracked(tensor) and require("kiln.autograd.graph").follows(core.storage(tensor))
  return { lent[tensor], handle, offset, tensor.dtype, tensor.shape, tensor.strides, is_tracked }
end

---@param connection kiln.remote.Connection
---@param value any
---@return string? name
---@return any data
local function describe(connection, value)
  local claim = claims[value]
  if claim and claim.connection == connection then return "handle", claim.handle end
  if claim then refuse(connection, "the value belongs to another machine, %s", claim.connection.name) end
  if core.is_tensor(value) then return "tensor", describe_tensor(connection, value) end
  if rawequal(value, NULL) then return "null" end
  if getmetatable(value) == M.Parcel then return "parcel", value.packed end
  if type(getmetatable(value)) == "string" and type(value) == "table" then
    refuse(connection, "a %s of this machine cannot be sent", getmetatable(value))
  end
  if type(value) == "table" then return nil end
  if type(value) == "function" then
    refuse(connection, "a Lua function cannot be called from over there; box:run can make one that runs there")
  end
  return refuse(connection, "a %s of this machine cannot be sent", getmetatable(value) == "kiln.value" and "C value"
    or type(value))
end

---Gives a table argument the contents that the call left in its copy.
---@param own table
---@param copy table
local function update(own, copy)
  for key in next, own do
    if copy[key] == nil then own[key] = nil end
  end
  for key, value in next, copy do
    local old = rawget(own, key)
    local are_plain = type(value) == "table" and not getmetatable(value) and type(old) == "table" and not claims[old]
    if are_plain then update(old, value) else rawset(own, key, value) end
  end
end

---@param lent kiln.Tensor[]?
---@return string? loss of an argument, which whatever the call computes inherits
local function inherited_loss(lent)
  for _, tensor in ipairs(lent or {}) do
    local loss = core.loss(tensor)
    if loss and require("kiln.autograd.graph").follows(nil) then return loss end
  end
  return nil
end

---Repeats here what the call did to its arguments.
---@param effects any
---@param lent kiln.Tensor[]?
---@param loss string?
---@param arguments any[]
local function apply_effects(effects, lent, loss, arguments)
  expect(effects, "table", "a call's effects")
  for position, own_loss in pairs(expect(effects.written, "table", "the list of writes")) do
    local tensor = lent and math.type(position) and lent[position]
    protocol.require(tensor, "a write to an unknown tensor")
    tensors.note_write(tensor)
    own_loss = type(own_loss) == "string" and own_loss or loss
    if own_loss and core.storage(tensor) then core.set_loss(tensor, own_loss) end
  end
  for position, copy in pairs(expect(effects.tables, "table", "the list of tables")) do
    local own = math.type(position) == "integer" and arguments[position]
    protocol.require(type(own) == "table" and not claims[own], "a change to an unknown table")
    update(own, expect(copy, "table", "a changed table"))
  end
end

---Makes a call one node of the gradient graph. Its own graph stays over there, behind `tracked.backward`.
---@param name string
---@param lent kiln.Tensor[]
---@param tracked table the results that require gradients
---@param loss string?
local function record_gradient(name, lent, tracked, loss)
  local graph = require "kiln.autograd.graph"
  local backward, node, positions, outputs = tracked.backward, { name = name, inputs = {}, fault = loss }, {}, {}
  protocol.require(type(backward) == "function", "a gradient has no function")
  for position, tensor in ipairs(lent) do
    if core.tracked(tensor) and graph.follows(core.storage(tensor)) then
      table.insert(node.inputs, graph.source(tensor))
      table.insert(positions, position)
    end
  end
  if not (positions[1] or graph.recording()) then return end
  for index, result in ipairs(tracked) do outputs[index] = graph.attach(result, node) end
  function node.backward(gathered)
    local given, gradients = {}, {}
    for index, output in ipairs(outputs) do given[index] = gathered[output] end
    local found = expect(backward(given), "table", "the list of gradients")
    for index, position in ipairs(positions) do
      gradients[index] = found[position]
      protocol.require(not found[position] or not graph.misfit(found[position], node.inputs[index]), "a wrong gradient")
    end
    return gradients
  end
end

---@param connection kiln.remote.Connection
---@param arguments table?
---@param effects any
---@return any ... the results
local function finish_call(connection, arguments, effects, ...)
  local lent, tracked = connection.lent, connection.tracked
  if not (effects or lent or tracked) then return ... end
  connection.lent, connection.tracked = nil, nil
  local loss = inherited_loss(lent)
  if effects then apply_effects(effects, lent, loss, arguments or {}) end
  if tracked then record_gradient("a call on " .. connection.name, lent or {}, tracked, loss) end
  return ...
end

---Calls a stand-in, or the function in a parcel.
---@param connection kiln.remote.Connection
---@param request "call"|"run"
---@param callee any
---@param ... any
---@return any ...
function M.call(connection, request, callee, ...)
  local _ <close> = connection.captures and connection.captures:in_step()
  local _ <close> = connection:turn()
  connection:begin(request, callee, ...)
  local kind, bytes = connection:await()
  local arguments = bytes:byte() ~= NO_EFFECTS and { ... } or nil
  return finish_call(connection, arguments, connection:conclude(kind, bytes))
end

---The metatable of stand-ins for anything but functions.
---@type table<string, any>
local Object = { __metatable = "kiln.remote_value" }

function Object.__call(object, ...)
  return M.call(claims[object].connection, "call", object, ...)
end

function Object.__pairs(object)
  return next, expect(claims[object].connection:request("operate", "pairs", object), "table", "the list of fields")
end

function Object.__close(object)
  local connection = claims[object].connection
  if connection.failure then return end
  local _ <close> = connection.captures and connection.captures:in_step()
  connection:request("operate", "close", object)
end

function Object.__tostring(object)
  local connection = claims[object].connection
  if connection.failure then return "a value that was on " .. connection.name end
  return expect(connection:request("operate", "tostring", object), "string", "a value's text")
end

for operator in ("index newindex len add sub mul div mod pow unm idiv eq lt le concat"):gmatch("%a+") do
  Object["__" .. operator] = function(first, ...)
    local connection = (claims[first] or claims[...]).connection
    if operator == "eq" and M.owner(first) ~= M.owner(...) then return false end
    local _ <close> = connection.captures and connection.captures:in_step()
    return (connection:request("operate", operator, first, ...))
  end
end

---@param connection kiln.remote.Connection
---@param handle any
---@param stand_in any
---@return any stand_in
local function claim(connection, handle, stand_in)
  expect(handle, "integer", "a handle")
  claims[stand_in] = setmetatable({ connection = connection, handle = handle }, Claim)
  return stand_in
end

---@param connection kiln.remote.Connection
---@param position any
---@return kiln.Tensor
local function lent_tensor(connection, position)
  local tensor = connection.lent and connection.lent[expect(position, "integer", "a tensor's position")]
  protocol.require(tensor, "an unknown tensor")
  return tensor --[[@as kiln.Tensor]]
end

---What each name in a reply makes.
---@type table<string, fun(connection: kiln.remote.Connection, data: any): any>
local REVIVERS = {
  null = function() return NULL end,
  argument = lent_tensor,
  object = function(connection, handle) return claim(connection, handle, setmetatable({}, Object)) end,
}

REVIVERS["function"] = function(connection, handle)
  local function stand_in(...) return M.call(connection, "call", stand_in, ...) end
  return claim(connection, handle, stand_in)
end

function REVIVERS.tensor(connection, data)
  expect(data, "table", "a tensor")
  local block <close> = not data.within and tensors.adopt(connection.link, expect(data.handle, "integer", "a handle"),
    device.number_of(connection, data.device), expect(data.bytes, "integer", "a size")) or nil
  local tensor = tensors.view(block or lent_tensor(connection, data.within), data.offset, data.dtype, data.shape,
    data.strides)
  local loss = data.loss or inherited_loss(connection.lent)
  if loss then core.set_loss(tensor, expect(loss, "string", "a loss")) end
  if data.is_tracked then
    protocol.require(require("kiln.autograd.graph").inexact[tensor.dtype], "a gradient of integers")
    connection.tracked = connection.tracked or { backward = data.backward }
    table.insert(connection.tracked, tensor)
  end
  return tensor
end

---Gives a new connection its hooks.
---@param connection kiln.remote.Connection
function M.attach(connection)
  function connection.describe(value) return describe(connection, value) end
  function connection.revive(name, data)
    protocol.require(REVIVERS[name], "an unknown kind of value")
    return REVIVERS[name](connection, data)
  end
end

return M
