-- Reads the DWARF, up to version 4, of an object file with one unit. Nearly all of it describes the system's headers,
-- so an entry is decoded only when it is asked for. Damaged data raises.
local forms = require "kiln.object.dwarf_forms"
local path = require "kiln.util.path"

local M = {}

local HEADER_SIZE, MAX_DEPTH = 11, 300
local ATTRIBUTES = {
  [0x01] = "sibling", [0x03] = "name", [0x0b] = "size", [0x0c] = "bit_offset", [0x0d] = "bit_size", [0x1c] = "value",
  [0x1d] = "containing_type", [0x2f] = "upper_bound", [0x31] = "origin", [0x32] = "access", [0x34] = "is_artificial",
  [0x37] = "count", [0x38] = "location", [0x3a] = "file", [0x3b] = "line", [0x3c] = "is_declaration",
  [0x3e] = "encoding", [0x3f] = "is_external", [0x47] = "origin", [0x49] = "type", [0x4c] = "virtuality",
  [0x6b] = "data_bit_offset", [0x6d] = "is_scoped", [0x6e] = "symbol", [0x77] = "needs_lvalue",
  [0x78] = "needs_rvalue", [0x88] = "align", [0x8a] = "is_deleted", [0x2007] = "symbol", [0x2107] = "is_vector",
  [0x02] = "storage",
}
local STRING_OFFSET = 0x0e

---@class kiln.DebugEntry
---@field tag integer
---@field offset integer
---@field parent kiln.DebugEntry?
---@field [string] any the ATTRIBUTES

---@class kiln.DebugInfo
---@field root kiln.DebugEntry
---@field files string[] by an entry's `file`
---@field bytes string
---@field addresses { offset: integer, section: integer }[] where it holds an address, and which section that is in
---@field count integer of the entries decoded
---@field abbreviations table
---@field entries table<integer, kiln.DebugEntry> those decoded so far, by offset
local Info = {}
Info.__index = Info

---@param at integer from 1
---@param parent kiln.DebugEntry?
---@return kiln.DebugEntry? entry nil at the end of a list of children
function Info:decode(at, parent)
  local bytes, offset = self.bytes, at - 1
  local code = bytes:byte(at) or forms.refuse("it is cut short")
  if code == 0 then return nil end
  code, at = forms.unsigned(bytes, at)
  local abbreviation = self.abbreviations[code] or forms.refuse("an abbreviation is undefined")
  local entry = { tag = abbreviation.tag, offset = offset, parent = parent }
  for index = 1, #abbreviation do
    local field = abbreviation[index]
    local value
    value, at = field[2](bytes, at)
    if field[1] then entry[field[1]] = value end
  end
  entry[abbreviation.has_children and "children_at" or "after"] = at
  self.entries[offset] = entry
  return entry
end

---@param entry kiln.DebugEntry
---@param depth integer?
---@return kiln.DebugEntry[]
function Info:children(entry, depth)
  if entry.children then return entry.children end
  if (depth or 0) > MAX_DEPTH then forms.refuse("it nests deeper than the limit of " .. MAX_DEPTH) end
  local children, at = {}, entry.children_at
  while at do
    local child = self:decode(at, entry)
    if not child then break end
    children[#children + 1] = child
    self.count = self.count + 1 -- a sibling that leads into its own children would have them read many times
    if self.count > #self.bytes then forms.refuse("its entries overlap") end
    local sibling = math.type(child.sibling) == "integer" and child.sibling >= at and child.sibling < #self.bytes
      and child.sibling + 1
    if not (child.after or sibling) then self:children(child, (depth or 0) + 1) end
    at = child.after or sibling
  end
  entry.children, entry.after = children, entry.after or at + 1
  return children
end

---@param entry kiln.DebugEntry
---@param offset integer
---@return kiln.DebugEntry? child the last that starts by then
function Info:child_around(entry, offset)
  local children = self:children(entry)
  local low, high = 0, #children
  while low < high do
    local middle = (low + high + 1) // 2
    if children[middle].offset <= offset then low = middle else high = middle - 1 end
  end
  return children[low]
end

---The entry at an offset. It is reached from the root, so that it knows its parent.
---@param offset integer?
---@return kiln.DebugEntry?
function Info:at(offset)
  if not offset then return nil end
  if not math.type(offset) then forms.refuse("a reference has the wrong form") end
  local holder = self.root
  while not self.entries[offset] do
    holder = self:child_around(holder, offset) or forms.refuse("a reference leads nowhere")
  end
  return self.entries[offset]
end

---The entry whose attributes are at an offset.
---@param offset integer
---@return kiln.DebugEntry
function Info:holder(offset)
  local holder, child = self.root, self:child_around(self.root, offset)
  while child do holder, child = child, self:child_around(child, offset) end
  return holder
end

---@param lines string the section of line numbers, whose header lists them
---@return string[] files
local function read_files(lines)
  local folders, files = {}, {}
  if #lines < 16 then return files end
  local version = string.unpack("<I2", lines, 5)
  local at = version >= 4 and 16 or 15
  at = at + (lines:byte(at) or 0)
  while lines:byte(at) ~= 0 do folders[#folders + 1], at = forms.text(lines, at) end
  at = at + 1
  while lines:byte(at) ~= 0 do
    local name, folder
    name, at = forms.text(lines, at)
    folder, at = forms.unsigned(lines, at)
    for _ = 1, 2 do at = select(2, forms.unsigned(lines, at)) end -- its time and size
    files[#files + 1] = folders[folder] and not path.is_absolute(name) and folders[folder] .. "/" .. name or name
  end
  return files
end

---@param object kiln.object.File
---@return kiln.DebugInfo? info nil if it has none
function M.read(object)
  local sections, contents, addends, addresses = {}, {}, {}, {}
  for _, section in ipairs(object.sections) do sections[section.name] = section end
  for _, name in ipairs({ "info", "abbrev", "str", "line" }) do
    contents[name] = sections[".debug_" .. name] and object:contents(sections[".debug_" .. name]) or ""
  end
  if #contents.info <= HEADER_SIZE then return nil end
  if string.unpack("<I2", contents.info, 5) > 4 then forms.refuse("its version is above 4") end
  for offset, _, symbol, addend in object:relocations(sections[".debug_info"]) do
    addends[offset + 1] = symbol.value + addend
    local section = object.sections[symbol.section]
    if section and section.has_code_or_data and not section.is_code then
      addresses[#addresses + 1] = { offset = offset, section = symbol.section }
    end
  end
  local function string_at(_, at)
    return forms.text(contents.str, math.max(addends[at] or 0, 0) + 1), at + 4
  end
  local abbreviations = forms.abbreviations(contents.abbrev, ATTRIBUTES, { [STRING_OFFSET] = string_at })
  local info = { bytes = contents.info, abbreviations = abbreviations, entries = {}, files = read_files(contents.line) }
  info.count, info.addresses = 0, addresses
  info.root = setmetatable(info, Info):decode(HEADER_SIZE + 1)
  return info.root and info
end

return M
