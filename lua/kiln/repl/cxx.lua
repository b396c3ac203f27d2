-- The session's C++. Units of it could not share a class or a template, so it is one source, which each block adds to
-- and which is then compiled again as a whole. A definition replaces those of its name from earlier blocks.
local list = require "kiln.util.list"
local read_items = require("kiln.repl.items").read
local signature_of = require("kiln.ctypes.signature").of
local snapshots = require "kiln.source.snapshot"

local M = {}

---@class kiln.repl.CxxItem: kiln.repl.Item
---@field keys string[] what it defines, with namespaces
---@field class string? the key of the class whose member it defines
---@field serial integer
---@field position integer the serial of the first definition that it has replaced

---@type kiln.repl.CxxItem[]
local current = {}
local serial = 0
---@type kiln.Record?
local record

---A member, an operator, a prototype or an instance of a template is known by more than its name.
---@param item kiln.repl.CxxItem
---@param scope string
local function add_keys(item, scope)
  local head = item.text:match("^[^{]*"):gsub("%s+", " ")
  local class, member = head:match("^[^(=]-([%w_]+) ?:: ?(~?[%w_]+) ?[(=;]")
  if item.kind == "type" or item.kind == "macro" or head:find("^template [^<]") then class = nil end
  item.keys, item.class = {}, class and scope .. class or nil
  if class then
    local parameters = head:match("^[^(=]*(%b())") or ""
    item.keys[1] = ("%s::%s%s"):format(item.class, member, (parameters:gsub("[%w_]+ ?([,)])", "%1"):gsub(" ", "")))
  elseif not item.names[1] or item.kind == "prototype" or head:find("^template ?< ?>")
    or head:find("^template [^<]") then
    item.keys[1] = scope .. head
  else
    for index, name in ipairs(item.names) do item.keys[index] = scope .. name:gsub("^tag ", "") end
  end
end

---Reads a text's items. Each of those in a namespace gets a copy of that around it.
---@param text string
---@param scope string
---@return kiln.repl.CxxItem[]
---@return boolean is_complete
local function read(text, scope)
  local found = {}
  local items, is_complete = read_items(text, "cuda")
  for _, item in ipairs(items --[[@as kiln.repl.CxxItem[] ]]) do
    local opening, inside = item.text:match("^(namespace%f[^%w_][^{=]*{)(.*)}$")
    if not opening then opening, inside = item.text:match('^(extern%s*"C"%s*{)(.*)}$') end
    if not opening then
      add_keys(item, scope)
      found[#found + 1] = item
    end
    local name = opening and opening:match("^namespace%s+([%w_:]+)")
    for _, inner in ipairs(opening and read(inside, name and scope .. name .. "::" or scope) or {}) do
      inner.line = inner.line + item.line - 1 + select(2, opening:gsub("\n", ""))
      inner.before, inner.after = item.before .. opening .. "\n" .. inner.before, inner.after .. "\n}" .. item.after
      found[#found + 1] = inner
    end
  end
  return found, is_complete
end

---@param added kiln.repl.CxxItem[]
---@return kiln.repl.CxxItem[] all that the session would then have
local function merge(added)
  local by_key, merged = {}, {}
  for _, item in ipairs(added) do
    for _, key in ipairs(item.keys) do by_key[key] = list.append(by_key[key] or {}, { item }) end
  end
  for _, item in ipairs(current) do
    local is_replaced = by_key[item.class] ~= nil
    for _, key in ipairs(item.keys) do
      for _, heir in ipairs(by_key[key] or {}) do
        heir.position, is_replaced = math.min(heir.position, item.position), true
      end
    end
    merged[#merged + 1] = not is_replaced and item or nil
  end
  list.append(merged, added)
  table.sort(merged, function(a, b) return a.position == b.position and a.serial < b.serial
    or a.position < b.position end)
  return merged
end

---Whether an item may need another to come first.
---@param item kiln.repl.CxxItem
---@param other kiln.repl.CxxItem
---@return boolean
local function needs(item, other)
  if other.position >= item.serial or other.class then return false end
  for _, name in ipairs(other.names) do
    if item.mentions[name:match("%S*$")] then return true end
  end
  return other.kind == "include" or other.text:find("^using%s+namespace") ~= nil and other.serial < item.serial
end

---A redefinition stays where the first one was, but after whatever it has come to use.
---@param items kiln.repl.CxxItem[]
---@return string
local function render(items)
  local texts, seen = {}, {}
  local function add(item)
    seen[item] = true
    for _, other in ipairs(items) do
      if not seen[other] and needs(item, other) then add(other) end
    end
    texts[#texts + 1] = item.before .. snapshots.line_directive(item.line, item.label) .. item.text .. item.after
  end
  for _, item in ipairs(items) do
    if not seen[item] then add(item) end
  end
  return table.concat(texts, "\n") .. "\n"
end

---Gives each variable that the block leaves alone the value that it had, if C++ can assign that.
---@param older kiln.Record
---@param newer kiln.Record
---@param redefined table<string, true>
local function carry_variables(older, newer, redefined)
  local before, after = older:part("C").plain.code, newer:part("C").plain.code
  before.cxx.successor = after.cxx
  for name, item in pairs(after.interface.items) do
    local old = before.interface.items[name]
    local is_alike = old and (item.is_accessor and old.is_accessor and not item.is_field
      or not item.is_function and item.type and old.type and signature_of(item) == signature_of(old))
    if is_alike and not redefined[name] then pcall(function() newer.namespace[name] = older.namespace[name] end) end
  end
end

---Compiles a block, and makes its names globals.
---@param linker kiln.repl.Linker
---@param text string
---@param label string
---@return kiln.Record? nil when it holds nothing
function M.define(linker, text, label)
  local added, is_complete = read(text, "")
  if not is_complete then error(label .. " ends inside a declaration, a comment or an #if", 0) end
  if not added[1] then return nil end
  local defined = {}
  for _, item in ipairs(added) do
    serial = serial + 1
    item.serial, item.position, item.label = serial, serial, label
    for _, key in ipairs(item.keys) do defined[key:match("^[^(]*")] = true end
  end
  local merged = merge(added)
  local newer = linker:compile("cxx", render(merged), label, {})
  if record then carry_variables(record, newer, defined) end
  linker:link_cxx(newer, record, defined)
  current, record = merged, newer
  return newer
end

return M
