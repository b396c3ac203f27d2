-- What the far side does for each request, but for those about a tensor's memory, which are in memory.lua.
local copies = require "kiln.remote.far.copies"
local core = require "kiln.core.tensor"
local holdings = require "kiln.remote.far.holdings"
local identity = require "kiln.util.identity"
local kiln = require "kiln"
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local protocol = require "kiln.remote.protocol"
local tree = require "kiln.remote.far.tree"

local M = { compare = tree.compare, store = tree.store, changes = copies.take_changes }

local expect = protocol.expect
local _ = kiln.op -- which gives builders their methods

---@param version any
---@return table
function M.hello(version)
  protocol.require(version == protocol.VERSION, "another version of the protocol")
  return { version = kiln.version }
end

---Unpacking its parcel has done the work.
function M.refresh() end

---@param value any
---@return boolean
local function is_plain_table(value)
  return type(value) == "table" and not getmetatable(value) and not modules.record_of(value)
end

---@param value any from a request, so it has no cycle
---@return any
local function copy_tables(value)
  if not is_plain_table(value) then return value end
  local copy = {}
  for key, item in next, value do copy[key] = copy_tables(item) end
  return copy
end

---@param before any
---@param now any
---@return boolean
local function is_unchanged(before, now)
  if not (is_plain_table(before) and is_plain_table(now)) then return identity.is_same(before, now) end
  for key, item in next, before do
    if not is_unchanged(item, now[key]) then return false end
  end
  for key in next, now do
    if before[key] == nil then return false end
  end
  return true
end

---@param versions integer[] of the tensors, before the call
---@param tables table<integer, table[]> each table argument, with a copy from before the call
---@return table|false effects
---@return any ... the results
local function with_effects(versions, tables, ...)
  local effects = { written = {}, tables = {} }
  for position, tensor in ipairs(holdings.borrowed() or {}) do
    if core.storage(tensor) and core.version(tensor) ~= versions[position] then
      effects.written[position] = core.loss(tensor) or true
    end
  end
  for position, pair in pairs(tables) do
    if not is_unchanged(pair[2], pair[1]) then effects.tables[position] = pair[1] end
  end
  return (next(effects.written) or next(effects.tables)) and effects or false, ...
end

---@param callee any
---@param ... any
---@return table|false effects what it has done to its arguments
---@return any ... its results
function M.call(callee, ...)
  local borrowed, tables = holdings.borrowed(), nil
  for position = 1, select("#", ...) do
    local argument = select(position, ...)
    if type(argument) == "table" and is_plain_table(argument) then
      tables = tables or {}
      tables[position] = { argument, copy_tables(argument) }
    end
  end
  if not (borrowed or tables) then return false, callee(...) end
  local versions = {}
  for position, tensor in ipairs(borrowed or {}) do versions[position] = core.version(tensor) end
  return with_effects(versions, tables or {}, callee(...))
end

---@param job table a function and its arguments, packed
---@return any ... as for a call
function M.run(job)
  return M.call(function() return job[1](table.unpack(job, 2, job.n)) end)
end

---@type table<string, function>
local OPERATORS = {
  index = function(a, b) return a[b] end,
  newindex = function(a, b, c) a[b] = c end,
  len = function(a) return #a end,
  add = function(a, b) return a + b end,
  sub = function(a, b) return a - b end,
  mul = function(a, b) return a * b end,
  div = function(a, b) return a / b end,
  mod = function(a, b) return a % b end,
  pow = function(a, b) return a ^ b end,
  idiv = function(a, b) return a // b end,
  unm = function(a) return -a end,
  eq = function(a, b) return a == b end,
  lt = function(a, b) return a < b end,
  le = function(a, b) return a <= b end,
  concat = function(a, b) return a .. b end,
  tostring = tostring,
  pairs = list.copy,
  close = function(a) local _ <close> = a end,
}

function M.operate(operator, ...)
  protocol.require(OPERATORS[operator], "an unknown operator")
  return OPERATORS[operator](...)
end

---@param layers any
---@param imports any
---@param wrap any
---@return kiln.Builder
function M.builder(layers, imports, wrap)
  local builders, builder = require "kiln.load.builder", nil
  for index, layer in ipairs(expect(layers, "table", "a builder")) do
    local fields = expect(expect(layer, "table", "a layer").fields, "table", "a layer")
    protocol.require(not fields.cache_dir, "a builder has a cache of its own")
    if index == #layers then fields.imports, fields.wrap = imports, wrap end
    local site = {
      folder = expect(layer.folder, "string", "a folder"), chunk = layer.file or "?", line = layer.line or 0,
      source = layer.text,
    }
    builder = builders.new(fields, site, "kiln.op", builder)
  end
  return builder
end

---@param module any
---@return integer number the same for the same module
---@return table summary
---@return table namespace
---@return table exposed
local function describe_module(module)
  local record = modules.record_of(module)
  local summary = { name = record.plan.name, left_out = record.left_out }
  if module ~= record.namespace then
    summary.functions = {}
    for name, value in next, type(module) == "table" and module or {} do
      if type(name) == "string" and type(value) == "function" then summary.functions[name] = value end
    end
  end
  return modules.order[record], summary, holdings.by_handle(record.namespace), holdings.by_handle(module)
end

function M.load(builder)
  return describe_module(kiln.load(builder))
end

function M.load_module(name)
  return describe_module(kiln.load_module(tree.place(name)))
end

---@type table<string, fun(record: kiln.Record, ...): ...>
local QUESTIONS = {
  names = function(record) return record:names() end,
  explain = function(record, name) return record:explain(name) end,
  optimize = function(record, reset) return record:optimize(reset) end,
}

function QUESTIONS.get(record, name)
  local value, found = record:lookup(name)
  if not found then return nil end
  return value, rawget(record.namespace, name) ~= nil
end

function QUESTIONS.info(record)
  local info = kiln.info(record.namespace)
  info.imports = nil
  return info
end

function QUESTIONS.reload(record, builder, reset)
  record.plan.builder = builder or record.plan.builder
  return kiln.reload(record.namespace, { reset = reset })
end

function M.module(question, namespace, ...)
  protocol.require(QUESTIONS[question], "an unknown question about a module")
  return QUESTIONS[question](modules.record_of(namespace, "malformed message"), ...)
end

local Default = { __close = function(saved) core.set_device(saved[1]) end }

---@param job table
---@param device string? the near side's default, if that is one of this machine's
---@param ... any
---@return table
function M.time(job, device, ...)
  local _ <close> = device and setmetatable({ core.set_device(device) }, Default)
  return list.copy(require("kiln.timing.evaluator").measure(job.options, job.subject, ...))
end

function M.tune(builder, options)
  local machine = require("kiln.timing.winners").describe_machine(require("kiln.load.plan").resolve(builder))
  machine.gpus = list.append({}, machine.gpus)
  return require("kiln.timing.tune").trier(builder, options), machine
end

return M
