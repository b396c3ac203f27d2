-- A module on another machine, as a kiln.Part. All of its code is over there, its `wrap` too, so this only forwards
-- names. Nothing here has an address, so C on this machine can neither import nor call it.
local modules = require "kiln.load.module"
local protocol = require "kiln.remote.protocol"
local sources = require "kiln.remote.sources"
local values = require "kiln.remote.values"

local M = {}

local expect = protocol.expect

---@class kiln.remote.Part: kiln.Part
---@field connection kiln.remote.Connection
---@field far any stands for the module's namespace over there
---@field builder kiln.Builder? that it was loaded from
local Part = { language = "remote", key = "" }
Part.__index = Part

local function nothing() end

for name in ([[await_builds cancel_builds derive why_slow address pointer add_code take_over keep_reachable
  keep_code]]):gmatch("%S+") do
  rawset(Part, name, nothing)
end

function Part.compile() return true end

function Part.inputs() return {}, {}, {} end

function Part.launch() return false end

function Part.takes_callbacks() return false end

function Part.may_have_lent_addresses() return false end

---@param list any
---@return string[]
local function expect_names(list)
  for _, name in ipairs(expect(list, "table", "a list of names")) do expect(name, "string", "a name") end
  return list
end

function Part:names()
  return expect_names(self.connection:request("module", "names", self.far))
end

function Part:get(name)
  return self.connection:request("module", "get", self.far, name)
end

function Part:set(name, value)
  self.connection:request("operate", "newindex", self.far, name, value)
  return true
end

function Part:explain(name)
  local reason = self.connection:request("module", "explain", self.far, name)
  return reason and self.connection:localize(expect(reason, "string", "a reason"))
end

function Part:type(text)
  error(("module '%s' is on %s, so this use of its type '%s' must be inside box:run")
    :format(self.record.plan.name, self.connection.name, text), 0)
end

function Part:describe(info)
  local far = expect(self.connection:request("module", "info", self.far), "table", "a module's description")
  info.functions, info.machine = expect_names(far.functions), self.connection.name
  for _, field in ipairs({ "tier", "origin", "pinned", "ptx" }) do
    info[field] = far[field] and self.connection:localize(expect(far[field], "string", field))
  end
end

function Part:optimize(reset)
  local ok, reason = self.connection:request("module", "optimize", self.far, reset)
  if ok then return true end
  return nil, self.connection:localize(expect(reason, "string", "a reason"))
end

---Sends the files that have changed, and has the far side do as kiln.reload does.
---@param reset boolean?
---@return boolean? reloaded
---@return string? diagnostics
function Part:reload(reset)
  local builder = self.builder and sources.send_builder(self.connection, self.builder)
  local _ <close> = self.connection.captures and self.connection.captures:in_step()
  local reloaded, problem = self.connection:request("module", "reload", self.far, builder, reset)
  if reloaded == nil then return nil, self.connection:localize(expect(problem, "string", "a reason")) end
  for _, module in pairs(self.connection.modules) do modules.record_of(module):forget() end -- importers change too
  if reloaded and type(problem) == "string" then return true, problem end
  return reloaded == true
end

---Calls a public function over there, with this module and then the arguments.
---@param name string
---@param ... any
---@return any ...
function Part:forward(name, ...)
  local callee <close> = sources.pack(self.connection, require("kiln")[name], name)
  return values.call(self.connection, "call", callee, self.far, ...)
end

---Makes a request that loads a module.
---@param connection kiln.remote.Connection
---@param builder kiln.Builder?
---@param ... any the request
---@return any module the same as before, if it is the same over there
function M.load(connection, builder, ...)
  local _ <close> = connection.captures and connection.captures:in_step()
  local number, summary, namespace, exposed = connection:request(...)
  if connection.modules[expect(number, "integer", "a module's number")] then return connection.modules[number] end
  expect(summary, "table", "a module")
  local plan = require("kiln.ship.open").bare_plan(expect(summary.name, "string", "a name"))
  plan.machine = connection.name
  local record = modules.new(plan, {})
  protocol.require(values.owner(namespace) and values.owner(exposed), "a module has no handle")
  record.key = ("%p %d"):format(connection, number)
  record.parts[1] = setmetatable({ record = record, connection = connection, far = namespace, builder = builder }, Part)
  for language, reason in pairs(expect(summary.left_out, "table", "the list of languages")) do
    record.left_out[tostring(language)] = tostring(reason)
  end
  if summary.functions then -- what `wrap` returned; reading one of its functions then costs no request
    for name, callee in pairs(expect(summary.functions, "table", "a list of functions")) do
      rawset(exposed, name, callee)
    end
    plan.wrap = function() return exposed end
  end
  local for_host = modules.by_name and modules.by_name[plan.name] -- a host's C cannot call this one
  record:expose()
  if modules.by_name then modules.by_name[plan.name] = for_host end
  values.share_claim(record.namespace, namespace)
  connection.modules[number] = record.exposed
  return record.exposed
end

return M
