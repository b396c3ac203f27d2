-- The native code of a session, in one language, as a set of items that later blocks can replace.
--
-- A block is compiled alone, with just the earlier items that it mentions, so its cost does not grow with the session.
-- A replacement recompiles only what could tell the difference. Code that then no longer compiles is stale: it cannot
-- be called, and is tried again when something that it mentions changes.
--
-- An item's `position` orders its declaration, and its `body_position` its definition.
local globals = require "kiln.repl.globals"
local list = require "kiln.util.list"

local M = {}

local STEP = 2 ^ -20 -- puts an item just after another
local PREFIXES = { "", "tag ", "prototype " }

---@class kiln.repl.Space
---@field language "c"|"cuda"
---@field linker kiln.repl.Linker
---@field by_name table<string, kiln.repl.Item[]> several only where one block has several, as in #if and #else
---@field always table<string, kiln.repl.Item> by text: the includes, and what they may depend on
---@field stale table<kiln.repl.Item, true>
---@field shared kiln.repl.Space? whose types and macros it can use too
---@field clock { count: integer }
local Space = {}
Space.__index = Space

---@param linker kiln.repl.Linker
---@param shared kiln.repl.Space? the C, for the CUDA
---@return kiln.repl.Space
function M.new(linker, shared)
  local space = { linker = linker, language = shared and "cuda" or "c", shared = shared, by_name = {}, always = {} }
  space.stale, space.clock = {}, shared and shared.clock or { count = 0 }
  return setmetatable(space, Space)
end

---@param item kiln.repl.Item
---@return boolean
local function has_code(item)
  return item.kind == "function" or item.kind == "variable"
end

---@param name string
---@return string
local function word_of(name)
  return name:match("[^ ]*$")
end

---@param mentions table<string, true>
---@param words table<string, any>
---@return boolean
local function mentions_any(mentions, words)
  for word in pairs(words) do
    if mentions[word] then return true end
  end
  return false
end

---Visits the items that a word may stand for.
---@param word string
---@param overlay table<string, kiln.repl.Item[]> definitions that are not part of the session yet
---@param visit fun(item: kiln.repl.Item)
function Space:each_meaning(word, overlay, visit)
  for _, prefix in ipairs(PREFIXES) do
    local own = overlay[prefix .. word] or self.by_name[prefix .. word]
    if own then
      for _, item in ipairs(own) do visit(item) end
    elseif self.shared then
      for _, item in ipairs(self.shared.by_name[prefix .. word] or {}) do
        if item.kind == "type" or item.kind == "macro" then visit(item) end
      end
    end
  end
end

---The items of a unit: true for those whose code it holds, and false for those that it only declares. Kernels share a
---device variable only within one unit, so all the kernels of such a variable come along.
---@param members kiln.repl.Item[]
---@param overlay table<string, kiln.repl.Item[]>
---@param outdated table<kiln.repl.Item, true> whose variables must be made again before they are used
---@return table<kiln.repl.Item, boolean>
function Space:gather(members, overlay, outdated)
  local unit, is_cuda = {}, self.language == "cuda"
  local add ---@type fun(item: kiln.repl.Item, is_whole: boolean)
  local function need(item)
    if self.stale[item] then return end
    if item.kind == "function" then
      if not is_cuda then add(item, false) end -- no device code calls a kernel
    elseif item.kind == "variable" then
      add(item, is_cuda or outdated[item] == true)
    else
      add(item, true)
    end
  end
  function add(item, is_whole)
    if unit[item] or unit[item] == is_whole then return end
    unit[item] = is_whole
    for word in pairs(is_whole and item.mentions or item.declares) do self:each_meaning(word, overlay, need) end
    if not (is_cuda and item.kind == "variable" and item.record) then return end
    for _, other in ipairs(item.record.items) do
      local is_current = other.record == item.record and not (overlay[other.names[1]] or self.stale[other])
      if is_current and other.kind == "function" then add(other, true) end
    end
  end
  for _, item in ipairs(members) do add(item, true) end
  for _, item in pairs(self.always) do
    local name = item.names[1]
    if not name or list.contains(overlay[name] or self.by_name[name] or {}, item) then add(item, true) end
  end
  return unit
end

---@class kiln.repl.Change
---@field reshaped table<string, true> types, macros and constants: they change the declarations that mention them
---@field changed table<string, true> whatever mentions one must be compiled again
---@field moved table<string, kiln.Record> functions that only their old unit calls directly

---@param change kiln.repl.Change
---@param item kiln.repl.Item
---@param is_compatible boolean? its declaration stays the same, so its callers need only be pointed at the new code
local function note_change(change, item, is_compatible)
  local is_inline_function = item.kind == "inline" and item.text:find("%)%s*{")
  local is_code = has_code(item) or item.kind == "prototype" or is_inline_function
  for _, name in ipairs(item.names) do
    local word = word_of(name)
    if is_compatible then change.moved[word] = item.record else change.changed[word] = true end
    if not is_code then change.reshaped[word] = true end
  end
end

---@param item kiln.repl.Item
---@param change kiln.repl.Change
---@return boolean
local function is_affected(item, change)
  if item.kind == "type" or item.kind == "prototype" then return mentions_any(item.mentions, change.reshaped) end
  for word, record in pairs(change.moved) do
    if item.mentions[word] and (item.record == record or not has_code(item)) then return true end
  end
  return mentions_any(item.mentions, change.changed)
end

---The session's items that a change reaches, in order.
---@param change kiln.repl.Change
---@param overlay table<string, kiln.repl.Item[]>
---@return kiln.repl.Item[]
function Space:affected(change, overlay)
  local found, seen, count = {}, {}, -1
  while count < #found and (next(change.changed) or next(change.moved)) do
    count = #found
    for name, items in pairs(self.by_name) do
      for _, item in ipairs(not overlay[name] and items or {}) do
        if not (seen[item] or item.is_from_file and has_code(item)) and is_affected(item, change) then
          seen[item], found[#found + 1] = true, item
          local is_called = item.kind == "function" and not item.is_inline
          note_change(change, item, is_called and not mentions_any(item.declares, change.reshaped))
        end
      end
    end
  end
  table.sort(found, function(a, b) return a.position < b.position end)
  return found
end

---Moves an item behind what it mentions.
---@param item kiln.repl.Item
---@param overlay table<string, kiln.repl.Item[]>
---@param change kiln.repl.Change
---@return boolean whether its declaration has moved
function Space:move_back(item, overlay, change)
  local before = item.position
  for word in pairs(not item.is_forward and item.mentions or {}) do
    self:each_meaning(word, overlay, function(other)
      if other == item or not (change.changed[word] or has_code(other)) then return end
      local is_copied = item.kind == "inline" or item.is_inline -- its body is its declaration
      local declaration_needs_it = change.reshaped[word] and item.declares[word]
      if is_copied or declaration_needs_it then item.position = math.max(item.position, other.position + STEP) end
      item.body_position = math.max(item.body_position, item.position, other.position + STEP)
    end)
  end
  return item.position > before
end

---Items that mention each other never settle, so the passes are limited.
---@param items kiln.repl.Item[]
---@param overlay table<string, kiln.repl.Item[]>
---@param change kiln.repl.Change
function Space:reorder(items, overlay, change)
  for _ = 1, #items do
    local has_moved = false
    for _, item in ipairs(items) do has_moved = self:move_back(item, overlay, change) or has_moved end
    if not has_moved then return end
  end
end

---Takes out the white space that means nothing.
---@param text string?
---@return string?
local function squeeze(text)
  return text and (text:gsub("%s+", " "):gsub(" ?(%p) ?", "%1"):gsub("^ ", ""))
end

---Whether other code would compile the same with the new item as with the old.
---@param old kiln.repl.Item
---@param item kiln.repl.Item
---@return boolean
local function looks_the_same(old, item)
  if old.kind ~= item.kind or old.packing ~= item.packing then return false end
  if old.kind == "variable" or old.is_inline then return false end
  if old.kind == "function" and old.declaration then return squeeze(old.declaration) == squeeze(item.declaration) end
  return squeeze(old.text) == squeeze(item.text)
end

---Gives a block's items their places, and finds what they change. An item that repeats an earlier one keeps its place.
---@param items kiln.repl.Item[]
---@return table<string, kiln.repl.Item[]> overlay
---@return kiln.repl.Change
function Space:compare(items)
  local overlay, change = {}, { reshaped = {}, changed = {}, moved = {} }
  for _, item in ipairs(items) do
    self.clock.count = self.clock.count + 1
    item.body_position = self.clock.count
    item.position = item.is_forward and self.clock.count * STEP or self.clock.count
    for _, name in ipairs(item.names) do
      overlay[name] = list.append(overlay[name] or {}, { item })
      if item.kind == "function" then overlay["prototype " .. name] = overlay["prototype " .. name] or {} end
      for _, old in ipairs(self.by_name[name] or {}) do
        local is_same = looks_the_same(old, item)
        if is_same then item.position, item.is_repeat = old.position, true end
        if not is_same or has_code(old) then note_change(change, old, is_same and not self.stale[old]) end
      end
    end
  end
  for _, item in ipairs(items) do
    if item.is_repeat and mentions_any(item.declares, change.reshaped) and not item.is_forward then
      item.position = item.body_position
      note_change(change, item)
    end
  end
  return overlay, change
end

---Makes a block's items the session's, in the place of those with the same names.
---@param items kiln.repl.Item[]
---@param overlay table<string, kiln.repl.Item[]>
function Space:adopt(items, overlay)
  for name, definitions in pairs(overlay) do
    for _, old in ipairs(self.by_name[name] or {}) do
      self.stale[old] = nil
      for _, other in ipairs(not has_code(old) and old.names or {}) do -- its text would define `name` a second time
        if not overlay[other] then
          self.by_name[other] = nil
          globals.forget(other, old.record)
        end
      end
      if old.kind == "macro" and not (definitions[1] and definitions[1].record == globals.owner(name)) then
        globals.forget(name, old.record)
      end
      if old.kind == "function" then old.record = nil end
    end
    self.by_name[name] = definitions[1] and definitions or nil
  end
  -- Every later unit gets the includes, and the macros that may be settings for a header.
  local precedes_include = false
  for index = #items, 1, -1 do
    local item = items[index]
    precedes_include = precedes_include or item.kind == "include"
    local is_setting = item.kind == "macro" and (precedes_include or item.names[1]:find("^_") or item.mentions.NDEBUG)
    if item.kind == "include" then
      self.always[item.before .. item.text] = self.always[item.before .. item.text] or item
    elseif is_setting or item.is_always then
      self.always[item.before .. item.text] = item
    end
  end
end

---@param members kiln.repl.Item[]
---@return boolean ok
---@return any problem
function Space:try(members)
  local ok, problem = pcall(self.linker.build, self.linker, self.language, self:gather(members, {}, {}))
  for _, item in ipairs(members) do
    if ok then self.stale[item] = nil else self.linker:withdraw(item, problem) end
  end
  return ok, problem
end

---Compiles outdated code again: together if that works, and otherwise as much as can be.
---@param outdated kiln.repl.Item[] in order
---@param notes string[] gains a line for each that is now stale
function Space:rebuild(outdated, notes)
  if not outdated[1] or pcall(self.linker.build, self.linker, self.language, self:gather(outdated, {}, {})) then
    for _, item in ipairs(outdated) do self.stale[item] = nil end
    return
  end
  local change, all, was_stale = { reshaped = {}, changed = {}, moved = {} }, {}, list.copy(self.stale)
  for _, item in ipairs(outdated) do note_change(change, item) end
  local count = -1
  while count < #all do -- callers of callers too, since they would reach the old code
    count = #all
    for _, item in ipairs(list.append({}, outdated, self:affected(change, {}))) do
      if has_code(item) and not list.contains(all, item) then all[#all + 1], self.stale[item] = item, true end
      note_change(change, item)
    end
  end
  table.sort(all, function(a, b) return a.position < b.position end)
  for _, item in ipairs(all) do
    local ok, problem = self:try({ item })
    if not (ok or was_stale[item]) then
      notes[#notes + 1] = ("%s cannot be used until it compiles again:\n%s"):format(item.names[1], problem)
    end
  end
end

---Brings up to date what a change has reached, and the stale code that it may have mended.
---@param affected kiln.repl.Item[]
---@param words table<string, any> the names that have new meanings
---@param done table<kiln.repl.Item, boolean>
---@param notes string[]
function Space:catch_up(affected, words, done, notes)
  local outdated = {}
  for _, item in ipairs(affected) do
    if has_code(item) and not (done[item] or self.stale[item]) then outdated[#outdated + 1] = item end
  end
  self:rebuild(outdated, notes)
  local stale = {}
  for item in pairs(self.stale) do
    if not list.contains(outdated, item) then stale[#stale + 1] = item end
  end
  table.sort(stale, function(a, b) return a.position < b.position end)
  for _, item in ipairs(stale) do
    if mentions_any(item.mentions, words) then
      self:reorder({ item }, {}, { changed = words, reshaped = words, moved = {} })
      if self:try({ item }) then words[item.names[1]] = true end
    end
  end
end

---Adds a block, or the items of a file's module. If the block does not compile, nothing changes.
---@param items kiln.repl.Item[]
---@param notes string[]
---@param record kiln.Record? the file's
---@param removed kiln.repl.Item[]? what the file held before
---@return kiln.Record
---@return kiln.repl.Change
function Space:define(items, notes, record, removed)
  local overlay, change = self:compare(items)
  for _, old in ipairs(removed or {}) do
    for _, name in ipairs(old.names) do
      if not overlay[name] and list.contains(self.by_name[name] or {}, old) then
        overlay[name] = {}
        note_change(change, old)
      end
    end
  end
  local affected, outdated, unit, words = self:affected(change, overlay), {}, {}, list.copy(change.changed)
  self:reorder(affected, overlay, change)
  for _, item in ipairs(affected) do outdated[item] = true end
  if record then
    self.linker:link(record, items, change.changed)
  else
    unit = self:gather(items, overlay, outdated)
    record = self.linker:build(self.language, unit, change.changed)
  end
  self:adopt(items, overlay)
  for name in pairs(overlay) do words[word_of(name)] = true end
  self:catch_up(affected, words, unit, notes)
  return record, change
end

---Follows a change to the shared types and macros.
---@param reshaped table<string, true>
---@param notes string[]
function Space:follow(reshaped, notes)
  local change = { reshaped = list.copy(reshaped), changed = list.copy(reshaped), moved = {} }
  local affected = self:affected(change, {})
  self:reorder(affected, {}, change)
  self:catch_up(affected, change.changed, {}, notes)
end

return M
