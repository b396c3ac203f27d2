-- A module: a plain namespace over the parts that hold its code. What Kiln knows about it is in a record kept
-- on the side, so no C name can collide with anything.
local defer = require "kiln.util.defer"
local list = require "kiln.util.list"

local M = {}

---A module's C or its CUDA.
---@class kiln.Part
---@field names fun(self): string[]
---@field get fun(self, name: string): any, boolean? the value, and whether it can never change
---@field set fun(self, name: string, value: any): boolean? true if the name is one of its variables
---@field explain fun(self, name: string): string? why the name is missing, if it knows
---@field type fun(self, text: string): kiln.Type?, any the type, and what it must keep alive
---@field info fun(self): table

---@class kiln.Record
---@field plan kiln.Plan
---@field c table? the C part
---@field cuda table? the CUDA part
---@field without_cuda string? why the CUDA sources were left out
---@field imports kiln.Record[]
---@field namespace table
---@field exposed any what load() returned: the namespace, or what `wrap` made of it
---@field graphs table<string, userdata>? the types that scripts have named
---@field key string changes whenever loading again could give other code

---@type table<any, kiln.Record>
local records = setmetatable({}, { __mode = "k" })

local loads = 0

---Every module in use, numbered so that imports come before their importers.
---@type table<kiln.Record, integer>
M.order = setmetatable({}, { __mode = "k" })

---Those that kiln.poll has not seen yet.
---@type table<kiln.Record, true>
M.arrivals = setmetatable({}, { __mode = "k" })

---The newest module of each name, kept only while a C host might ask for it.
---@type table<string, kiln.Record>?
M.by_name = nil

---@param record kiln.Record
---@return kiln.Part[]
function M.parts(record)
  local parts = { record.c }
  parts[#parts + 1] = record.cuda
  return parts
end

---@param record kiln.Record
---@return string[] sorted
function M.names(record)
  local names = {}
  for _, part in ipairs(M.parts(record)) do
    for _, name in ipairs(part:names()) do names[name] = true end
  end
  return list.keys(names)
end

---@param record kiln.Record
---@param name string
---@return any value
---@return boolean? found true even for a variable whose value is nil
function M.lookup(record, name)
  for _, part in ipairs(M.parts(record)) do
    local value, is_fixed = part:get(name)
    if is_fixed then rawset(record.namespace, name, value) end
    if value ~= nil or is_fixed == false then return value, true end
  end
  return nil
end

local metatable = { __metatable = "kiln.module" }
defer(metatable, "kiln.load.inquiry", "__newindex __pairs __tostring")

function metatable.__index(namespace, name)
  local record = records[namespace]
  if type(name) == "string" then
    local value, found = M.lookup(record, name)
    if found then return value end
  end
  error(require("kiln.load.inquiry").describe_missing(record, name), 0)
end

---Drops what has been looked up, after the code behind it has changed.
---@param record kiln.Record
function M.forget(record)
  record.graphs = nil
  for name in next, record.namespace or {} do rawset(record.namespace, name, nil) end
end

---Gives the record its namespace, and runs `wrap` over it.
---@param record kiln.Record
function M.expose(record)
  record.namespace = setmetatable({}, metatable)
  records[record.namespace] = record
  local wrapped = record.namespace
  record.exposed = wrapped
  if record.plan.wrap then wrapped = record.plan.wrap(record.namespace) end
  if type(wrapped) ~= "table" and type(wrapped) ~= "function" then
    error(("%s: wrap must return a table or a function, not %s"):format(record.plan.name, type(wrapped)), 0)
  end
  record.exposed, records[wrapped] = wrapped, record
  loads = loads + 1
  M.order[record], M.arrivals[record] = loads, true
  if M.by_name then M.by_name[record.plan.name] = record end
end

---@param module any a namespace, or what `wrap` returned
---@param caller string? raise in this function's name when it is neither
---@return kiln.Record
function M.record_of(module, caller)
  local record = records[module]
  if record or not caller then return record end
  local got = getmetatable(module) == "kiln.builder" and "a builder; call its load() first" or type(module)
  error(("%s: expected a module, got %s"):format(caller, got), 0)
end

return M
