-- The code that Kiln adds to each unit, and the interface that comes of it. Besides thunks, the glue holds
-- "facts": sizes, offsets and constants as static data, so that layouts are the compiler's and never a guess.
local thunks = require "kiln.c.glue.thunks"
local types = require "kiln.ctypes"

local M = {}

local FILE, EVERYTHING = "<kiln glue>", "*"
local LAYOUTS = "kiln.c.glue.layouts"

---A function or a variable. Entries are positions in the units' tables of addresses, counted across units.
---@class kiln.Item
---@field type kiln.Type?
---@field is_function boolean?
---@field entry integer? its address; without one, `symbol` is looked up
---@field symbol string?
---@field thunk integer?
---@field const boolean?
---@field is_external boolean?
---@field problem string? why it cannot be used from Lua

---What a module's C offers. It is plain data.
---@class kiln.Interface
---@field items table<string, kiln.Item>
---@field constants table<string, number>
---@field unsigned table<string, true>? those that are negative only in Lua; older exports lack it
---@field named table<string, kiln.Type> by typedef name, or by a name such as "struct vec"
---@field tables { symbol: string, count: integer }[] one for each unit that has entries
---@field entry_count integer
---@field state string? in an export, names a writable variable
---@field catcher string? the symbol of the C++ exception catcher
---@field cxx kiln.cxx.Interface?

---@class kiln.Glue
---@field interface kiln.Interface
---@field parser kiln.Parser
---@field prefix string
---@field is_minimal boolean
---@field lines string[]
---@field entries string[]
---@field signatures table<string, { plan: any, problem: string?, thunk: integer? }> by spelling
---@field stubs table<string, integer>
---@field data table<string, { expressions: string[], takers: function[] }>
---@field bit_fields { symbol: string, field: kiln.Member, record: kiln.Type }[]
---@field seen table<kiln.Type, true>
---@field callbacks kiln.Type[]
local Glue = { FILE = FILE }
Glue.__index = Glue

local DATA = { facts = { "long long", "<i8" }, reals = { "double", "<d" } }

---@return kiln.Interface
function M.new_interface()
  return { items = {}, constants = {}, unsigned = {}, named = {}, tables = {}, entry_count = 0 }
end

---@param expression string an address
---@return integer entry
function Glue:entry(expression)
  table.insert(self.entries, "(void *)" .. expression)
  self.interface.entry_count = self.interface.entry_count + 1
  return self.interface.entry_count
end

---Functions with the same text are shared.
---@param text string a function named "@"
---@return integer entry
function Glue:stub(text)
  if not self.stubs[text] then
    local name = self.prefix .. "stub" .. #self.entries
    table.insert(self.lines, (text:gsub("@", name, 1)))
    self.stubs[text] = self:entry(name)
  end
  return self.stubs[text]
end

---@param kind "facts"|"reals"
---@param expression string
---@param take fun(value: any)
function Glue:ask(kind, expression, take)
  table.insert(self.data[kind].expressions, expression)
  table.insert(self.data[kind].takers, take)
end

---@param expression string
---@param object table
---@param key string
function Glue:fact(expression, object, key)
  self:ask("facts", expression, function(value) object[key] = value end)
end

---A length that names a parameter says how much text a Lua callback gets. A bound as in `s[static 1]` does not.
---@param type kiln.Type
function Glue:add_callback(type)
  table.insert(self.callbacks, type)
  for _, parameter in ipairs(type.members) do
    local text = parameter.length_text
    if text and text:find("%f[%w_][%a_]") then
      parameter.length_steps = require("kiln.ctypes.length").compile(text, type.members)
    end
  end
end

---Asks about every type that can be reached from this one. An anonymous type is named by an expression that has it.
---@param root kiln.Type
---@param root_expression string?
---@param is_bound boolean? the root is a function that Lua calls, not the type of a callback
function Glue:describe(root, root_expression, is_bound)
  local queue, expressions, named = {}, {}, self.interface.named
  local function visit(type, expression)
    if type.same then
      named[type.name] = named[type.name] or type
      type, expression = type.same, ("(*(%s *)0)"):format(type.name)
    end
    if not self.seen[type] then self.seen[type], queue[#queue + 1], expressions[type] = true, type, expression end
  end
  visit(root, root_expression)
  for _, type in ipairs(queue) do
    local expression, note = expressions[type], self.parser:complete(type)
    if note and not note.bound then
      note.spelling = note.spelling or expression and ("__typeof__(%s)"):format(expression)
      if note.tag and (note.fields or not named[type.name]) then named[type.name] = type end
      if note.is_nested and self.is_minimal then
        type.kind = "opaque"
      elseif note.is_enum then
        require(LAYOUTS).ask_enum(self, type, note.fields and note.spelling)
      elseif note.fields and note.spelling and not self.is_minimal then
        require(LAYOUTS).ask_record(self, type, note, visit)
      end
    elseif type.kind == "function" then
      if type ~= root or not is_bound then self:add_callback(type) end
      for _, parameter in ipairs(type.members) do visit(parameter.type) end
      visit(type.target)
    elseif type.target then
      if note and expression then self:fact(("(%s)"):format(note.bound), type, "count") end
      visit(type.target, expression and ("(%s)[0]"):format(expression))
    end
  end
end

---@param bindable kiln.Bindable
---@param parameters kiln.Member[]
---@param plan table
---@return string? problem
function Glue:add_lengths(bindable, parameters, plan)
  for index, parameter in ipairs(parameters) do
    local owner = parameters -- whose names the expression uses
    for _, prototype in ipairs(bindable.prototypes or {}) do
      local theirs = types.resolve(prototype.type).members or {}
      if not owner[index].length_text and #theirs == #parameters then owner = theirs end
    end
    local text = owner[index].length_text
    if text and parameter.type.kind ~= "pointer" then
      return ("KILN_LEN is on parameter %d, which is no pointer"):format(index)
    end
    if text then
      parameter.length_text, parameter.length_steps = text, require("kiln.ctypes.length").compile(text, owner)
      if not parameter.length_steps then
        table.insert(self.lines, ('# 1 "KILN_LEN(%s) in %s"'):format(text:gsub('["\\]', "?"), bindable.name))
        parameter.length_stub = self:stub(require("kiln.c.glue.stubs").length(text, owner, plan))
        table.insert(self.lines, ('# 1 "%s" 3'):format(FILE))
      end
    end
  end
  return nil
end

---@param bindable kiln.Bindable
---@param item kiln.Item
function Glue:add_function(bindable, item)
  local name = bindable.type.name
  local shared = self.signatures[name]
  -- A signature seen before holds nothing new, unless it spells out an array's or a function's type.
  if not shared or name:find("(*", 1, true) then self:describe(bindable.type, nil, true) end
  if not shared then
    local plan, problem = thunks.plan(bindable.type, self.parser)
    shared = { plan = plan, problem = problem, thunk = plan and self:stub(thunks.thunk(plan)) }
    self.signatures[name] = shared
  end
  if shared.plan and shared.plan.variadic then require("kiln.c.variadic").find_format(bindable) end
  item.thunk = shared.thunk
  item.problem = shared.problem or self:add_lengths(bindable, assert(types.resolve(bindable.type).members), shared.plan)
end

---@param bindable kiln.Bindable
function Glue:add_variable(bindable)
  local type = bindable.type
  self:describe(type, bindable.name)
  local is_unbounded = type.kind == "array" and not (type.same or type.count or self.parser.notes[type])
  if is_unbounded and bindable.initialized then
    self:fact(("sizeof %s / sizeof %s[0]"):format(bindable.name, bindable.name), type, "count")
  end
end

---@param bindable kiln.Bindable
function Glue:add_bindable(bindable)
  local earlier = self.interface.items[bindable.name]
  if earlier and (bindable.is_external or bindable.is_static or not earlier.is_external) then return end
  local item = { type = bindable.type, const = bindable.const, problem = bindable.problem }
  item.is_external = bindable.is_external
  item.is_function = bindable.is_function or bindable.type.kind == "function"
  item.symbol = not bindable.is_static and (bindable.symbol or bindable.name) or nil
  self.interface.items[bindable.name] = item
  if not bindable.is_external and not bindable.storage.thread then item.entry = self:entry("&" .. bindable.name) end
  if item.problem then return end
  if item.is_function then self:add_function(bindable, item) else self:add_variable(bindable) end
end

---The glue's text, and the data symbols that `learn` needs.
---@return string
---@return string[]
function Glue:finish()
  local lines, symbols, storage = self.lines, {}, self.parser.is_cplusplus and "extern " or ""
  for _, type in ipairs(self.callbacks) do require("kiln.c.glue.stubs").serve_pointers(self, type) end
  for _, kind in ipairs({ "facts", "reals" }) do
    local expressions = self.data[kind].expressions
    if expressions[1] then
      symbols[#symbols + 1] = self.prefix .. kind
      local values = table.concat(expressions, ",\n")
      -- Without its size, TinyCC would read the whole array before it evaluates any, and misplace an error.
      local array = ("%s %s[%d]"):format(DATA[kind][1], symbols[#symbols], #self.data[kind].takers)
      lines[#lines + 1] = ("%sconst %s = {\n%s};"):format(storage, array, values)
    end
  end
  for _, bit_field in ipairs(self.bit_fields) do symbols[#symbols + 1] = bit_field.symbol end
  if self.entries[1] then
    table.insert(self.interface.tables, { symbol = self.prefix .. "table", count = #self.entries })
    local addresses = table.concat(self.entries, ",\n")
    lines[#lines + 1] = ("%svoid *const %stable[] = {\n%s};"):format(storage, self.prefix, addresses)
  end
  local text = thunks.PRELUDE .. table.concat(lines, "\n")
  if self.parser.is_cplusplus then text = ('extern "C" {\n%s\n}'):format(text) end
  return ('\n# 1 "%s" 3\n%s\n'):format(FILE, text), symbols
end

---Completes the interface from the compiled glue.
---@param read fun(symbol: string, size: integer): string
function Glue:learn(read)
  for _, kind in ipairs({ "facts", "reals" }) do
    local takers = self.data[kind].takers
    local bytes = takers[1] and read(self.prefix .. kind, 8 * #takers)
    for index, take in ipairs(takers) do take((string.unpack(DATA[kind][2], bytes, 8 * index - 7))) end
  end
  for _, bit_field in ipairs(self.bit_fields) do
    require(LAYOUTS).place_bit_field(bit_field.field, read(bit_field.symbol, bit_field.record.size))
  end
end

---After a failed compile, notes what to leave out of the glue: the constants that could not be evaluated, or as a
---last resort every constant and layout.
---@param left_out table
---@param messages string
---@param log fun(format: string, ...)
---@return boolean should_retry
function M.leave_out(left_out, messages, log)
  if require("kiln.c.declarations.constants").leave_out(left_out, messages, log) then return true end
  if left_out[EVERYTHING] or not messages:find("<kiln glue>[^\n]*: error") then return false end
  log("binding without layouts and constants, because %s", messages)
  left_out[EVERYTHING] = true
  return true
end

---Adds a unit to the interface.
---@param interface kiln.Interface
---@param found kiln.Declarations
---@param prefix string starts each symbol that the glue defines
---@param left_out table as `leave_out` has filled it
---@return kiln.Glue
function M.write(interface, found, prefix, left_out)
  local is_minimal = left_out[EVERYTHING] or false
  local glue = { interface = interface, parser = found.parser, prefix = prefix, is_minimal = is_minimal }
  glue.lines, glue.entries, glue.stubs, glue.bit_fields, glue.seen, glue.callbacks = {}, {}, {}, {}, {}, {}
  glue.signatures = {}
  glue.data = { facts = { expressions = {}, takers = {} }, reals = { expressions = {}, takers = {} } }
  setmetatable(glue, Glue)
  for _, bindable in ipairs(found.bindables) do glue:add_bindable(bindable) end
  for _, type in ipairs(found.named) do glue:describe(type) end
  for _, constant in ipairs(is_minimal and {} or found.constants) do
    if not left_out[constant.name] then require("kiln.c.declarations.constants").ask(glue, constant) end
  end
  return glue
end

return M
