-- The far side's loop: one request at a time, until its input ends.
local copies = require "kiln.remote.far.copies"
local holdings = require "kiln.remote.far.holdings"
local memory = require "kiln.remote.far.memory"
local messages = require "kiln.core.remote_message"
local modules = require "kiln.load.module"
local protocol = require "kiln.remote.protocol"
local services = require "kiln.remote.far.services"

local M = {}

---@param link any
---@param name any
---@return any ...
local function dispatch(link, name, ...)
  link:set_activity(name == "write" and "receiving" or "working")
  if services[name] then
    copies.begin_work()
    return services[name](...)
  end
  protocol.require(memory[name], "an unknown request")
  return memory[name](link, ...)
end

---@param link any
---@param request string
---@return string reply
local function answer(link, request)
  holdings.begin_request()
  return messages.encode(holdings.describe, dispatch(link, messages.decode(holdings.revive, request)))
end

---@param problem any
---@return string reply
local function describe_failure(problem)
  holdings.take_back()
  local ok, reply = pcall(messages.encode, holdings.describe, problem)
  return ok and reply or messages.encode(holdings.describe, tostring(reply))
end

---Runs one request.
---@param link any
---@param request string
---@param end_interrupt function stops an interrupt from taking any further effect
function M.handle(link, request, end_interrupt)
  local ok, reply = pcall(answer, link, request)
  if link:set_activity("idle") or not ok then end_interrupt() end
  if copies.end_work() then link:send(protocol.NOTICE, "") end
  if ok then return link:send(protocol.RESULT, reply) end
  link:send(protocol.ERROR, describe_failure(reply))
end

---@param link any
---@param end_interrupt function
---@return string? problem
local function serve(link, end_interrupt)
  while true do
    local kind, content = link:receive(1)
    if kind == protocol.REQUEST then
      M.handle(link, content, end_interrupt)
    elseif kind == protocol.RELEASE then
      for at = 1, #content - 3, 4 do holdings.release((string.unpack("<I4", content, at))) end
    elseif kind == protocol.CANCEL then
      holdings.take_back()
    elseif kind == protocol.ENDED then
      return nil
    elseif kind ~= protocol.NONE and kind ~= protocol.DATA then -- data may follow a write that has failed
      return "its input is not Kiln's protocol; kiln.remote starts this command"
    end
  end
end

---Serves this process's standard input and output.
---@param end_interrupt function
---@return string? problem
function M.run(end_interrupt)
  io.stdout:write(protocol.GREETING:format(protocol.VERSION, require("kiln").version))
  local link = require("kiln.core.remote_link").serve()
  local ok, problem = pcall(serve, link, end_interrupt)
  for record in pairs(modules.order) do record:cancel_builds() end -- or they would outlive the process
  link:close()
  if not ok then error(problem, 0) end
  return problem
end

return M
