-- Finds what a C++ unit offers, in its debugging data, and writes a line of C++ that defines each thing for Lua with
-- kiln/internal/bind.hpp. What templates cannot know, such as the names of parameters, goes into the interface.
-- This file walks the unit and its classes; functions.lua and variables.lua write the lines for what it finds.
local forms = require "kiln.object.dwarf_forms"
local functions = require "kiln.cxx.functions"
local hints = require "kiln.cxx.hints"
local list = require "kiln.util.list"
local names = require "kiln.cxx.names"
local type_readers = require "kiln.cxx.types"
local variables = require "kiln.cxx.variables"

local M = {}

local TAG, RECORDS, is_public, quote = forms.TAG, type_readers.RECORDS, type_readers.is_public, names.quote
local OPERATORS = list.set "+ - * / % == != < <= > >= () [] += -= *= /= ++ -- ! ~ ^ | << >>"

---What a module's C++ offers beyond `extern "C"`, apart from the definitions that its library makes as it loads.
---@class kiln.cxx.Interface
---@field registry string the symbol of the function that gives those definitions
---@field classes table<string, kiln.cxx.ClassNote> by name
---@field notes kiln.cxx.Note[] by a definition's `note`
---@field problems table<string, string> why names could not be bound
---@field aliases table<string, string> the classes that typedefs stand for
---@field undefined table<string, true> symbols that only the definitions need, and that no unit has
---@field failure string? why nothing is bound from some unit

---@class kiln.cxx.ClassNote
---@field layout kiln.Type
---@field is_plain boolean
---@field fields string[] the public ones, in order
---@field has_constructors boolean?
---@field is_foreign boolean? it is from a header that is not the module's own

---@class kiln.cxx.Note
---@field symbol string?
---@field name string? this and the next take the place of the definition's
---@field parameters string?
---@field lengths table<integer, string>? each parameter's KILN_LEN
---@field bounds table<integer, string>? of those that are declared as arrays
---@field is_method boolean?
---@field is_constructor boolean?
---@field type kiln.Type? of a variable that C could have
---@field const boolean?

---@class kiln.cxx.Line
---@field name string? what cannot be bound if the compiler refuses the line
---@field text string
---@field is_refused boolean?
---@field alone string? the same for a unit of its own, which has only the leading headers
---@field symbol string? what that calls "kiln_symbol_" and its number, so that it depends on a function's type alone

---@class kiln.cxx.Reading
---@field info kiln.DebugInfo
---@field types kiln.cxx.Types
---@field text kiln.cxx.Text
---@field interface kiln.Interface
---@field cxx kiln.cxx.Interface
---@field symbols table<string, kiln.object.Symbol> those that the unit defines
---@field taken table<string, any> the symbols and classes that any unit has bound; for a method, its note
---@field is_own fun(entry: kiln.DebugEntry): boolean
---@field lines kiln.cxx.Line[]
---@field templates table<string, true> the standard library's that the lines use
---@field needs_source boolean some type that they use is the module's own
---@field hints table<string, kiln.cxx.Hint[]>
---@field probes table<string, kiln.DebugEntry> the variables that stand for hints, by name
---@field definitions table<integer, kiln.DebugEntry> by the offset of the declaration
---@field functions kiln.DebugEntry[] the free ones
---@field queue kiln.DebugEntry[] the classes still to be read
---@field reached table<kiln.DebugEntry, true>
local Reading = {}
Reading.__index = Reading

---@param name string?
---@param format string
---@return kiln.cxx.Line
function Reading:line(name, format, ...)
  table.insert(self.lines, { name = name, text = format:format(...) })
  return self.lines[#self.lines]
end

---@param note kiln.cxx.Note
---@return integer
function Reading:note(note)
  table.insert(self.cxx.notes, note)
  return #self.cxx.notes
end

---Takes note of the classes and the standard templates that a type is made of.
---@param type kiln.DebugEntry?
function Reading:reach(type)
  if not type or self.reached[type] then return end
  self.reached[type] = true
  local name = RECORDS[type.tag] and self.types:name(type)
  local template = name and names.readable(name):match("^std::([%w_]+)<")
  if (name or type.tag == TAG.ENUM) and (self.is_own(type) or type.is_declaration and not template) then
    self.needs_source = true
  end
  if name and template then
    self.templates[template] = true
    for word in name:gmatch("([%w_]+)<") do self.templates[word] = true end -- it may only be declared
  elseif name then
    if not name:find("^std::") then table.insert(self.queue, type) end
    return
  end
  self:reach((self.types:of(type)))
  for _, child in ipairs(self.info:children(type)) do
    for _, item in ipairs(child.tag == TAG.TEMPLATE_PACK and self.info:children(child) or { child }) do
      if item.tag == TAG.TEMPLATE_TYPE or item.tag == TAG.PARAMETER then self:reach((self.types:of(item))) end
    end
  end
  if template == "function" then self:reach_call(type) end
end

---A std::function's signature is that of its call operator.
---@param type kiln.DebugEntry
function Reading:reach_call(type)
  for _, child in ipairs(self.info:children(type)) do
    if child.name == "operator()" then self:reach_signature(child) end
  end
end

---@param entry kiln.DebugEntry a function
function Reading:reach_signature(entry)
  self:reach((self.types:of(entry)))
  for _, parameter in ipairs((self.types:parameters(entry))) do self:reach((self.types:of(parameter))) end
end

---@param entry kiln.DebugEntry a function
---@return boolean
function Reading:is_wanted(entry)
  local operator = entry.name:match("^operator(%f[^%w_].*)")
  if operator then return OPERATORS[operator:gsub("(.)%s*%b<>$", "%1")] or OPERATORS[operator] or false end
  local template = entry.name:match("^([%w_]+)<")
  local symbol = self.symbols[entry.symbol]
  return not template or symbol and not symbol.is_weak or self:is_explicit(template)
end

---@param template string
---@return boolean
function Reading:is_explicit(template)
  return self.text.explicit:find("%f[%w_]" .. template .. "%s*[<(]") ~= nil
end

---The fields of a virtual base have no fixed place, so even those of C's types need functions.
---@param base kiln.DebugEntry
---@param spelled string the base
function Reading:add_moving_fields(base, spelled)
  for _, child in ipairs(self.info:children(base)) do
    if child.name and type_readers.is_field(child) and is_public(child) and self.types:is_c(child) then
      local field = ("%s::%s"):format(names.readable(assert(self.types:name(base))), child.name)
      if not self.taken[field] then
        self:line(nil, "kiln_::define_field(%s, &%s::%s);", quote(field), spelled, child.name)
      end
      self.taken[field] = true
    end
  end
end

---@param record kiln.DebugEntry
---@param name string of the class that is being read
---@param spelled string
function Reading:add_bases(record, name, spelled)
  local queue, is_virtual = { record }, {}
  for _, class in ipairs(queue) do
    for _, child in ipairs(self.info:children(class)) do
      local base = child.tag == TAG.INHERITANCE and is_public(child) and self.types:of(child)
      if base and self.is_own(base) and not list.contains(queue, base) and self.types:spell(child) then
        queue[#queue + 1] = base
        self:reach(base)
        is_virtual[base] = is_virtual[class] or child.virtuality
        if is_virtual[base] then self:add_moving_fields(base, assert(self.types:spell(child))) end
        self:line(nil, "kiln_::define_base<%s, %s>(%s);", spelled, self.types:spell(child), quote(name))
      end
    end
  end
end

---Adds the methods that `using Base::name` may bring into a class, where they are overloads of its own. They are called
---by name on the class, so one that it hides after all gives what C++ would.
---@param record kiln.DebugEntry the class, and then each of its ancestors
---@param heir { name: string, spelled: string, used: table<string, true> }
---@param seen table<kiln.DebugEntry, true> many paths may lead to one ancestor
function Reading:add_inherited(record, heir, seen)
  for _, child in ipairs(self.info:children(record)) do
    local base = child.tag == TAG.INHERITANCE and self.types:of(child)
    base = base and not seen[base] and base
    if base then seen[base] = true end
    for _, method in ipairs(base and self.info:children(base) or {}) do
      local is_open = method.tag == TAG.FUNCTION and is_public(method)
        and not (method.is_deleted or method.needs_rvalue)
      if is_open and heir.used[method.name] and self:is_wanted(method) then functions.add(self, method, nil, heir) end
    end
    if base then self:add_inherited(base, heir, seen) end
  end
end

---@param record kiln.DebugEntry
---@param name string
---@param spelled string
---@param note kiln.cxx.ClassNote
function Reading:add_members(record, name, spelled, note)
  local constructor, used = (record.name or ""):match("^[%w_]*"), {}
  for _, child in ipairs(self.info:children(record)) do
    local is_open = child.name and is_public(child) and not child.is_artificial and not child.is_deleted
    if child.tag == TAG.FUNCTION and child.name == constructor and not child.is_artificial then
      note.has_constructors = true
      local first = self.types:parameters(child)[1]
      local given = first and self.types:of(first)
      local moves = given and given.tag == TAG.RVALUE_REFERENCE and self.types:of(given) == record
      if is_open and not moves then functions.add(self, child, spelled) end
    elseif is_open and child.tag == TAG.FUNCTION then
      used[child.name] = self.text.usings[child.name]
      if not child.name:find("^~") and not child.needs_rvalue and self:is_wanted(child) then
        functions.add(self, child)
      end
    elseif is_open and type_readers.is_field(child) then
      table.insert(note.fields, child.name)
      local field, type = name .. "::" .. child.name, self.types:of(child)
      if type and not self.types:is_c(child) and type.tag ~= TAG.REFERENCE then
        self:reach(type)
        self:line(field, "kiln_::define_field(%s, &%s::%s);", quote(field), spelled, child.name)
      end
    elseif is_open and (child.tag == TAG.MEMBER or child.tag == TAG.VARIABLE) then
      variables.add(self, child)
    elseif is_public(child) then
      self:add_type(child)
    end
  end
  if next(used) then self:add_inherited(record, { name = name, spelled = spelled, used = used }, {}) end
  if not note.has_constructors then self:line(nil, "kiln_::define_constructor<%s>(%s);", spelled, quote(name)) end
end

---Adds what only this unit knows of a class that an earlier one has bound: the members that it defines.
---@param record kiln.DebugEntry
function Reading:complete_class(record)
  for _, child in ipairs(self.info:children(record)) do
    local note = self.definitions[child.offset] and self.taken[child.symbol]
    if child.tag == TAG.FUNCTION and type(note) == "table" then
      local count = #self.types:parameters(child)
      local hint = hints.find(self, child, count)
      if not note.lengths then
        note.lengths = hints.lengths(hint, count)
        note.parameters = table.concat(list.append({ note.is_method and "self" }, hint.names), ",")
      end
    elseif (child.tag == TAG.MEMBER and child.is_declaration or child.tag == TAG.VARIABLE) and is_public(child) then
      variables.add(self, child)
    end
  end
end

---@param record kiln.DebugEntry
function Reading:add_class(record)
  local qualified = assert(self.types:name(record))
  local name, spelled = names.readable(qualified), "::" .. names.without_anonymous(qualified)
  local is_plain = self.types:is_plain(record)
  if self.taken["class " .. name] then return self.is_own(record) and self:complete_class(record) end
  if record.is_declaration or not (is_plain or self.is_own(record)) then return end
  local note = { layout = self.types:layout(record), is_plain = is_plain, fields = {} }
  self.taken["class " .. name], self.cxx.classes[name] = true, note
  local line = self:line(name, "kiln_::define_class<%s>(%s);", spelled, quote(name))
  if not self.is_own(record) then
    line.alone, note.is_foreign = line.text, true
    return
  end
  self:add_bases(record, name, spelled)
  self:add_members(record, name, spelled, note)
end

---@param entry kiln.DebugEntry of any kind
function Reading:add_type(entry)
  if entry.tag == TAG.ENUM then return variables.add_enum(self, entry) end
  local type = entry.tag == TAG.TYPEDEF and self.types:of(entry) or entry
  local name = RECORDS[type.tag] and not type.is_declaration and self.is_own(type) and self.types:name(type)
  if not name or type.parent.tag == TAG.NAMESPACE and not type.parent.name then return end
  local alias = type ~= entry and not RECORDS[entry.parent.tag] and self.types:name(entry)
  local template = type.name and type.name:match("^([%w_]+)<")
  if alias and alias ~= name then self.cxx.aliases[alias] = names.readable(name) end
  if self.types:is_plain(type) and not template then
    for _, known in ipairs({ names.readable(name), alias or nil }) do
      self.interface.named[known] = self.interface.named[known] or self.types:layout(type)
    end
    if self.text.has_initialisers and type == entry then self:reach(type) end
  elseif type == entry and not template or alias or template and self:is_explicit(template) then
    self:reach(type)
  end
end

---@param scope kiln.DebugEntry
---@param others kiln.DebugEntry[] gains what is the module's own and no function
function Reading:gather(scope, others)
  for _, entry in ipairs(self.info:children(scope)) do
    if entry.origin then
      self.definitions[entry.origin] = self.definitions[entry.origin] or entry
      if RECORDS[entry.tag] and self.is_own(entry) then others[#others + 1] = entry end
    elseif entry.tag == TAG.NAMESPACE then
      if entry.name and entry.name ~= "std" and not entry.name:find("^__") then self:gather(entry, others) end
    elseif entry.tag == TAG.VARIABLE and (entry.name or ""):find("^kiln_glue_probe_") then
      self.probes[entry.name] = entry
    elseif entry.line and self.is_own(entry) and not entry.is_artificial then
      table.insert(entry.tag == TAG.FUNCTION and self.functions or others, entry)
      if entry.tag == TAG.TYPEDEF then self.types:of({ tag = TAG.TYPEDEF, offset = 0, type = entry.offset }) end
    end
  end
end

---@param fields table those of a kiln.cxx.Reading up to `is_own`, less `types` and `cxx`
---@return kiln.cxx.Reading
function M.read(fields)
  local reading, others = setmetatable(fields, Reading), {}
  reading.types, reading.cxx = type_readers.new(fields.info, fields.is_own), fields.interface.cxx
  reading.lines, reading.templates, reading.needs_source, reading.hints = {}, {}, false, fields.text.hints
  reading.probes = {}
  reading.definitions, reading.functions, reading.queue, reading.reached = {}, {}, {}, {}
  reading:gather(reading.info.root, others)
  table.sort(reading.functions, function(a, b) -- compilers list them in any order
    if a.file ~= b.file then return a.file < b.file end
    return a.line == b.line and a.offset < b.offset or a.line < b.line
  end)
  local done = 0
  local function add_classes()
    while done < #reading.queue do
      done = done + 1
      reading:add_class(reading.queue[done])
    end
  end
  for _, entry in ipairs(others) do
    if entry.tag == TAG.VARIABLE then variables.add(reading, entry) else reading:add_type(entry) end
  end
  add_classes() -- first, since their methods claim their hints
  for _, entry in ipairs(reading.functions) do
    entry.symbol = entry.symbol or (reading.definitions[entry.offset] or {}).symbol
    if reading.symbols[entry.symbol] and not reading.taken[entry.symbol] and entry.name
      and reading:is_wanted(entry) then
      reading.taken[entry.symbol] = true
      functions.add(reading, entry)
    end
  end
  add_classes()
  for _, name in ipairs(reading.text.constants) do variables.add_unlisted_constant(reading, name) end
  return reading
end

return M
