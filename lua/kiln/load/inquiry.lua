-- What scripts do with a module other than reading a name: listing, printing, describing and assigning.
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local suggest = require "kiln.util.suggest"

local M = {}

---@param record kiln.Record
---@param name any
---@return string
function M.describe_missing(record, name)
  local message = ("module '%s' has no '%s'"):format(record.plan.name, name)
  for _, part in ipairs(type(name) == "string" and modules.parts(record) or {}) do
    local reason = part:explain(name)
    if reason then return message .. ": " .. reason end
  end
  message = message .. suggest.hint(name, modules.names(record))
  if not record.without_cuda then return message end
  return ("%s\nIts CUDA sources were left out: %s"):format(message, record.without_cuda)
end

function M.__newindex(namespace, name, value)
  local record = modules.record_of(namespace)
  for _, part in ipairs(type(name) == "string" and modules.parts(record) or {}) do
    if part:set(name, value) then return end
  end
  local exists = type(name) == "string" and select(2, modules.lookup(record, name))
  if not exists then error(M.describe_missing(record, name), 0) end
  error(("module '%s': '%s' is not a variable"):format(record.plan.name, name), 0)
end

function M.__pairs(namespace)
  local record, index = modules.record_of(namespace), 0
  local names = modules.names(record)
  return function()
    while index < #names do
      index = index + 1
      local ok, value = pcall(modules.lookup, record, names[index]) -- a variable may have no Lua value
      if ok and value ~= nil then return names[index], value end
    end
  end
end

function M.__tostring(namespace)
  local record = modules.record_of(namespace)
  local tier = record.c and record.c:info().tier or "cuda"
  return ("module %s (%s): %s"):format(record.plan.name, tier, table.concat(modules.names(record), ", "))
end

---@param record kiln.Record
---@return kiln.Info
function M.info(record)
  require("kiln.build.background").collect()
  local c, cuda = record.c and record.c:info() or {}, record.cuda and record.cuda:info() or {}
  local functions, imports = c.functions or {}, {}
  for _, name in ipairs(record.cuda and (cuda.kernels or record.cuda:names()) or {}) do functions[name] = true end
  for index, import in ipairs(record.imports) do imports[index] = import.exposed end
  return {
    name = record.plan.name,
    tier = c.tier,
    origin = c.origin or cuda.origin or "compiled",
    pinned = c.pinned,
    functions = list.keys(functions),
    imports = imports,
    ptx = cuda.ptx,
  }
end

return M
