-- Lists a unit's variables, static ones included, and the functions whose addresses it takes, with their types. As in
-- the glue, every size and offset is asked of the compiler, through constant arrays that are added to the text.
-- Questions about a function's own types go right after the variable's declaration, on the same line, since nothing
-- outside the function can name those.
local declarations = require "kiln.c.declarations"
local layouts = require "kiln.c.state.layouts"
local list = require "kiln.util.list"
local outlines = require "kiln.c.join.outline"
local parsers = require "kiln.c.declarations.parser"
local types = require "kiln.ctypes"
local units = require "kiln.core.unit"

local M = {}

---@class kiln.Variable
---@field name string "variable", or "function.variable"
---@field symbol string
---@field is_static boolean?
---@field is_const boolean?
---@field type kiln.Type with no aliases; its sizes and offsets are missing until the questions are answered
---@field size integer
---@field align integer

---@class kiln.AddressedFunction
---@field id string of its type
---@field parts kiln.Type[] its result's type and then its parameters', as for a variable
---@field door integer? in a library from the system compiler, the offset that stands for its address

---One array of answers. Each goes to a key of a table.
---@alias kiln.Questions { symbol: string, tables: table[], keys: string[] }

---It is plain data.
---@class kiln.Inventory
---@field unit integer its place in the request
---@field path string its source's
---@field variables kiln.Variable[]
---@field questions kiln.Questions[] the first is at the end of the text
---@field bit_fields { symbol: string, field: kiln.Member, record: kiln.Type }[]
---@field functions table<string, kiln.AddressedFunction> by symbol
---@field records table<string, kiln.Type> by name, the module's structs that a pointer with no type may lead to

---A place in the text where questions are asked.
---@alias kiln.Asker { questions: kiln.Questions, expressions: string[], lines: string[], reads: string[]? }

---@class kiln.Lister
---@field inventory kiln.Inventory
---@field prefix string
---@field parser kiln.Parser
---@field local_types table<string, true> by name, in the function that is being read
---@field described table<kiln.Type, kiln.Type>
---@field ending kiln.Asker
---@field reads_statics boolean?
local Lister = {}
Lister.__index = Lister

local CONSTANT = '__extension__ static const %s %s%s __asm__("%s") __attribute__((used)) = { %s };'
-- Nothing calls it. Inside another function it is a nested one, which leaves that one's code as it was.
local READER = '__extension__ __attribute__((used, cold)) %s void %s_reader(void) { %s }'
local LARGEST_CONSTRUCTED = 16 << 20 -- a copy of each is kept, to tell whether its initialiser has been edited
local TAGS, BEFORE_STATEMENT = list.set "struct union enum", list.set "; { } :"
local DEPTHS = { ["{"] = 1, ["("] = 1, ["}"] = -1, [")"] = -1 }

---@return kiln.Asker
function Lister:new_asker()
  local questions = { symbol = self.prefix .. "sizes" .. #self.inventory.questions, tables = {}, keys = {} }
  table.insert(self.inventory.questions, questions)
  return { questions = questions, expressions = {}, lines = {} }
end

---@param asker kiln.Asker
---@param expression string
---@param object table
---@param key string
local function ask(asker, expression, object, key)
  local at = #asker.expressions + 1
  asker.expressions[at], asker.questions.tables[at], asker.questions.keys[at] = expression, object, key
end

---@param asker kiln.Asker
---@param storage string of a function that is defined there
---@return string
local function text_of(asker, storage)
  local symbol, values = asker.questions.symbol, asker.expressions[1] and table.concat(asker.expressions, ",") or "0"
  local bound = ("[%d]"):format(math.max(#asker.expressions, 1))
  local reader = asker.reads and READER:format(storage, symbol, table.concat(asker.reads)) or ""
  return table.concat(asker.lines) .. CONSTANT:format("long long", symbol, bound, symbol, values) .. reader
end

---@param type kiln.Type
---@param note kiln.Note?
---@param asker kiln.Asker
local function add_enumerators(type, note, asker)
  type.enumerators = note and note.enumerators and {}
  for _, name in ipairs(note and note.enumerators or {}) do ask(asker, name, type.enumerators, name) end
end

---@param record kiln.Type
---@param fields kiln.Member[]
---@param expression string
---@param asker kiln.Asker
function Lister:add_fields(record, fields, expression, asker)
  local spelling = ("__typeof__(%s)"):format(expression)
  record.members = {}
  for index, field in ipairs(fields) do
    local member = { name = field.name }
    record.members[index] = member
    if field.bit_size then
      local symbol, type = self.prefix .. "mask" .. #self.inventory.bit_fields, field.type.same or field.type
      member.type = types.int(type.name, 8, type.signed == true and not self.parser.notes[type])
      add_enumerators(member.type, self.parser:complete(type), asker)
      table.insert(asker.lines, CONSTANT:format(spelling, symbol, "", symbol, (".%s = -1"):format(field.name)))
      table.insert(self.inventory.bit_fields, { symbol = symbol, field = member, record = record })
    else
      ask(asker, ("__builtin_offsetof(%s, %s)"):format(spelling, field.name), member, "offset")
      member.type = self:describe(field.type, expression .. "." .. field.name, asker, true)
    end
  end
end

---@param type kiln.Type as the parser gave it
---@param expression string one that has the type
---@param asker kiln.Asker where the expression means that
---@param is_complete boolean? it is stored, and not only pointed to
---@return kiln.Type
function Lister:describe(type, expression, asker, is_complete)
  local name = type.name
  local note = self.parser:complete(type.same or type)
  if (type.same or note and note.tag) and not self.local_types[name] then
    expression, asker = ("(*(%s *)0)"):format(name), self.ending
  end
  type = type.same or type
  if self.described[type] then return self.described[type] end
  local found = { kind = type.kind, id = type.id }
  local size = ("sizeof(%s)"):format(expression)
  if note and note.fields then
    self.described[type] = found
    ask(asker, size, found, "size")
    if not note.is_enum then self:add_fields(found, note.fields, expression, asker) end
    add_enumerators(found, note, asker)
  elseif type.kind == "array" then
    found.count, found.target = type.count, self:describe(assert(type.target), expression .. "[0]", asker, is_complete)
    if note and is_complete then ask(asker, size, found, "size") end
  elseif type.kind == "pointer" then
    found.size, found.const = type.size, type.const
    found.target = self:describe(assert(type.target), ("(*%s)"):format(expression), asker)
  elseif type.kind == "record" or type.kind == "opaque" then
    found.kind = "opaque"
    if is_complete then ask(asker, size, found, "size") end
  else
    self.described[type], found.size, found.signed = found, type.size, type.signed
  end
  return found
end

---@param variable table all of a kiln.Variable but what is found here
---@param item kiln.Declared
---@param asker kiln.Asker
function Lister:add(variable, item, asker)
  variable.type = self:describe(item.problem and types.opaque(item.type.id) or item.type, item.name, asker)
  ask(asker, ("sizeof(%s)"):format(item.name), variable, "size")
  ask(asker, ("__alignof__(%s)"):format(item.name), variable, "align")
  table.insert(self.inventory.variables, variable)
  if not (self.reads_statics and variable.is_static) or variable.is_const then return end
  local value, type = item.name, variable.type
  while type.kind == "array" do value, type = value .. "[0]", type.target end
  asker.reads = list.append(asker.reads or {}, { ('__asm__ __volatile__("" : : "X"(%s));'):format(value) })
end

---The declarations of types and of static variables in a function's body.
---@param tokens string[]
---@return string[][] each without its semicolon
---@return boolean names_types
local function local_declarations(tokens)
  local found, names_types, done = {}, false, 0
  for at, token in ipairs(tokens) do
    local is_type = token == "typedef" or TAGS[token] and tokens[at + 2] == "{"
    names_types = names_types or is_type == true
    if at > done and (is_type or token == "static") then
      local first, last, depth = at, at, 0
      while first > done + 1 and not BEFORE_STATEMENT[tokens[first - 1]] do first = first - 1 end
      while tokens[last] and (depth > 0 or tokens[last] ~= ";") do
        depth, last = depth + (DEPTHS[tokens[last]] or 0), last + 1
      end
      found[#found + 1], done = table.move(tokens, first, last - 1, 1, {}), last
    end
  end
  return found, names_types
end

---Reads a function. One that names types gets a parser of its own, since no other function can see them.
---@param body string
---@param outer kiln.Parser
---@return table<string, kiln.Declared[]> statics by name, in order
function Lister:enter(body, outer)
  local found, names_types = local_declarations(units.lex(body))
  local statics = {}
  self.parser, self.local_types = names_types and parsers.new(outer.unit, false, outer.char_is_unsigned) or outer, {}
  for _, tokens in ipairs(found) do
    local declared = self.parser:declaration(1, tokens)
    for _, type in ipairs(declared.tags) do self.local_types[type.name] = true end
    for _, item in ipairs(declared.items) do
      if item.storage.typedef then self.local_types[item.name] = true end
      if item.storage.static then statics[item.name] = list.append(statics[item.name] or {}, { item }) end
    end
  end
  return statics
end

---@param statics table[] from unit:statics
---@return table<integer, string> insertions by the number of bytes before each
function Lister:add_locals(statics)
  local outer, text = self.parser, self.parser.unit:text()
  local counts, askers, body, items = {}, {}, nil, {}
  for _, static in ipairs(statics) do
    local count = (counts[static.name] or 0) + 1
    counts[static.name] = static.after_declarator and count or counts[static.name]
    if static.is_local and static.after_declarator and not static.is_const then
      if body ~= static.before_body then
        body = static.before_body
        items = self:enter(text:sub(body + 1, static.after_body), outer)
      end
      local item = (items[static.name:match("[^.]*$")] or {})[count]
      if item and not (item.const or item.storage.thread) then
        local variable = { name = static.name, symbol = outlines.local_symbol(static.name, count), is_static = true }
        askers[static.after_statement] = askers[static.after_statement] or self:new_asker()
        self:add(variable, item, askers[static.after_statement])
      end
    end
  end
  self.parser, self.local_types = outer, {}
  local insertions = {}
  for after, asker in pairs(askers) do insertions[after] = text_of(asker, "") end
  return insertions
end

---@param parser kiln.Parser
---@return table<string, kiln.Declared> variables that the unit defines outside its functions
---@return boolean has_state
local function file_variables(parser)
  local found, has_state = {}, false
  for _, index in ipairs(parser.unit:declarations({}, true)) do
    for _, item in ipairs(parser.unit:about(index) & units.BODY == 0 and parser:declaration(index).items or {}) do
      local storage = item.storage
      local is_defined = not (storage.typedef or storage.extern and not item.initialized)
      if is_defined and item.type.kind ~= "function" and not (storage.thread or storage.register) then
        found[item.name], has_state = item, has_state or not item.const
      end
    end
  end
  return found, has_state
end

---@param parser kiln.Parser
---@param name string
---@param needs_body boolean
---@return kiln.Declared? the function of that name, if the unit declares one
local function declared_function(parser, name, needs_body)
  for _, index in ipairs(parser.unit:find(name, "other")) do
    local is_wanted = not needs_body or parser.unit:about(index) & units.BODY ~= 0
    for _, item in ipairs(is_wanted and parser:declaration(index).items or {}) do
      if item.name == name and item.type.kind == "function" and not item.storage.typedef then return item end
    end
  end
  return nil
end

---@param kept string[] functions whose addresses are to be taken, if the unit defines them
function Lister:add_functions(kept)
  local names = self.parser.unit:uncalled()
  for number, name in ipairs(kept) do
    if not names[name] and declared_function(self.parser, name, true) then
      local symbol = self.prefix .. "kept" .. number
      table.insert(self.ending.lines, CONSTANT:format("void *const", symbol, "", symbol, "(void *)" .. name))
      names[name] = true
    end
  end
  for _, name in ipairs(list.keys(names)) do
    local item = declared_function(self.parser, name, false)
    if item then
      local type, parts = types.resolve(item.type), {}
      for index, member in ipairs(list.append({ { type = type.target } }, type.members)) do
        parts[index] = self:describe(member.type, ("(*(__typeof__(%s) *)0)"):format(member.type.name), self.ending)
      end
      self.inventory.functions[item.symbol or name] = { id = type.id, parts = parts }
    end
  end
end

---@return boolean whether a function whose address is taken can be handed a pointer with no type
function Lister:has_untyped_handler()
  for _, addressed in pairs(self.inventory.functions) do
    if layouts.takes_unknown(addressed.parts) then return true end
  end
  return false
end

---A type that is defined inside a function cannot be asked about from outside, so the digest of its text stands for it.
---@param own table<integer, true> the positions of the module's own files
function Lister:add_records(own)
  local parser, records = self.parser, self.inventory.records
  for _, entry in ipairs(parser.unit:definitions(false)) do
    local name, is_own_type = entry.name, own[entry.file] and not entry.is_variable
    if is_own_type and name:find(".", 1, true) then
      records[name] = { kind = "opaque", name = name, id = tostring(entry.digest) }
    elseif is_own_type then
      for _, declared in pairs({ parser:tag(name), (parser:typedef(name)) }) do
        local type = declared.type
        if types.resolve(type).kind == "record" then
          records[type.name] = self:describe(type, ("(*(%s *)0)"):format(type.name), self.ending)
        end
      end
    end
  end
end

---An inventory with nothing in it yet. The symbol of its first questions tells the unit's static symbols from others'.
---@param number integer the unit's place in the request
---@param request kiln.Request
---@return kiln.Inventory
function M.new(number, request)
  local first = { symbol = ("%s%d_sizes0"):format(request.prefix, number), tables = {}, keys = {} }
  return {
    unit = number, path = request.sources[number].path, variables = {}, questions = { first }, bit_fields = {},
    functions = {}, records = {},
  }
end

---@param parser kiln.Parser the unit's
---@param number integer the unit's place in the request
---@param request kiln.Request
---@param reads_statics boolean? for gcc, which drops the writes to a static that nothing reads. A later version may
---read it. Unlike the attribute `used`, a read still lets gcc fold one that is never written.
---@return kiln.Inventory
---@return table<integer, string> insertions into the unit's text, by the number of bytes before each
---@return boolean has_state some variable can change, or a function's address may be held; or so it was before
function M.take(parser, number, request, reads_statics)
  local inventory = M.new(number, request)
  local lister = { inventory = inventory, parser = parser, local_types = {}, described = {} }
  setmetatable(lister, Lister).prefix = ("%s%d_"):format(request.prefix, number)
  lister.reads_statics = reads_statics
  lister.ending = { questions = inventory.questions[1], expressions = {}, lines = {} }
  local insertions = lister:add_locals(parser.unit:statics())
  local items, has_state = file_variables(parser)
  for _, name in ipairs(list.keys(items)) do
    local item = items[name]
    local variable = { name = name, symbol = item.symbol or name, is_static = item.storage.static }
    variable.is_const = item.const
    lister:add(variable, item, lister.ending)
  end
  lister:add_functions(request.keeps_functions or {})
  if request.sources[2] or lister:has_untyped_handler() then -- another unit may have the handler
    lister:add_records((select(2, declarations.files(parser.unit, request.sources[number], request))))
  end
  has_state = has_state or next(insertions) ~= nil or next(inventory.functions) ~= nil
  has_state = has_state or request.keeps_variables == true -- what has gone from it must be cut off
  insertions[#parser.unit:text()] = ('\n# 1 "<kiln variables>" 3\n%s\n'):format(text_of(lister.ending, "static"))
  return inventory, insertions, has_state
end

---Whether a library has the symbols that lead to each unit's variables. A flag may have the linker drop them.
---@param inventories kiln.Inventory[]
---@param image string
---@return boolean
function M.are_in(inventories, image)
  local symbols = {}
  for _, symbol in ipairs(require("kiln.object").read(image).symbols) do symbols[symbol.name] = symbol.is_defined end
  for _, inventory in ipairs(inventories) do
    if not symbols[inventory.questions[1].symbol] then return false end
  end
  return true
end

---Where a library has the C++ variables whose initial values its file does not show, and a reload may ask for.
---@param inventories kiln.Inventory[]
---@param image string
---@return table<integer, integer> sizes by offset
function M.constructed(inventories, image)
  local is_wanted, sizes = {}, {}
  for _, inventory in ipairs(inventories) do
    for _, variable in ipairs(inventory.variables) do
      local may_be_lost = variable.obstacle or variable.has_any_class or variable.classes and variable.classes[1]
      if (variable.is_set_up or may_be_lost) and variable.size <= LARGEST_CONSTRUCTED then
        is_wanted[variable.mangled] = true
      end
    end
  end
  for _, symbol in ipairs(next(is_wanted) and require("kiln.object").read(image).symbols or {}) do
    if is_wanted[symbol.name] and symbol.is_defined then sizes[symbol.value] = symbol.size end
  end
  return sizes
end

return M
