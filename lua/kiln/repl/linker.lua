-- Compiles a session's units and ties them together. A unit calls another's functions through forwarders, which a
-- redefinition aims elsewhere, and uses its variables in place. Units last as long as the session.
local builders = require "kiln.load.builder"
local call = require "kiln.core.call"
local globals = require "kiln.repl.globals"
local library = require "kiln.core.library"
local list = require "kiln.util.list"
local loader = require "kiln.load.loader"
local modules = require "kiln.load.module"
local path = require "kiln.util.path"
local plans = require "kiln.load.plan"
local snapshots = require "kiln.source.snapshot"

local M = {}

---The variant that holds a module's C, but for sources that are compiled for each dtype.
---@param record kiln.Record
---@return kiln.Variant
local function plain_of(record)
  return (record:part("C") or {}).plain
end

local MAX_BUILDS = 6 -- units that wait for the optimised tier; the others get their turn when they are used

---@class kiln.repl.Linker
---@field owners table<string, kiln.Record> of each C function and variable
---@field forwarders table<string, any>
---@field units kiln.Record[]
---@field callees table<kiln.Record, table<string, true>>
---@field building kiln.Variant[] oldest first
---@field include_dirs string[]
---@field shown table<string, string> each block's text, by its label
local Linker = {}
Linker.__index = Linker

---@return kiln.repl.Linker
function M.new()
  local linker = { owners = {}, forwarders = {}, units = {}, callees = {}, building = {} }
  linker.include_dirs, linker.shown = {}, {}
  return setmetatable(linker, Linker)
end

---@param name string
---@return lightuserdata?
function Linker:address(name)
  local owner = self.owners[name]
  local address = owner and plain_of(owner):address(name)
  if not (address and plain_of(owner).code.interface.items[name].is_function) then return address end
  self.forwarders[name] = self.forwarders[name] or library.forwarder()
  return self.forwarders[name]:aim(address)
end

---The rest of the session, in the shape of an imported module whose code is that of every unit.
---@param callees table<string, true> gains the names that are asked for
---@return kiln.Record
function Linker:as_import(callees)
  local record, part = modules.new({ name = "session" } --[[@as any]], {}), {}
  function part.add_code(_, found)
    for _, owner in pairs(self.owners) do plain_of(owner):add_code(found) end
  end
  function part.address(_, name)
    callees[name] = self.owners[name] and true
    return self:address(name)
  end
  function part.optimize()
    for _, variant in ipairs(self:reach(callees)) do variant:optimize(false) end
    return true
  end
  record.parts[1] = part
  return record
end

---Whether an item's code comes at its `body_position`, after all that it uses. Other items come at their `position`.
---@param item kiln.repl.Item
---@return boolean
local function is_defined_late(item)
  if item.kind == "function" then return not item.is_inline end
  return item.kind == "variable" and item.declaration ~= nil and not item.is_cuda
end

---Whether an item must be declared at its `position`, for the code between there and its definition.
---@param item kiln.repl.Item
---@return boolean
local function is_declared_early(item)
  if not (is_defined_late(item) and item.declaration and item.position < item.body_position) then return false end
  return item.kind == "function" or not item.declaration:find("{") -- which would define its struct twice
end

---A unit's text.
---@param unit table<kiln.repl.Item, boolean>
---@return string
local function render(unit)
  local pieces, texts = {}, {}
  local function add(item, position, text) pieces[#pieces + 1] = { item = item, position = position, text = text } end
  for item, is_whole in pairs(unit) do
    if not is_whole or is_declared_early(item) then add(item, item.position, item.declaration) end
    if is_whole then add(item, is_defined_late(item) and item.body_position or item.position, item.text) end
  end
  table.sort(pieces, function(a, b)
    if a.position ~= b.position then return a.position < b.position end
    return a.item.serial < b.item.serial
  end)
  for index, piece in ipairs(pieces) do
    local item = piece.item
    local lead = item.kind == "macro" and ("#undef %s\n"):format(item.names[1]) or ""
    texts[index] = item.before .. lead .. snapshots.line_directive(item.line, item.label) .. piece.text .. item.after
  end
  return table.concat(texts, "\n") .. "\n"
end

---Other units need the length that an initialiser gave an array.
---@param item kiln.repl.Item
---@param variant kiln.Variant
local function complete_arrays(item, variant)
  item.declaration = item.declaration:gsub("([%w_]+)%s*%[%s*%]", function(name)
    local found = variant.code.interface.items[name]
    local count = found and found.type and (found.type.same or found.type).count
    return count and ("%s[%d]"):format(name, count)
  end)
end

---Makes the Lua function and the C pointer that an older unit gave out run the new code.
---@param name string
---@param older kiln.Variant
---@param variant kiln.Variant
local function take_over(name, older, variant)
  variant.functions[name], variant.pointers[name] = older.functions[name], older.pointers[name]
  older.functions[name], older.pointers[name] = nil, nil
  if variant.pointers[name] then require("kiln.c.pointers").follow(variant) end
  if variant.functions[name] then variant:bind(name) end
end

---Makes the Lua functions that an older unit gave out for a kernel, and for its instances, launch the new one.
---@param name string
---@param older kiln.Record?
---@param record kiln.Record
local function take_over_kernel(name, older, record)
  if not older or older == record or older.plan.builder then return end
  local before, after = older:part("CUDA"), record:part("CUDA")
  if before and after then after:take_over_kernels(before, name) end
end

---@param record kiln.Record
---@param name string
---@param is_changed boolean? old callers cannot call the new code
function Linker:claim(record, name, is_changed)
  local older, variant = self.owners[name], plain_of(record)
  if not (variant and variant.code.interface.items[name]) then return end
  if older and older ~= record and not (older.plan.builder or record.plan.builder) then
    if variant.code.interface.items[name].is_function then take_over(name, plain_of(older), variant) end
    require("kiln.c.pointers").follow_variables(variant, plain_of(older), name)
    older:forget()
  end
  self.owners[name] = record
  if is_changed and self.forwarders[name] then
    table.insert(self.units, self.forwarders[name]) -- old code still holds its address
    self.forwarders[name] = nil
  end
  if self.forwarders[name] then self:address(name) end
end

---Makes a module's code the session's.
---@param record kiln.Record|table
---@param items kiln.repl.Item[] those that it holds
---@param changed table<string, true>?
function Linker:link(record, items, changed)
  local inherited = {}
  record.items, record.published = items, {}
  for _, item in ipairs(items) do
    if item.is_cuda and item.kind == "variable" and item.record and not (changed or {})[item.names[1]] then
      for _, name in ipairs(item.names) do record.namespace[name] = item.record.namespace[name] end
    end
    if item.record and item.kind ~= "function" and item.kind ~= "variable" then -- a copy of an earlier block's
      for _, name in ipairs(item.names) do inherited[name] = true end
    end
    if item.kind == "variable" and plain_of(record) then complete_arrays(item, plain_of(record)) end
    item.record = record
  end
  for _, name in ipairs(record:names()) do
    self:claim(record, name, changed and changed[name])
    take_over_kernel(name, globals.owner(name), record)
    if not inherited[name] or globals.owner(name) then globals.publish(name, record) end
    if not inherited[name] then table.insert(record.published, name) end
  end
end

---@param variant kiln.Variant
---@return boolean
local function is_due(variant)
  return variant.code.tier == "tcc" and variant.request.compiler ~= nil and not (variant.failure or variant.pinned)
end

---Starts a variant's optimised build if it has none, and gives up the oldest beyond the limit.
---@param variant kiln.Variant
function Linker:want(variant)
  if not is_due(variant) then return variant:cancel_build() end
  if not variant.job then variant:start_background_build() end
  if not list.contains(self.building, variant) then table.insert(self.building, variant) end
  if #self.building > MAX_BUILDS then table.remove(self.building, 1):cancel_build() end
end

---The blocks' code that calling these names may run.
---@param names table<string, true>
---@return kiln.Variant[]
function Linker:reach(names)
  local found, seen = {}, {}
  local function visit(wanted)
    for name in pairs(wanted) do
      local owner = self.owners[name]
      if owner and self.callees[owner] and not seen[owner] then
        seen[owner], found[#found + 1] = true, plain_of(owner)
        visit(self.callees[owner])
      end
    end
  end
  visit(names)
  return found
end

---Starts builds for the nearest code that these names reach.
---@param names table<string, true>
function Linker:prepare(names)
  local count = 0
  for _, variant in ipairs(self:reach(names)) do
    if count < MAX_BUILDS and is_due(variant) then
      count = count + 1
      self:want(variant)
    end
  end
end

---Gives up the builds in progress.
function Linker:rest()
  while self.building[1] do table.remove(self.building):cancel_build() end
end

---An optimiser takes a function with a name such as `abs` or `exp` for the C library's, and never calls it.
---@param unit table<kiln.repl.Item, boolean>
---@return string[]
local function own_function_flags(unit)
  local flags = {}
  for item in pairs(unit) do
    local name = item.kind == "function" and not item.is_cuda and item.names[1]
    if name then flags["-fno-builtin-" .. name] = true end
  end
  return list.keys(flags)
end

local EXTENSIONS = { c = "c", cxx = "cpp", cuda = "cu" }

---@param language kiln.repl.Language
---@param text string
---@param label string of the newest block in it
---@param flags string[]
---@return kiln.Record
function Linker:compile(language, text, label, flags)
  local spec = { name = "repl", include_dirs = self.include_dirs, with_cuda = language == "cuda", cflags = flags }
  local plan, callees = plans.resolve(builders.new(spec, builders.site("=stdin", "stdin", 1), "the REPL")), {}
  table.insert(language == "cuda" and plan.cuda_sources or plan.c_sources, {
    path = path.absolute("<inline>." .. EXTENSIONS[language], plan.root), text = text, label = label,
    language = plans.LANGUAGES[EXTENSIONS[language]], shown = self.shown[label],
  })
  local record = loader.read(plan, { language ~= "cuda" and self:as_import(callees) or nil })
  loader.compile(record)
  plan.builder = nil -- there is nothing to reload it from
  record:expose()
  table.insert(self.units, record)
  self.callees[record] = callees
  return record
end

---Compiles and links a unit.
---@param language "c"|"cuda"
---@param unit table<kiln.repl.Item, boolean>
---@param changed table<string, true>?
---@return kiln.Record
function Linker:build(language, unit, changed)
  local items, newest = {}, nil
  for item, is_whole in pairs(unit) do
    if is_whole then items[#items + 1] = item end
    if is_whole and (not newest or item.serial > newest.serial) then newest = item end
  end
  local record = self:compile(language, render(unit), assert(newest).label, own_function_flags(unit))
  self:link(record, items, changed)
  if plain_of(record) then self:want(plain_of(record)) end
  return record
end

---Makes the session's C++ that of a newer record. A name that C or Lua has taken since stays theirs, unless the
---block defines it.
---@param record kiln.Record|table
---@param older kiln.Record?
---@param defined table<string, true> the names that the block defines
function Linker:link_cxx(record, older, defined)
  local before = older and plain_of(older).code.interface or { items = {}, constants = {} }
  local code = plain_of(record).code
  record.published = {}
  for _, name in ipairs(record:names()) do
    local is_new = defined[name] or not (before.items[name] or before.constants[name])
    local was, now = before.items[name], code.interface.items[name]
    local is_own = not (now and now.is_external) or code.symbol(now.symbol) ~= nil -- rather than only declared
    is_new = is_new and is_own
    if is_new or is_own and older and self.owners[name] == older then
      self:claim(record, name, was and now and was.type and now.type and was.type.id ~= now.type.id)
    end
    if is_new or is_own and older and globals.owner(name) == older and globals.is_intact(name) then
      globals.publish(name, record)
    end
    if is_new and not name:find("::") then table.insert(record.published, name) end
  end
end

---Makes the use of a stale item raise.
---@param item kiln.repl.Item
---@param problem any
function Linker:withdraw(item, problem)
  for _, name in ipairs(item.names) do
    local message = ("%s cannot be used, because it no longer compiles:\n%s"):format(name, problem)
    local variant = not item.is_cuda and self.owners[name] and plain_of(self.owners[name])
    if variant and variant.functions[name] then
      variant:cancel_build()
      variant.failure = message
      call.bind(variant.functions[name], message)
    elseif globals.owner(name) then
      globals.withdraw(name, message)
    end
  end
end

return M
