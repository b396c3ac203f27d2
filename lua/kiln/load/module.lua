-- A module: a plain namespace over the parts that hold its code. What Kiln knows about it is in a record kept
-- on the side, so no C name can collide with anything.
local list = require "kiln.util.list"

local M = {}

local MOST_SHOWN = 60 -- of its names, when it is printed; one library's headers can give it thousands

---A module's code in one language. This is all that loading, reloading and timing know of any language, and every
---language implements it whole. The language's module has `read(record)`, which reads its sources and makes the part.
---A part may be asked to `explain` or `cancel_builds` before it is compiled, or after that has failed.
---@class kiln.Part
---@field language string as messages spell it
---@field record kiln.Record
---@field key string changes whenever reading the sources again could give other code
---Building. `compile` raises the compiler's errors, and returns a reason if the module should do without the part.
---With a deferral it gives up rather than wait for a compiler. With `older` it builds all that `take_over` will need,
---which also hands over the variables unless the plan's `keep_state` is false.
---@field compile fun(self, deferral: kiln.Deferral?, older: kiln.Part?): true?, string?
---`inputs` gives its sources, the files that only a compiler found, and those that it links. `key` covers the last.
---@field inputs fun(self): kiln.Snapshot[], kiln.Dependency[], kiln.Dependency[]
---@field optimize fun(self, reset: boolean): true?, string? as kiln.optimize
---@field await_builds fun(self) waits for those that are in the background
---@field cancel_builds fun(self)
---Names.
---@field names fun(self): string[]
---@field get fun(self, name: string): any, boolean? the value, and whether it can never change
---@field derive fun(self, name: string): kiln.Meaning? a name that `names` leaves out, since binding it takes work
---@field set fun(self, name: string, value: any): boolean? true if the name is one of its variables
---@field explain fun(self, name: string): string? why the name is missing, if it knows
---@field type fun(self, text: string): kiln.Type?, any the type, and what it must keep alive
---@field describe fun(self, info: kiln.Info) fills in what it knows
---@field why_slow fun(self, subject: function): string? if that is one of its functions, and is not optimised
---Native callers.
---@field address fun(self, name: string): lightuserdata? for importers
---@field pointer fun(self, name: string): lightuserdata? to a function, for the host; it follows reloads
---@field launch fun(self, name: string, dtype: string?, ...): boolean for kiln_launch; false if it has no kernels
---@field add_code fun(self, found: kiln.Code[]) all that a call of it may run, for finding a fault's place
---Reloading. The parts of one reload share `moves`, imports first, so that pointers from one into another follow.
---@field take_over fun(self, older: kiln.Part, moves: kiln.Move[]) makes `older`'s functions run this part; cannot fail
---@field keep_reachable fun(self, olds: kiln.Record[]) then keeps the replaced code that its variables may lead into
---@field takes_callbacks fun(self): boolean
---@field may_have_lent_addresses fun(self): boolean whether native code may still reach it once it is replaced
---@field keep_code fun(self, kept: any[]) adds what keeps its machine code in memory

---@class kiln.Record
---@field plan kiln.Plan
---@field parts kiln.Part[] in the order in which names are looked up
---@field left_out table<string, string?> why a language's sources were, by its name
---@field imports kiln.Record[]
---@field namespace table
---@field exposed any what load() returned: the namespace, or what `wrap` made of it
---@field graphs table<string, userdata>? the types that scripts have named
---@field after_reload table<string, function?>? gives each type its metatype again
---@field notice string? what its last reload could not keep
---@field key string changes whenever loading again could give other code
local Record = {}
Record.__index = Record

---@type table<any, kiln.Record>
local records = setmetatable({}, { __mode = "k" })

local loads = 0

---Every module in use, numbered so that imports come before their importers.
---@type table<kiln.Record, integer>
M.order = setmetatable({}, { __mode = "k" })

---Keeps every module, present or future, in `order` until the result is closed.
---@return table
function M.hold()
  local weakness = getmetatable(M.order)
  setmetatable(M.order, nil)
  return setmetatable({}, { __close = function() setmetatable(M.order, weakness) end })
end

---Those that kiln.poll has not seen yet.
---@type table<kiln.Record, true>
M.arrivals = setmetatable({}, { __mode = "k" })

---The newest module of each name, kept only while a C host might ask for it.
---@type table<string, kiln.Record>?
M.by_name = nil

---A record with no parts yet.
---@param plan kiln.Plan
---@param imports kiln.Record[]
---@return kiln.Record
function M.new(plan, imports)
  return setmetatable({ plan = plan, imports = imports, parts = {}, left_out = {} }, Record)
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

---@param language string
---@return any part
function Record:part(language)
  for _, part in ipairs(self.parts) do
    if part.language == language then return part end
  end
  return nil
end

---@return string[] sorted
function Record:names()
  local names = {}
  for _, part in ipairs(self.parts) do
    for _, name in ipairs(part:names()) do names[name] = true end
  end
  return list.keys(names)
end

---@param name any
---@param only_asks boolean? a macro is not evaluated, since that may call a function
---@return any value
---@return boolean? found true even for a variable whose value is nil
function Record:lookup(name, only_asks)
  if type(name) ~= "string" then return nil end
  for _, part in ipairs(self.parts) do
    local value, is_fixed = part:get(name)
    if is_fixed then rawset(self.namespace, name, value) end
    if value ~= nil or is_fixed == false then return value, true end
  end
  local meaning = self:derive(name)
  if not meaning then return nil end
  if meaning.read then return only_asks or meaning.read(), true end
  local value, fixed = meaning.value, meaning.value
  if meaning.alias then value, fixed = self:lookup(meaning.alias), rawget(self.namespace, meaning.alias) end
  rawset(self.namespace, name, fixed)
  return value, true
end

---@param name string
---@return kiln.Meaning?
function Record:derive(name)
  local meaning
  for _, part in ipairs(self.parts) do meaning = meaning or part:derive(name) end
  return meaning
end

---Drops what has been looked up, after the code behind it has changed.
function Record:forget()
  self.graphs = nil
  for name in next, self.namespace or {} do rawset(self.namespace, name, nil) end
end

---Why a name is missing, if a part knows.
---@param name string
---@param asker kiln.Part? is not asked
---@return string?
function Record:explain(name, asker)
  for _, part in ipairs(self.parts) do
    local reason = part ~= asker and part:explain(name)
    if reason then return reason end
  end
  return nil
end

---@return string? such as "CUDA sources were left out: there is no driver"
function Record:describe_left_out()
  local language, reason = next(self.left_out)
  return language and ("%s sources were left out: %s"):format(language, reason)
end

---@param name any
---@return string
function Record:describe_missing(name)
  local message = ("module '%s' has no '%s'"):format(self.plan.name, name)
  local reason = type(name) == "string" and self:explain(name)
  if reason then return message .. ": " .. reason end
  -- A library's names share so much that only a slip of the finger is worth pointing out.
  local max_edits = math.min((#tostring(name) + 6) // 9, 2)
  message = message .. require("kiln.util.suggest").hint(name, self:names(), max_edits)
  if not next(self.left_out) then return message end
  return ("%s\nIts %s"):format(message, self:describe_left_out())
end

---@return kiln.Info
function Record:info()
  local info, functions = { name = self.plan.name, functions = {}, imports = {} }, {}
  for _, part in ipairs(self.parts) do part:describe(info) end
  for index, import in ipairs(self.imports) do info.imports[index] = import.exposed end
  for _, name in ipairs(info.functions) do functions[name] = true end
  info.origin, info.functions = info.origin or "compiled", list.keys(functions)
  return info
end

---@param reset boolean
---@return true?
---@return string? reason
function Record:optimize(reset)
  for _, import in ipairs(self.imports) do import:optimize(false) end
  for _, part in ipairs(self.parts) do
    local ok, reason = part:optimize(reset)
    if not ok then return nil, reason end
  end
  return true
end

function Record:cancel_builds()
  for _, part in ipairs(self.parts) do part:cancel_builds() end
end

---For importers.
---@param name string
---@return lightuserdata?
function Record:address(name)
  local address
  for _, part in ipairs(self.parts) do address = address or part:address(name) end
  return address
end

---@param found kiln.Code[]
function Record:add_code(found)
  for _, part in ipairs(self.parts) do part:add_code(found) end
end

local namespace_metatable = { __metatable = "kiln.module" }

function namespace_metatable.__index(namespace, name)
  local value, found = records[namespace]:lookup(name)
  if found then return value end
  error(records[namespace]:describe_missing(name), 0)
end

function namespace_metatable.__newindex(namespace, name, value)
  local record = records[namespace]
  for _, part in ipairs(type(name) == "string" and record.parts or {}) do
    if part:set(name, value) then return end
  end
  local meaning = type(name) == "string" and record:derive(name)
  if meaning and meaning.alias then return namespace_metatable.__newindex(namespace, meaning.alias, value) end
  if not (meaning or select(2, record:lookup(name))) then error(record:describe_missing(name), 0) end
  error(("module '%s': '%s' is not a variable"):format(record.plan.name, name), 0)
end

function namespace_metatable.__pairs(namespace)
  local record, index = records[namespace], 0
  local names = record:names()
  return function()
    while index < #names do
      index = index + 1
      local ok, value = pcall(record.lookup, record, names[index]) -- a variable may have no Lua value
      if ok and value ~= nil then return names[index], value end
    end
  end
end

function namespace_metatable.__tostring(namespace)
  local record = records[namespace]
  local tier = record:info().tier or "cuda"
  local names = record:names()
  local shown = table.concat(names, ", ", 1, math.min(#names, MOST_SHOWN))
  local rest = #names > MOST_SHOWN and (", and %d more"):format(#names - MOST_SHOWN) or ""
  return ("module %s (%s): %s%s"):format(record.plan.name, tier, shown, rest)
end

---Gives the record its namespace, and runs `wrap` over it.
function Record:expose()
  self.namespace = setmetatable({}, namespace_metatable)
  records[self.namespace], self.exposed = self, self.namespace
  local wrapped = self.namespace
  if self.plan.wrap then wrapped = self.plan.wrap(self.namespace) end
  if type(wrapped) ~= "table" and type(wrapped) ~= "function" then
    error(("%s: wrap must return a table or a function, not %s"):format(self.plan.name, type(wrapped)), 0)
  end
  self.exposed, records[wrapped] = wrapped, self
  loads = loads + 1
  M.order[self], M.arrivals[self] = loads, true
  if M.by_name then M.by_name[self.plan.name] = self end
end

return M
