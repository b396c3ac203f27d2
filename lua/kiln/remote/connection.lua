-- The near end of a link: starting it, one request at a time, and its end.
--
-- Whatever goes wrong with the link itself closes it, and every later request gives the same error. A request that
-- Ctrl-C cuts short is cancelled, and the next one first passes over its reply.
local links = require "kiln.core.remote_link"
local messages = require "kiln.core.remote_message"
local path = require "kiln.util.path"
local protocol = require "kiln.remote.protocol"
local system = require "kiln.core.system"
local tensors = require "kiln.core.tensor"

local M = {}

local MAX_NOISE_BYTES, QUOTED_BYTES = 1 << 20, 1000
local NOT_FOUND_STATUS = 127
local RESULT, ERROR, NONE = protocol.RESULT, protocol.ERROR, protocol.NONE

---The connection that made the latest request, and how many requests all have made.
M.latest, M.requests = setmetatable({}, { __mode = "v" }), 0

---@class kiln.remote.Connection
---@field name string
---@field link any
---@field timeout number the longest that the far side may be silent
---@field failure string? why it is closed
---@field last_words string the end of its standard error
---@field is_busy boolean
---@field is_catching_up boolean it waits for the reply to a cancelled request
---@field progress integer? the link's, when it was last seen to be silent
---@field silent_since number
---@field trees string[]? the folder over there that holds the sources, and its name in diagnostics
---@field describe fun(value: any): string?, any the hook for values that are sent
---@field revive fun(name: any, data: any): any and for those that arrive
---@field lent table? the tensors in the current request, and the position of each
---@field tracked table? those in its reply that require gradients
---@field devices table<string, integer> the number of each device over there
---@field staged table<table, table> see kiln.remote.sources
---@field modules table<integer, any> see kiln.remote.part
---@field captures kiln.remote.Captures? once a Lua function has been sent
---@field has_far_changes boolean? the far side has changed its copies of those
---@field facts table what the far side has said about itself
local Connection = {}
Connection.__index = Connection

---@param text string
---@return string fit for a message
local function quotation(text)
  return (text:sub(-QUOTED_BYTES):gsub("\r", ""):gsub("[%z\1-\8\11-\31\127]", "?"):match("^%s*(.*%S)") or "")
end

---@param text string
---@param unwanted string
---@return string
local function without(text, unwanted)
  return (text:gsub(unwanted:gsub("%p", "%%%0"), ""))
end

---@param text string from the far side
---@return string with the user's own paths
function Connection:localize(text)
  if not (self.trees and text:find("/", 1, true)) then return text end
  local here = path.absolute(".")
  for _, tree in ipairs(self.trees) do
    text = path.unnested(tree, without(text, path.nested(tree, here) .. "/"))
  end
  return text
end

---@param stream file*?
---@param text string
local function relay(stream, text)
  if stream and pcall(stream.write, stream, text) then stream:flush() end
end

---@return string text that the child has written to its standard error since the last call
function Connection:take_side()
  local text = self:localize(self.link:side())
  self.last_words = (self.last_words .. text):sub(-QUOTED_BYTES)
  return text
end

---@param status integer
---@return string
local function describe_status(status)
  if status < 0 then return "" end
  if status > 128 and status < 255 then return (" by signal %d"):format(status - 128) end
  return (" with status %d"):format(status)
end

---Closes the link, and raises.
---@param problem string
---@param has_ended boolean? the child is ending by itself, and its status is worth waiting for
function Connection:lose(problem, has_ended)
  local status = self.link:close(not has_ended)
  self:take_side()
  local words = quotation(self.last_words)
  if has_ended then problem = problem .. describe_status(status) end
  if has_ended and status == NOT_FOUND_STATUS and not self.facts then
    problem = problem .. "; install Kiln there, or give its path as the option 'kiln', or as --remote-kiln"
  end
  self.failure = ("%s: %s%s%s"):format(self.name, problem, words == "" and "" or ". It said:\n", words)
  error(self.failure, 0)
end

function Connection:close()
  if self.failure then return end
  self.failure = self.name .. ": the connection has been closed"
  self.link:close()
  relay(io and io.stderr, self:take_side())
end

---For when nothing has arrived. Raises once that has lasted too long.
function Connection:check_silence()
  local progress = self.link:progress()
  if progress ~= self.progress then
    self.progress, self.silent_since = progress, system.now()
  elseif system.now() - self.silent_since > self.timeout then
    self:lose(("the connection is lost: nothing has come from it for %g s"):format(self.timeout))
  end
end

---Waits until all that has been sent is on its way.
function Connection:flush()
  while not self.link:flush() do self:check_silence() end
end

---Takes one frame, if one comes soon, and deals with it unless it is a reply or data.
---@param seconds number?
---@param ... any where data goes, as for the link's `receive`
---@return string? kind
---@return any content
function Connection:step(seconds, ...)
  local kind, content, has_side = self.link:receive(seconds, ...)
  if has_side and kind ~= protocol.ENDED then relay(io and io.stderr, self:take_side()) end
  if kind == RESULT or kind == ERROR or kind == protocol.DATA and ... then return kind, content end
  if kind == NONE then
    self:check_silence()
  elseif kind == protocol.PRINTED then
    relay(io and io.stdout, content)
  elseif kind == protocol.NOTICE then
    self.has_far_changes = true
  elseif kind == protocol.ENDED then
    self:lose("the connection is lost: its process ended", true)
  elseif kind ~= protocol.BEAT and not (kind == protocol.DATA and self.is_catching_up) then
    self:lose("the connection is lost: something other than kiln serve has written to its output")
  end
  return nil
end

---@return string kind
---@return string bytes
function Connection:await()
  while true do
    local kind, bytes = self:step()
    if kind then return kind, bytes end
  end
end

---Raises unless a request can be made: a finalizer may run in the middle of another.
---@return kiln.remote.Connection self to close once the request is over, however it ends
function Connection:turn()
  local recorder = tensors.recorder()
  if recorder then recorder:refuse(self.name, "runs on another machine") end
  if self.failure then error(self.failure, 0) end
  if self.is_busy then error(self.name .. ": it is busy with another request", 0) end
  return self
end

function Connection:end_turn()
  self.link:cancel()
  self.is_busy = false
end

Connection.__close = Connection.end_turn

---Sends a request, in its turn.
---@param ... any the request's name, and its arguments
function Connection:begin(...)
  self.is_busy, self.progress, self.is_catching_up = true, nil, self.link:awaits_reply()
  if self.is_catching_up then
    self:flush()
    self:await()
    self.is_catching_up = false
  end
  M.latest[1], M.requests, self.lent, self.tracked = self, M.requests + 1, nil, nil
  if not self.link:send(protocol.REQUEST, messages.encode(self.describe, ...)) then self:flush() end
end

---The values of a reply, or its error.
---@param kind string
---@param bytes string
---@return any ...
function Connection:conclude(kind, bytes)
  if kind == RESULT then return messages.decode(self.revive, bytes) end
  local problem = messages.decode(self.revive, bytes)
  self.lent = nil
  error(type(problem) == "string" and self:localize(problem) or problem, 0)
end

---@param connection kiln.remote.Connection
---@return any ...
local function without_loans(connection, ...)
  connection.lent, connection.tracked = nil, nil
  return ...
end

---@param ... any the request's name, and its arguments
---@return any ...
function Connection:request(...)
  local _ <close> = self:turn()
  self:begin(...)
  return without_loans(self, self:conclude(self:await()))
end

---A request whose data goes from the CPU's memory.
---@param memory lightuserdata
---@param size integer
---@param ... any
function Connection:upload(memory, size, ...)
  local _ <close> = self:turn()
  self:begin(...)
  for offset = 0, size - 1, links.data_bytes do
    if not self.link:send_data(memory, offset, math.min(links.data_bytes, size - offset)) then self:flush() end
  end
  self:conclude(self:await())
end

---A request whose data comes to the CPU's memory.
---@param memory lightuserdata
---@param size integer
---@param ... any
function Connection:download(memory, size, ...)
  local _ <close> = self:turn()
  self:begin(...)
  local offset = 0
  local kind, content
  repeat
    kind, content = self:step(nil, memory, offset, size)
    if kind == protocol.DATA then offset = offset + content end
  until kind == RESULT or kind == ERROR
  self:conclude(kind --[[@as string]], content)
  protocol.require(offset == size, "a tensor's data ends too soon")
end

---Passes over whatever a login prints, up to the end of the greeting.
---@param seconds number
function Connection:await_greeting(seconds)
  local deadline = system.now() + seconds
  while true do
    local text, has_ended = self.link:peek()
    self:take_side()
    local version, kiln_version, carriage_return, after = text:match(protocol.GREETING_PATTERN)
    if version and tonumber(version) ~= protocol.VERSION then
      self:lose(("its Kiln %s speaks protocol %s, and this Kiln %s speaks protocol %d; install the same on both")
        :format(kiln_version, version, require("kiln").version, protocol.VERSION))
    end
    if carriage_return == "\r" then self:lose("the command gives kiln serve a terminal, which changes its bytes") end
    if version then return self.link:skip(after - 1) end
    if has_ended or #text > MAX_NOISE_BYTES or system.now() > deadline then
      self.last_words = text:sub(-QUOTED_BYTES // 2) .. "\n" .. self.last_words
      if has_ended then self:lose("kiln serve did not start: the command ended", true) end
      if #text > MAX_NOISE_BYTES then self:lose("kiln serve did not start: the command prints something else") end
      self:lose(("kiln serve did not answer in %g s; 'connect_timeout' allows more"):format(seconds))
    end
  end
end

---Starts the command, and waits for its greeting.
---@param command string[]
---@param options { name: string, timeout: number, connect_timeout: number }
---@return kiln.remote.Connection
function M.open(command, options)
  local program = path.which(command[1])
    or error(("%s: cannot find the program %s"):format(options.name, command[1]), 0)
  local link, problem = links.start({ program, table.unpack(command, 2) })
  if not link then error(("%s: %s"):format(options.name, problem), 0) end
  local connection = setmetatable({
    name = options.name, link = link, timeout = options.timeout, last_words = "", devices = {},
    staged = setmetatable({}, { __mode = "k" }), modules = setmetatable({}, { __mode = "v" }),
  }, Connection)
  local ok, failure = pcall(connection.await_greeting, connection, options.connect_timeout)
  if not ok then
    link:close(true)
    error(failure, 0)
  end
  connection.last_words = ""
  return connection
end

return M
