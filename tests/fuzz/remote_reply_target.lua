-- A reply from a remote machine, read as that of a call with a tensor and a table. It may be refused, but any tensor
-- that it makes must lie within a block, and it must not make a request. Then it is read as the changes to what a
-- function captures, which must leave alone a global that the function only reads.
local core = require "kiln.core.tensor"
local messages = require "kiln.core.remote_message"
local tensors = require "kiln.core.remote_tensor"
local values = require "kiln.remote.values"

local link = assert(require("kiln.core.remote_link").start { "/bin/true" })
link:close()

local reply
local connection = { name = "box", link = link, devices = {} }
values.attach(connection)
function connection.turn() return nil end
function connection.await() return "R", reply end
function connection:begin(...)
  self.lent, self.tracked = nil, nil
  messages.encode(self.describe, ...)
end
function connection:conclude(_, bytes) return messages.decode(self.revive, bytes) end
function connection.request() error("assertion failed: a reply has made a request") end

local number = require("kiln.remote.device").number_of(connection, "cpu")

local function read_as_changes()
  local globals = { scale = 2 }
  local action = load("local list = { 1 } return function() total = list[1] * scale end", "", "t", globals)()
  local captures = require("kiln.remote.captures").new(connection, function() end)
  connection.has_far_changes = false
  captures:pack(action, "the function", {})
  connection.has_far_changes = true
  pcall(captures.fetch_changes, captures)
  assert(globals.scale == 2)
end

return function(bytes)
  local argument = tensors.view(tensors.adopt(link, 1, number, 24), 0, "float32", { 2, 3 })
  argument.requires_grad, reply = true, bytes
  local results = table.pack(pcall(values.call, connection, "call", 1, argument, { 1, { 2 } }))
  for index = 2, results.n do
    if core.is_tensor(results[index]) then
      local low, _, high = tensors.span(results[index])
      assert(low >> 40 == high >> 40 and low <= high)
    end
  end
  read_as_changes()
end
