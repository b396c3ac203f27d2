-- Writes the lines of C++ that define a function, a method or a constructor for Lua: one for each count of arguments
-- that its defaults allow.
local hints = require "kiln.cxx.hints"
local list = require "kiln.util.list"
local names = require "kiln.cxx.names"

local M = {}

local quote = names.quote

---A lambda that calls by name, so that the compiler fills in the defaults.
---@param callee string
---@param this string? the type of the object
---@param spelled string[] the parameters' types
---@return string
local function caller(callee, this, spelled)
  local parameters, arguments = { this and this .. " &self" }, {}
  for index, type in ipairs(spelled) do
    parameters[#parameters + 1] = ("%s kiln_%d"):format(type, index)
    arguments[index] = ("static_cast<kiln_::same<%s> &&>(kiln_%d)"):format(type, index)
  end
  local call = ("%s%s(%s)"):format(this and "self." or "", callee, table.concat(arguments, ", "))
  return ("+[](%s) -> decltype(%s) { return %s; }"):format(table.concat(parameters, ", "), call, call)
end

---C++ for a function, as `define` takes it.
---@param reading kiln.cxx.Reading
---@param entry kiln.DebugEntry
---@param this string? the type of a method's object
---@param spelled string[] the types of the parameters that Lua gives
---@param is_whole boolean that is all of them
---@return string
---@return string? type of a pointer to a free function
local function callable(reading, entry, this, spelled, is_whole)
  local qualified = "::" .. names.without_anonymous(assert(reading.types:name(entry)))
  local result, definition = reading.types:spell(entry), reading.definitions[entry.offset]
  if not result and definition and definition.type then result = reading.types:spell(definition) end
  if not (is_whole and result) or entry.needs_lvalue then
    return caller(this and entry.name or qualified, this, spelled)
  end
  local signature = table.concat({ result, table.unpack(spelled) }, ", ")
  local type = ("kiln_::function_of<%s> *"):format(signature)
  if this then
    local class, const_count = this:gsub(" const$", "")
    type = ("kiln_::%smethod_of<%s, %s>"):format(const_count > 0 and "const_" or "", class, signature)
  end
  return ("static_cast<%s>(&%s)"):format(type, qualified), not this and type or nil
end

---@param reading kiln.cxx.Reading
---@param member kiln.DebugEntry a constructor or a method
---@param count integer of its parameters that are given
---@return boolean
local function holds_argument(reading, member, count)
  for index, parameter in ipairs((reading.types:parameters(member))) do
    if index <= count and reading.types:may_hold(member.parent, parameter) then return true end
  end
  return false
end

---@param reading kiln.cxx.Reading
---@param entry kiln.DebugEntry
---@param class string? C++ for the class whose constructor it is
---@param heir { name: string, spelled: string }? the class that has it from a base, by a `using`
function M.add(reading, entry, class, heir)
  local name = names.readable(assert(reading.types:name(class and entry.parent or entry)))
  if heir then name = heir.name .. "::" .. entry.name end
  local parameters, this, is_variadic = reading.types:parameters(entry)
  local spelled = reading.types:spell_all(parameters)
  if is_variadic or not spelled then
    reading.cxx.problems[name] = is_variadic and 'it takes a variable number of arguments, which needs extern "C"'
      or "the type of a parameter has no name"
    return
  end
  reading:reach_signature(entry)
  reading:reach(reading.definitions[entry.offset] and (reading.types:of(reading.definitions[entry.offset])))
  local this_type = this and not class and reading.types:spell((assert(reading.types:of(this)))) or nil
  if heir and this_type then this_type = heir.spelled .. (this_type:match(" const$") or "") end
  local hint = hints.find(reading, entry, #parameters)
  for count = #parameters, hint.required, -1 do
    local given, is_whole = table.move(spelled, 1, count, 1, {}), count == #parameters
    local note = { is_method = this_type and true, is_constructor = class and true }
    note.lengths, note.bounds = hints.lengths(hint, count), next(hint.bounds) and hint.bounds
    note.symbol = not entry.virtuality and entry.symbol or nil
    if this and is_whole and entry.symbol and not heir then reading.taken[entry.symbol] = note end
    local words = table.concat(list.append({ this_type and "self" }, table.move(hint.names, 1, count, 1, {})), ",")
    local rest = ("%s, %d"):format(quote(words), reading:note(note))
    if class then
      local arguments = table.concat({ class, table.unpack(given) }, ", ")
      local kind = holds_argument(reading, entry, count) and "holding_constructor" or "constructor"
      reading:line(is_whole and name or nil, "kiln_::define_%s<%s>(%s, %s);", kind, arguments, quote(name), rest)
    else
      local holds = this_type and not this_type:find(" const$") and holds_argument(reading, entry, count)
      local text, type = callable(reading, entry, this_type, given, is_whole and not heir and not holds)
      if holds then text = ("kiln_::holding(%s)"):format(text) end
      local blamed = is_whole and not heir and name or nil
      local line = reading:line(blamed, "kiln_::define(%s, %s, %s);", quote(name), text, rest)
      if type and reading.symbols[entry.symbol] then
        note.name, note.parameters, line.symbol = name, words, entry.symbol
        line.alone = ('{ extern void kiln_%d() __asm__("kiln_symbol_%d"); kiln_::define("", (%s)kiln_%d, "", %d); }')
          :format(#reading.lines, #reading.lines, type, #reading.lines, #reading.cxx.notes)
      end
    end
  end
end

return M
