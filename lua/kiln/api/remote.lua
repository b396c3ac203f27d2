-- Public: running, timing and tuning on another machine.

---@class kiln
local M = {}

---@class kiln.RemoteOptions
---@field host string? as ssh takes it, such as "me@gpu-box"
---@field ssh string[]? more arguments for ssh, such as { "-p", "2222" }
---@field kiln string? the path of the kiln command over there; by default it is found on the PATH
---@field command string[]? in place of those three: a program, with arguments, that starts `kiln serve`
---@field name string? for messages; by default the host or the command
---@field connect_timeout number? seconds until `kiln serve` must have started; 60
---@field timeout number? seconds of silence after which the connection is lost, however long a call takes; 30

---A connection to another machine.
---@class kiln.Machine
---@field name string
---@field version string of its Kiln
---@field load fun(self, spec: table|kiln.Builder): any sends the sources that have changed, and loads them there
---@field load_module fun(self, path: string): any sends an export, and opens it there
---@field tensor fun(self, values: any, device: string?): kiln.Tensor a tensor on its device, by default its "cpu"
---@field device fun(self, device: string?): string the name on this machine of one of its devices, such as "remote:0"
---@field run fun(self, fn: function, ...): ... calls a copy of a Lua function there
---@field close fun(self) ends its process; `<close>` does too

---Starts `kiln serve` on another machine, through ssh or any other command.
---@param host string|kiln.RemoteOptions
---@param options kiln.RemoteOptions?
---@return kiln.Machine
function M.remote(host, options)
  return require("kiln.remote.machine").open(host, options)
end

return M
