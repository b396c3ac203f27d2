-- Initialisers that are partial, designated, out of order, ranged or without inner braces, in every kind of storage.
local records = require "tinycc.generator.records"
local scalars = require "tinycc.generator.scalars"

local braced

-- The parts of an aggregate that can be initialised, each as { designator, type }.
local function parts_of(type)
  local parts = {}
  for index = 1, type.count or 0 do parts[index] = { ("[%d]"):format(index - 1), type.element } end
  for index, member in ipairs(type.members or {}) do
    if index == type.active or not type.is_union then parts[#parts + 1] = { "." .. member.name, member.type } end
  end
  return parts
end

-- Whether the scalars of an object can be listed with no designators.
local function is_positional(type)
  if type.is_union and type.active ~= 1 then return false end
  for _, part in ipairs(parts_of(type)) do
    if not is_positional(part[2]) then return false end
  end
  return true
end

local function flat(type, value)
  local values = {}
  for index, leaf in ipairs(records.leaves(type, "")) do values[index] = value(leaf.scalar) end
  return table.concat(values, ", ")
end

-- A union that is left out has only its first member zeroed, so one whose active member is another is never left out.
local function designated(w, type, value, prefix, items)
  for _, part in ipairs(w:shuffled(parts_of(type))) do
    local designator, inner = prefix .. part[1], part[2]
    if not inner.element and not inner.members and w:one_in(6) then -- the later of two wins
      items[#items + 1] = designator .. " = " .. scalars.constant(w, inner)
      items[#items + 1] = designator .. " = " .. value(inner)
    elseif (inner.element or inner.members) and w:one_in(2) then
      local before = #items
      designated(w, inner, value, designator, items)
      if #items == before then items[#items + 1] = designator .. " = " .. braced(w, inner, value) end
    elseif not is_positional(inner) or not w:one_in(3) or type.is_union then
      items[#items + 1] = designator .. " = " .. braced(w, inner, value)
    end
  end
  return items
end

local function in_order(w, type, value)
  local items, parts = {}, parts_of(type)
  for index = 1, is_positional(type) and w:between(1, #parts) or #parts do
    local inner = parts[index][2]
    items[index] = is_positional(inner) and w:one_in(3) and flat(inner, value) or braced(w, inner, value)
  end
  return items
end

function braced(w, type, value)
  if not type.element and not type.members then return value(type) end
  if type.element == scalars.CHAR and w:one_in(2) then
    local text = w:pick { "abcdefghijklmnopqrstuvwxyz", "text" }:rep(10)
    return w:pick { '"%s"', '{ "%s" }' }:format(text:sub(1, w:between(0, type.count)))
  end
  local items
  if type.element and w:one_in(4) then
    local first = is_positional(type) and w:between(0, type.count - 1) or 0
    items = { ("[%d ... %d] = %s"):format(first, type.count - 1, braced(w, type.element, value)) }
  elseif w:one_in(2) or (type.is_union and type.active ~= 1) then
    items = designated(w, type, value, "", {})
  end
  if not (items and items[1]) then items = in_order(w, type, value) end
  return "{ " .. table.concat(items, ", ") .. w:pick { " }", ", }" }
end

local ADDRESSES = {
  "$static int *at[] = { &pool@[$n], pool@ + $n, [$n + 2] = &pool@[7] - $n }; SEE(sizeof at); SEE(at[1] - pool@);",
  "$static int *at[5] = { [1 ... 3] = pool@ + $n }; SEE(!at[$n]); SEE(at[3] - pool@);",
  '$static struct { char c; const char *s; } at[] = { 1, "one", 2, "three" + $n }; SEE_TEXT(at[1].s);',
  '$static char at[][4] = { "a", [$n + 1] = "bcd" }; SEE(sizeof at); SEE_TEXT(at[1]);',
}

return function(w)
  local type = records.define(w)
  if w:one_in(3) then type = { element = type, count = w:between(1, 3) } end
  local storage = w:word "file static local local literal"
  local function value(scalar)
    local is_computed = (storage == "local" or storage == "literal") and w:one_in(3)
    return scalars.constant(w, scalar) .. (is_computed and " * one" or "")
  end
  local declaration, initialiser = records.declaration(type, "object@"), braced(w, type, value)
  w:add("static int pool@[8];")
  if storage == "file" then w:add("static %s = %s;", declaration, initialiser) end
  w:open_test()
  w:add("int one = 1;")
  w:add("for (int turn = 0; turn < 2; turn++) {")
  local path = "object@"
  if storage == "literal" then
    path = "(*object@)"
    w:add("%s = &(%s)%s;", records.declaration(type, path), records.declaration(type, ""), initialiser)
  elseif storage ~= "file" then
    w:add("%s%s = %s;", storage == "static" and "static " or "", declaration, initialiser)
  end
  local leaves = records.leaves(type, path)
  for _, leaf in ipairs(leaves) do
    if w:between(1, #leaves) <= 12 then w:see(leaf.scalar, leaf.name) end
  end
  if storage == "local" or storage == "literal" then w:add("%s = 1;", w:pick(leaves).name) end
  w:add("SEE(sizeof %s); }", path)
  w:add(w:fill(ADDRESSES, { static = w:pick { "", "static" }, n = function() return w:between(0, 4) end }))
  w:add("}")
end
