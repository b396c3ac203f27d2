-- kiln serve: the far side of kiln.remote.
local commands = require "kiln.cli.command"
local native = require "kiln.repl.native"

local M = {}

M.help = [=[
usage: kiln serve

Serves kiln.remote over standard input and output, until its input ends. It opens no port. kiln.remote starts it,
through ssh or any other command, and whoever writes to its input can run any code as this user.
]=]

M.options = {}

---@param operands string[]
function M.run(operands)
  if operands[1] then commands.misuse(M, "serve takes no arguments") end
  local problem = require("kiln.remote.far.server").run(native.take_interrupt)
  if problem then error("serve: " .. problem, 0) end
end

return M
