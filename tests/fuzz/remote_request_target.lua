-- A request to kiln serve about its tensors or files, when it holds three small blocks. Requests that carry code are
-- left out: running that is what they are for.
local core = require "kiln.core.tensor"
local holdings = require "kiln.remote.far.holdings"
local messages = require "kiln.core.remote_message"
local server = require "kiln.remote.far.server"

local REQUESTS = require("kiln.util.list").set "hello compare read write move copy fill apply reduce routine wait"

for _ = 1, 3 do holdings.hold(core.zeros(64, "uint8", "cpu")) end

local replies
local link = { set_activity = function() end, send_data = function() end, receive = function() return "C" end }
function link.send() replies = replies + 1 end

return function(bytes)
  local ok, name = pcall(messages.decode, function() return true end, bytes)
  if bytes:find("parcel") or bytes:find("cuda") or ok and not REQUESTS[name] then return end
  replies = 0
  server.handle(link, bytes, function() end)
  assert(replies == 1)
end
