-- The text of a host half, from the preprocessor's view of a CUDA source.
--
-- The preprocessor sees __CUDACC__, as under nvcc, and the compiler does not. The source's own files are written out
-- with their macros expanded, which is what lets the translation ignore macros. Every other header stays an #include,
-- so the compiler reads it as plain C++ and can have it precompiled. The toolkit's libraries for device code cannot be
-- read that way. They are left out, or translated with the source if its host code has a use for them.
local list = require "kiln.util.list"
local tokens = require "kiln.source.tokens"
local translate = require "kiln.cuda.host.translate"

local M = {}

M.PRELUDE = "#include <kiln/cuda_host.hpp>\n"
---What comes before this line of the preprocessor's input is no part of the source.
M.START = "#pragma kiln_source\n"

-- Patterns for the names of the device libraries' headers, and their namespaces.
local DEVICE_HEADERS = { "^cub/", "^cooperative_groups", "^mma%.h$", "^cuda_pipeline", "^cuda_awbarrier" }
local DEVICE_NAMESPACES = "cub cooperative_groups nvcuda"
local DEVICE_PRAGMAS = { "unroll", " nv_", " hd_warning", " ivdep", " clang loop" }
-- An #include that opens a file is followed by two line markers.
local OPENS_FILE = '^# %d+ "[^\n]*\n# 1 "([^\n]*)" 1([ %d]*)\n()'

---@alias kiln.cuda.Origin "own"|"device"|"other" the kind of file that some text comes from

---@class kiln.cuda.Places
---@field real fun(path: string): string a file's path, given the one by which the preprocessor knew it
---@field is_kilns fun(path: string): boolean
---@field is_own fun(name: string, beside: string?): boolean whether an #include names one of the source's own files

---@class kiln.cuda.Cutting
---@field places kiln.cuda.Places
---@field own string[] pieces of text
---@field whole string[] the same with those of the device libraries
---@field implied string[] the #include lines by which those bring in other headers
---@field origins kiln.cuda.Origin[] of each file that is open
---@field file string? the innermost

---@param cutting kiln.cuda.Cutting
---@param text string
local function add(cutting, text)
  local origin = cutting.origins[#cutting.origins]
  if origin == "own" then table.insert(cutting.own, text) end
  if origin ~= "other" then table.insert(cutting.whole, text) end
end

---@param cutting kiln.cuda.Cutting
---@param number string
---@param name string with C's escapes
local function set_line(cutting, number, name)
  if cutting.origins[#cutting.origins] == "other" then return end
  cutting.file = cutting.places.real(name)
  add(cutting, ('#line %s "%s"\n'):format(number, cutting.file))
end

---@param cutting kiln.cuda.Cutting
---@param line string
---@param opened string? the file, unless it had been read before
---@param flags string? of its line marker
---@return kiln.cuda.Origin
local function origin_of(cutting, line, opened, flags)
  local quote, name = line:match('([<"])([^>"]*)')
  local places, outer = cutting.places, cutting.origins[#cutting.origins]
  if outer == "other" then return outer end
  if outer == "device" and quote == '"' and not (opened and name:find("^cuda_[%w_]*%d%.h$")) then return outer end
  if outer == "device" and name:find("^thrust/") then return outer end
  if opened and flags and not flags:find("3") then return places.is_kilns(places.real(opened)) and "other" or "own" end
  if not opened and places.is_own(name, quote == '"' and cutting.file or nil) then return "own" end
  for _, pattern in ipairs(DEVICE_HEADERS) do
    if name:find(pattern) then return "device" end
  end
  return "other"
end

---A macro stays defined for the headers that follow. But one that names itself would be expanded a second time.
---@param line string
---@return boolean
local function names_itself(line)
  local name, body = line:match("^#define ([%w_]+)(.*)")
  return name ~= nil and body:find("%f[%w_]" .. name .. "%f[^%w_]") ~= nil
end

---Whether a line is a pragma of nvcc's, or one that needs a loop to follow it, which may be taken out.
---@param line string
---@return boolean
local function is_for_device(line)
  for _, pattern in ipairs(line:find("^#pragma") and DEVICE_PRAGMAS or {}) do
    if line:find(pattern) then return true end
  end
  return false
end

---@param cutting kiln.cuda.Cutting
---@param output string
---@param at integer where a directive starts
---@return integer after
local function read_directive(cutting, output, at)
  local line, after = output:match("^([^\n]*\n?)()", at)
  local number, name, flags = line:match('^# (%d+) "(.*)"([ %d]*)\n')
  if number then
    if flags:find("2") and cutting.origins[2] then table.remove(cutting.origins) end
    if flags:find("1") then table.insert(cutting.origins, "other") end
    set_line(cutting, number, name)
  elseif line:find('^#include.-[<"].') then
    local opened, opened_flags, inside = output:match(OPENS_FILE, after)
    local origin = origin_of(cutting, line, opened, opened_flags)
    local include = origin == "other" and ("#include %s\n"):format(line:match('[<"][^>"]*.'))
    add(cutting, include or "\n")
    if include and cutting.origins[#cutting.origins] == "device" then table.insert(cutting.implied, include) end
    if not opened then return after end
    table.insert(cutting.origins, origin)
    set_line(cutting, "1", opened)
    return inside
  else
    add(cutting, (names_itself(line) or is_for_device(line)) and "\n" or line)
  end
  return after
end

---@param chain string names with dots between
---@param names table<string, string> by what they expand to
---@return string?
local function with_short_members(chain, names)
  if not chain:find(".", 1, true) then return nil end
  for first in chain:gmatch("%f[%w_]()") do
    ---@cast first any
    for after in chain:gmatch("[%w_]%f[^%w_]()", first) do
      ---@cast after any
      local name, rest = names[chain:sub(first, after - 1)], chain:sub(after)
      if name then return chain:sub(1, first - 1) .. name .. (with_short_members(rest, names) or rest) end
    end
  end
  return nil
end

---The C library has macros such as `sa_handler`, which stand for a longer path to a member of the same name.
---@param text string
---@param output string
---@return string text with those as they were written, so that expanding them again is right
local function restore_members(text, output)
  local names = {}
  for name, path, member in output:gmatch("\n#define ([%w_]+) ([%a_][%w_.]*%.)([%w_]+)%s*%f[\n]") do
    if member == name then names[path .. name] = name end
  end
  if not next(names) then return text end
  return (text:gsub("%f[%w_.][%w_.]+", function(chain) return with_short_members(chain, names) end))
end

---A raw string may hold lines that look like directives, as a shader does.
---@param output string
---@param at integer where a line starts
---@return integer last of the code before the next directive
local function end_of_code(output, at)
  local last = output:find("\n#", at - 1, true) or #output
  local code = output:sub(at, last)
  local closer = code:find('R"', 1, true) and select(3, tokens.read(code))
  local closed = closer and closer:find('"$') and select(2, output:find(closer, last, true))
  if not closed then return last end
  return end_of_code(output, closed + 1)
end

---@param output string
---@param places kiln.cuda.Places
---@return kiln.cuda.Cutting
local function cut(output, places)
  local cutting = { places = places, own = {}, whole = {}, implied = {}, origins = { "own" } }
  local at = select(2, output:find(M.START, 1, true)) + 1
  while at <= #output do
    local in_other = cutting.origins[#cutting.origins] == "other"
    local directive = in_other and (output:find("\n# ", at - 1, true) or #output) or end_of_code(output, at)
    if not in_other then add(cutting, output:sub(at, directive)) end
    at = read_directive(cutting, output, directive + 1)
  end
  return cutting
end

---Whether the host code names anything that the device libraries declare.
---@param translation kiln.cuda.Translation of the source without them
---@param whole string
---@return boolean
local function needs_libraries(translation, whole)
  local namespaces, is_opened = list.set(DEVICE_NAMESPACES), false
  for _, declaration in ipairs(translation.namespace_uses) do
    local source, is_theirs = declaration.tokens, false
    for at = declaration.first, declaration.last do is_theirs = is_theirs or namespaces[source[at]] end
    if is_theirs and declaration.kind == "using" then is_opened = true end
    if is_theirs then namespaces[source[declaration.first + 1]] = true end -- an alias
  end
  namespaces.namespace = nil
  if is_opened then namespaces.wmma = true end
  for name in pairs(namespaces) do
    if translation.qualifiers[name] then return true end
  end
  for _, keyword in ipairs(is_opened and { "class", "struct", "enum" } or {}) do
    for name in whole:gmatch(keyword .. " +([%w_]+)%s*[:{]") do
      if translation.used[name] and not translation.classes[name] then return true end
    end
  end
  return false
end

---What takes the place of the device libraries: those of their headers that host code may rely on.
---@param implied string[]
---@param translation kiln.cuda.Translation
---@return string
local function stand_in(implied, translation)
  local lines, words = {}, table.concat(list.keys(translation.used), " ")
  for _, include in ipairs(implied) do
    local is_wanted = translation.qualifiers[include:match("([%w_]+)/")] ~= nil or not include:find("/", 1, true)
    if include:find("16%.h") then is_wanted = (words:find("half") or words:find("float16")) ~= nil end
    if is_wanted and not lines[include] then lines[#lines + 1], lines[include] = include, true end
  end
  return table.concat(lines)
end

---@param output string what the preprocessor gave with -dD and -dI
---@param places kiln.cuda.Places
---@param unit integer tells this source from others in the same library
---@return string
function M.from_preprocessed(output, places, unit)
  local cutting = cut(output, places)
  local own, whole = table.concat(cutting.own), table.concat(cutting.whole)
  local text, translation = translate.run(own, unit)
  if #whole > #own and needs_libraries(translation, whole) then
    text = translate.run(whole, unit)
  elseif #whole > #own then
    text = stand_in(cutting.implied, translation) .. text
  end
  return M.PRELUDE .. restore_members(text, output)
end

return M
