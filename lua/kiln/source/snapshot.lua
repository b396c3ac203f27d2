-- A module's sources and the headers of its own that they include, read once. Keys are hashes of these bytes
-- and compilers are given these bytes, so an edit made during a build cannot poison the cache.
--
-- Includes are found by their text, in every #if branch. What that cannot see (system headers, and includes
-- made by macros) a compiler reports, and the cache checks as dependencies.
local encoding = require "kiln.util.encoding"
local file = require "kiln.core.file"
local path = require "kiln.util.path"
local system = require "kiln.core.system"

local M = {}

local MAX_SOURCE_BYTES = 64 << 20
---The embedded folder that holds kiln/op.h.
M.KILN_INCLUDE = "/<kiln>/include"

---@class kiln.Source
---@field path string absolute; for inline code, a made-up name in the root folder
---@field language "c"|"c++"|"cuda"
---@field text string? inline code only, led by a #line that points into the Lua file
---@field label string? the file name in that #line
---@field shown string? the text that lines of `label` refer to

---Plain data, so it can travel with a background job.
---@class kiln.Snapshot
---@field files table<string, string> text by absolute path
---@field order string[] those paths, sources first
---@field frameworks kiln.Framework[]? those whose headers Kiln stands in for
---@field missing string[] places where a header was looked for and not found
---@field shown table<string, string> text by label, for diagnostics on inline code
---@field include_dirs string[]
---@field digest string

---Text as every compiler takes it: no byte-order mark, and only newlines to end lines.
---@param bytes string
---@param name string
---@return string
function M.clean(bytes, name)
  if #bytes > MAX_SOURCE_BYTES then
    error(("%s is larger than the limit of %d bytes"):format(name, MAX_SOURCE_BYTES), 0)
  end
  local text, problem = encoding.decode(bytes, name)
  return text or error(problem, 0)
end

---A file's cleaned text, from the library, the host's read callback or the disk.
---@param name string absolute
---@return string? text nil when there is no such file
function M.read(name)
  local bytes, problem = file.read_virtual(name), nil
  if not bytes then
    if name:find("^/<kiln>/") or not (file.stat(name) or {}).is_regular then return nil end
    bytes, problem = file.read(name, MAX_SOURCE_BYTES)
  end
  return M.clean(bytes or error(problem, 0), name)
end

---The snapshot's text of a file, which is read and added if it is new.
---@param snapshot kiln.Snapshot
---@param name string absolute
---@return string?
function M.add(snapshot, name)
  local text = snapshot.files[name] ---@type string?
  if text then return text end
  text = M.read(name)
  table.insert(text and snapshot.order or snapshot.missing, name)
  snapshot.files[name] = text
  return text
end

---Iterates over the headers that a text includes or asks about, giving each one's opening quote or bracket
---and its name.
---@param text string
---@return fun(): string?, string
function M.includes(text)
  if text:find("__has_include", 1, true) then text = text:gsub("__has_include%s*%(", "#include") end
  local at = 0 ---@type integer?
  return function() -- a plain search for each # is many times faster than one pattern
    local quote, name
    repeat
      at = at and text:find("#", at + 1, true)
      if at then quote, name = text:match('^#[ \t]*include[_next]*[ \t]*([<"])([^\n>"]+)', at) end
    until quote or not at
    return quote, name
  end
end

---Finds a header as a compiler would, short of the system's folders.
---@param snapshot kiln.Snapshot
---@param name string as written in the #include
---@param beside string? for a quoted include, the path of the file that holds it
---@return string? path
function M.resolve(snapshot, name, beside)
  if beside or path.is_absolute(name) then
    local candidate = path.absolute(name, path.folder(beside or "/"))
    if M.add(snapshot, candidate) then return candidate end
  end
  for _, folder in ipairs(snapshot.include_dirs) do
    local candidate = path.absolute(name, folder)
    if M.add(snapshot, candidate) then return candidate end
  end
  return nil
end

-- How the names of frameworks' headers start, which spares other sources the look at source/frameworks.lua.
local FRAMEWORK_STARTS = { AT = true, c1 = true, to = true, TH = true, py = true, pa = true }

---Adds a header that exists only in this snapshot, in Kiln's folder.
---@param snapshot kiln.Snapshot
---@param name string as written in the #include
---@param text string
local function make_up(snapshot, name, text)
  local place = path.absolute(name, M.KILN_INCLUDE)
  if snapshot.files[place] or name:find("..", 1, true) then return end
  snapshot.files[place] = text
  table.insert(snapshot.order, place)
end

---@param sources kiln.Source[]
---@param include_dirs string[] absolute; Kiln's own is added
---@return kiln.Snapshot
function M.take(sources, include_dirs)
  local folders = table.move(include_dirs, 1, #include_dirs, 1, {})
  folders[#folders + 1] = M.KILN_INCLUDE
  local snapshot = { files = {}, order = {}, missing = {}, shown = {}, include_dirs = folders, digest = "" }
  for _, source in ipairs(sources) do
    if source.text then
      snapshot.files[source.path] = source.text
      table.insert(snapshot.order, source.path)
      if source.label then snapshot.shown[source.label] = source.shown end
    elseif not M.add(snapshot, source.path) then
      error(("cannot find the source %s"):format(source.path), 0)
    end
  end
  local hashes = {}
  for index, name in ipairs(snapshot.order) do -- the list grows as headers are found
    local text = snapshot.files[name]
    hashes[index] = name .. "\0" .. system.hash(text)
    if name ~= M.KILN_INCLUDE .. "/kiln/op.h" then -- most loads have it, and it needs only the system's headers
      for quote, header in M.includes(text) do
        local found = M.resolve(snapshot, header, quote == '"' and name or nil)
        if not found and FRAMEWORK_STARTS[header:sub(1, 2)] then
          require("kiln.source.frameworks").stand_in(snapshot, header, make_up)
        end
      end
    end
  end
  if snapshot.frameworks then require("kiln.source.frameworks").imply(snapshot, make_up) end
  snapshot.digest = system.hash(table.concat(hashes))
  return snapshot
end

---A #line directive.
---@param line integer
---@param name string
---@return string
function M.line_directive(line, name)
  return ('#line %d "%s"\n'):format(line, (name:gsub('[\\"]', "\\%0"):gsub("%c", "?")))
end

return M
