-- The session's native code: its blocks, and the C and CUDA files that it has loaded.
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local read_items = require("kiln.repl.items").read
local snapshots = require "kiln.source.snapshot"
local spaces = require "kiln.repl.space"

local M = {}

M.linker = require("kiln.repl.linker").new()

local c = spaces.new(M.linker)
local by_language = { c = c, cuda = spaces.new(M.linker, c) }
local blocks, serial = 0, 0
local packing = { "" } ---@type kiln.repl.Packing

---@type table<kiln.Record, kiln.repl.Item[]>
local file_items = {}

---@param text string
---@param language "c"|"cuda"
---@param label string
---@param block_packing kiln.repl.Packing? for a block
---@return kiln.repl.Item[]
---@return boolean is_complete
local function read(text, language, label, block_packing)
  local items, is_complete = read_items(text, language, block_packing)
  for _, item in ipairs(items) do
    serial = serial + 1
    item.serial, item.label, item.is_cuda = serial, label, language == "cuda"
  end
  return items, is_complete
end

---Gives later blocks the functions that macros have defined, which the text does not show.
---@param record kiln.Record
---@param label string
local function declare_generated(record, label)
  local variant = (record:part("C") or {}).plain
  for name, item in pairs(variant and variant.code.interface.items or {}) do
    if item.is_function and item.type and not c.by_name[name] then
      local prototype = require("kiln.ctypes").prototype(name, item.type):gsub(" KILN_LEN%b()", "")
      local found = read(prototype .. " {}", "c", label)[1]
      found.is_from_file, found.record = true, record
      c:adopt({ found }, (c:compare({ found })))
    end
  end
end

---@param language "c"|"cuda"
---@param items kiln.repl.Item[]
---@param label string
---@param record kiln.Record?
---@return kiln.Record
---@return string[] notes
local function define(language, items, label, record)
  local notes = {}
  local defined, change = by_language[language]:define(items, notes, record, file_items[record or false])
  declare_generated(defined, label)
  if language == "c" then by_language.cuda:follow(change.reshaped, notes) end
  return defined, notes
end

---Compiles a block, and makes its names globals.
---@param language kiln.repl.Language
---@param text string
---@return kiln.Record? nil when it holds nothing
---@return string[] notes on earlier code that no longer compiles
function M.define(language, text)
  blocks = blocks + 1
  local label = (language == "cuda" and "snippet " or "block ") .. blocks -- a kernel's faults name blocks of threads
  text = snapshots.clean(text, label)
  M.linker.shown[label] = text
  if language == "cxx" then return require("kiln.repl.cxx").define(M.linker, text, label), {} end
  ---@cast language "c"|"cuda"
  local next_packing = list.copy(packing)
  local items, is_complete = read(text, language, label, next_packing)
  if not is_complete then error(label .. " ends inside a declaration, a comment or an #if", 0) end
  local record, notes = nil, {}
  if items[1] then record, notes = define(language, items, label) end
  packing = next_packing
  return record, notes
end

---Makes the names of a file's module globals, and declares them for later blocks. Call it again after a reload.
---@param name string the file's path
---@param record kiln.Record
---@return string[] notes
function M.adopt(name, record)
  local language, items = record:part("C") and "c" or "cuda", {}
  local text = path.extension(name):find("^cu?$") and snapshots.read(name) or ""
  for _, item in ipairs((read(text, language, name))) do
    item.is_from_file = true
    local is_private = item.is_static or item.is_cuda and item.kind == "variable"
    if not is_private then items[#items + 1] = item end
  end
  if not list.contains(M.linker.include_dirs, path.folder(name)) then
    table.insert(M.linker.include_dirs, path.folder(name))
  end
  record:forget()
  local _, notes = define(language, items, name, record)
  file_items[record] = items
  return notes
end

---@param word string
---@return boolean
function M.is_type(word)
  for _, space in pairs(by_language) do
    local item = (space.by_name[word] or space.by_name["tag " .. word] or {})[1]
    if item and (item.kind == "type" or item.kind == "macro") then return true end
  end
  return false
end

return M
