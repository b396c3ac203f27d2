-- What the far side does for the requests of the remote device. Each takes the link, and then its arguments.
local core = require "kiln.core.tensor"
local holdings = require "kiln.remote.far.holdings"
local links = require "kiln.core.remote_link"
local protocol = require "kiln.remote.protocol"
local tensors = require "kiln.core.remote_tensor"
local work = require "kiln.core.remote_work"

local M = {}

-- A device's memory passes through the CPU's in pieces of this size.
local STAGING_BYTES = 4 << 20

function M.device(_, name)
  local probe <close> = core.empty({}, "uint8", protocol.expect(name, "string", "a device"))
  return probe.device
end

function M.allocate(_, device, bytes)
  protocol.expect(device, "string", "a device")
  return holdings.hold(core.empty({ protocol.expect(bytes, "integer", "a size") }, "uint8", device))
end

function M.wait(_, device)
  core.wait(device)
end

---@param handle any
---@param offset any
---@param bytes any
---@return kiln.Tensor
local function view_bytes(handle, offset, bytes)
  return holdings.view(handle, offset, "uint8", { protocol.expect(bytes, "integer", "a size") })
end

---@param link any
---@param piece kiln.Tensor bytes on the CPU
local function receive(link, piece)
  local memory, offset, size = tensors.memory(piece, true), 0, #piece
  while offset < size do
    local kind, count = link:receive(1, memory, offset, size)
    if kind == protocol.DATA then
      offset = offset + count
    elseif kind ~= protocol.NONE then
      error("the tensor's data ends too soon", 0)
    end
  end
end

function M.write(link, handle, offset, bytes)
  local target <close> = view_bytes(handle, offset, bytes)
  if target.device == "cpu" then return receive(link, target) end
  local staging <close> = core.empty({ math.min(bytes, STAGING_BYTES) }, "uint8", "cpu")
  for done = 0, bytes - 1, STAGING_BYTES do
    local size = math.min(STAGING_BYTES, bytes - done)
    local piece <close>, place = staging:slice(0, 0, size), target:slice(0, done, done + size)
    receive(link, piece)
    place:copy(piece):free()
  end
end

function M.read(link, handle, offset, bytes)
  local source <close> = view_bytes(handle, offset, bytes)
  for done = 0, bytes - 1, links.data_bytes do
    local place <close> = source:slice(0, done, math.min(done + links.data_bytes, bytes))
    local piece <close> = place:to("cpu")
    link:send_data(tensors.memory(piece), 0, #piece)
  end
end

function M.move(_, to_handle, to_offset, from_handle, from_offset, bytes)
  local target <close> = view_bytes(to_handle, to_offset, bytes)
  local source <close> = view_bytes(from_handle, from_offset, bytes)
  target:copy(source)
end

local function copy(to, from)
  protocol.require(core.is_tensor(to) and core.is_tensor(from), "a copy needs two tensors")
  to:copy(from)
end

-- The near side keeps the gradient graph of these. Their views are freed at once, so that a block's memory goes when
-- it is released.
for name, operation in pairs({ copy = copy, fill = work.fill, apply = work.apply, reduce = work.reduce,
  routine = work.routine }) do
  M[name] = function(_, ...)
    for _, tensor in ipairs(holdings.borrowed() or {}) do tensor.requires_grad = false end
    operation(...)
    for _, tensor in ipairs(holdings.borrowed() or {}) do tensor:free() end
  end
end

return M
