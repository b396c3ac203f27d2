-- The requests behind the "remote" device of src/bind/remote/remote_tensor.c. Each device of each remote machine
-- gets a number here, which is never used again, so a tensor that outlives its connection only gives errors.
local protocol = require "kiln.remote.protocol"
local tensors = require "kiln.core.remote_tensor"

local M = {}

local RELAY_BYTES = 8 << 20

---@type table<integer, { connection: kiln.remote.Connection, name: string }>
local devices = {}
local count = 0

---@param connection kiln.remote.Connection
---@param name any the device's, over there
---@return integer
function M.number_of(connection, name)
  protocol.require(name == "cpu" or type(name) == "string" and name:find("^cuda:%d%d?$"), "an unknown device")
  if not connection.devices[name] then
    tensors.register()
    devices[count], connection.devices[name], count = { connection = connection, name = name }, count, count + 1
  end
  return connection.devices[name]
end

---@param number integer
---@return kiln.remote.Connection
---@return string name over there
function M.find(number)
  local device = devices[number] or error(("there is no device remote:%d; box:device() gives one"):format(number), 0)
  return device.connection, device.name
end

---@param number integer
---@param bytes integer
---@return any link
---@return integer handle
function M.allocate(number, bytes)
  local connection, name = M.find(number)
  return connection.link, protocol.expect(connection:request("allocate", name, bytes), "integer", "a handle")
end

---Two machines have no link between them, so the bytes pass through this one.
---@param to integer[]
---@param from integer[]
---@param bytes integer
local function relay(to, from, bytes)
  local staging <close> = require("kiln.core.tensor").empty(math.min(bytes, RELAY_BYTES), "uint8", "cpu")
  for done = 0, bytes - 1, RELAY_BYTES do
    local size = math.min(RELAY_BYTES, bytes - done)
    M.transfer(tensors.memory(staging), { from[1], from[2], from[3] + done }, size)
    M.transfer({ to[1], to[2], to[3] + done }, tensors.memory(staging), size)
  end
end

---Each end is the CPU's memory, or a device's number, a handle and an offset.
---@param to any
---@param from any
---@param bytes integer
function M.transfer(to, from, bytes)
  if type(from) ~= "table" then return M.find(to[1]):upload(from, bytes, "write", to[2], to[3], bytes) end
  if type(to) ~= "table" then return M.find(from[1]):download(to, bytes, "read", from[2], from[3], bytes) end
  if M.find(to[1]) ~= M.find(from[1]) then return relay(to, from, bytes) end
  M.find(to[1]):request("move", to[2], to[3], from[2], from[3], bytes)
end

---@param request string
---@param out kiln.Tensor
---@param ... any
function M.compute(request, out, ...)
  M.find((tensors.locate(out))):request(request, out, ...)
end

---@param number integer
function M.wait(number)
  local connection, name = M.find(number)
  connection:request("wait", name)
end

return M
