-- Whether two compilers' views of a module describe the same data. The same tokens give the same layout on both, so
-- it is enough to compare the definitions of the types and variables that the code uses.
local declarations = require "kiln.c.declarations"
local list = require "kiln.util.list"
local macros = require "kiln.c.declarations.macros"
local target = require "kiln.target"
local units = require "kiln.core.unit"

local M = {}

---Definitions are named "unit:name" or, inside a function, "unit:function.name".
---@class kiln.Outline
---@field digests table<string, integer>
---@field own_types table<string, true> the types that the module's own files define
---@field cast_to table<string, true> the types that its code lays over memory of another type
---@field intrinsics string? the header of the processor's instructions, if its code uses any

---@return kiln.Outline
function M.new()
  return { digests = {}, own_types = {}, cast_to = {} }
end

---A library such as SDL includes the intrinsics only for its users' sake, which alone changes no code.
---@param unit kiln.Unit
---@param files string[]
---@return string? header that declares them, if code outside the compiler's own headers names one
local function find_intrinsics(unit, files)
  local header
  for _, name in ipairs(files) do header = header or not name:find("^/<") and name:match(target.INTRINSICS_HEADER) end
  if not header then return nil end
  local users = {}
  for position, name in ipairs(files) do
    local is_compilers = name:find("/gcc/.*/include/") or name:find("/clang/.*/include/")
    users[position] = not is_compilers or nil
  end
  for _, index in ipairs(unit:declarations(users, false)) do
    for _, token in ipairs(unit:tokens(index, true)) do
      for _, pattern in ipairs(token:find("^_") and target.INTRINSIC_NAMES or {}) do
        if token:find(pattern) then return header end
      end
    end
  end
  return nil
end

---@param outline kiln.Outline
---@param unit kiln.Unit
---@param number integer the unit's place in the request
---@param request kiln.Request
function M.add(outline, unit, number, request)
  local files, own = declarations.files(unit, request.sources[number], request)
  outline.intrinsics = outline.intrinsics or find_intrinsics(unit, files)
  for _, entry in ipairs(unit:definitions(request.sources[number].headers ~= nil)) do
    if not files[entry.file]:find("^/<kiln>/") then -- each compiler spells size_t and its like in its own way
      local key = number .. ":" .. entry.name
      outline.digests[key] = (outline.digests[key] or 0) + entry.digest
      if own[entry.file] and not entry.is_variable then outline.own_types[key] = true end
      if entry.is_cast_to then outline.cast_to[key] = true end
    end
  end
end

---@param texts string[] preprocessed units
---@param request kiln.Request
---@return kiln.Outline
function M.of_texts(texts, request)
  local outline = M.new()
  for number, text in ipairs(texts) do
    local unit <close> = assert(units.scan((macros.cut(text)), false))
    M.add(outline, unit, number, request)
  end
  return outline
end

---A system header may give one compiler types that the other never sees, such as vectors for its own inline
---functions. One of the module's own that only one compiler uses may have taken the place of another.
---@param first kiln.Outline
---@param second kiln.Outline
---@return string? name of a definition that differs
---@return boolean is_cast_to whether the code lays one that differs over memory of another type
function M.difference(first, second)
  local differing, is_cast_to = {}, false
  for this, other in pairs({ [first] = second, [second] = first }) do
    for key, digest in pairs(this.digests) do
      local theirs = other.digests[key]
      if theirs ~= digest and (theirs or this.own_types[key]) then
        differing[key:match(":(.*)")] = true
        is_cast_to = is_cast_to or this.cast_to[key] == true
      end
    end
  end
  return list.keys(differing)[1], is_cast_to
end

---Branches for a processor's instructions often store data in a way of their own that no type shows: in as many
---lanes as a vector has, or by another hash.
---@param request kiln.Request
---@param outline kiln.Outline the system compiler's
---@return string? name of a macro or a header that suggests such a branch
function M.processor_test(request, outline)
  if request.preprocessed then return nil end
  for _, name in ipairs(request.snapshot.order) do
    for start in target.FEATURE_MACROS:gmatch("%S+") do
      local text = request.snapshot.files[name]
      local at = text:find(start, 1, true)
      if at then return text:match("[%w_]+", at) end
    end
  end
  return outline.intrinsics
end

---The text for the system compiler, in which each static variable can be found again. One in a function gets the
---symbol that `M.local_symbol` spells. clang would split or shrink a variable that only it can see, unless it is
---`used`. A compound literal is found through the pointer to it, so that must stay too.
---@param unit kiln.Unit
---@param keeps_all boolean the compiler is clang, or the variables come from other code that may have changed them
---@param insertions table<integer, string> more text, by the number of bytes before each
---@return string
function M.named_text(unit, keeps_all, insertions)
  local counts = {}
  for _, variable in ipairs(unit:statics()) do
    local must_stay = variable.has_literal or keeps_all and not variable.is_const
    if must_stay then insertions[variable.after_keyword] = " __attribute__((used))" end
    if variable.is_local and variable.after_declarator then
      counts[variable.name] = (counts[variable.name] or 0) + 1
      local symbol = M.local_symbol(variable.name, counts[variable.name])
      insertions[variable.after_declarator] = (' __asm__("%s")'):format(symbol)
    end
  end
  return M.insert(unit:text(), insertions)
end

---@param text string
---@param insertions table<integer, string> by the number of bytes before each
---@return string
function M.insert(text, insertions)
  local pieces, from = {}, 1
  for _, after in ipairs(list.keys(insertions)) do
    pieces[#pieces + 1], from = text:sub(from, after) .. insertions[after], after + 1
  end
  pieces[#pieces + 1] = text:sub(from)
  return table.concat(pieces)
end

---@param name string "function.variable"
---@param count integer among those of that name, from 1
---@return string
function M.local_symbol(name, count)
  return ("kiln.%s.%d"):format(name, count)
end

return M
