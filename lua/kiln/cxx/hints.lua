-- Debugging data has no default arguments and no KILN_LEN. text.lua reads those from the source, as hints, and this
-- finds the hints that belong to a function in the data.
local names = require "kiln.cxx.names"
local type_readers = require "kiln.cxx.types"

local M = {}

local RECORDS = type_readers.RECORDS

---@param reading kiln.cxx.Reading
---@param entry kiln.DebugEntry a function
---@param count integer
---@return string[] names "" for one that is not known
local function name_parameters(reading, entry, count)
  local found = {}
  for index = 1, count do found[index] = "" end
  for _, described in ipairs({ entry, reading.definitions[entry.offset] }) do
    for index, parameter in ipairs((reading.types:parameters(described))) do
      if found[index] then found[index] = parameter.name or found[index] end
    end
  end
  return found
end

---@param reading kiln.cxx.Reading
---@param hint kiln.cxx.Hint
---@param entry kiln.DebugEntry
---@return boolean
local function is_at(reading, hint, entry)
  local definition = reading.definitions[entry.offset] or entry
  local function matches(file, line)
    return hint.line == line and hint.file:match("[^/]*$") == (reading.info.files[file] or ""):match("[^/]*$")
  end
  return matches(entry.file, entry.line) or matches(definition.file or entry.file, definition.line or entry.line)
end

---Whether the variable that stands for a hint is beside a function, and has its parameters.
---@param reading kiln.cxx.Reading
---@param hint kiln.cxx.Hint
---@param entry kiln.DebugEntry
---@return boolean
local function is_probe_of(reading, hint, entry)
  local probe = reading.probes[hint.probe]
  if not probe or RECORDS[entry.parent.tag] or entry.name:find(">$") then return false end
  local function describe(named, called)
    local words = { (names.split(assert(reading.types:name(named)))) }
    for index, parameter in ipairs((reading.types:parameters(called))) do
      local spelled = reading.types:spell(parameter) or "?"
      words[index + 1] = spelled:gsub(" volatile$", ""):gsub(" const$", "")
    end
    return table.concat(words, ",")
  end
  return describe(probe, reading.types:of((assert(reading.types:of(probe))))) == describe(entry, entry)
end

---Whether a hint is about a function. The debugging data does not say where a free function's prototype is, so that is
---known by its probe. A template's has no probe, and is known by its parameters' names or by being the only one to fit.
---@param reading kiln.cxx.Reading
---@param hint kiln.cxx.Hint
---@param entry kiln.DebugEntry
---@param parameter_names string[]
---@param namesakes kiln.DebugEntry[] the other free functions with its name and its count of parameters
---@return boolean
local function fits(reading, hint, entry, parameter_names, namesakes)
  if hint.probe then return is_probe_of(reading, hint, entry) end
  if hint.count ~= #parameter_names then return false end
  if is_at(reading, hint, entry) then return true end
  if RECORDS[entry.parent.tag] or hint.is_claimed then return false end
  for _, other in ipairs(namesakes) do
    if is_at(reading, hint, other) then return false end
  end
  return not namesakes[1] or table.concat(hint.names, ",") == table.concat(parameter_names, ",")
end

---The defaults and lengths of a function, from all the hints about it.
---@param reading kiln.cxx.Reading
---@param entry kiln.DebugEntry
---@param count integer of its parameters
---@return kiln.cxx.Hint
function M.find(reading, entry, count)
  local name, parameter_names = entry.name:gsub("%b<>$", ""), name_parameters(reading, entry, count)
  local merged, namesakes = { required = count, lengths = {}, defaults = {}, bounds = {}, names = parameter_names }, {}
  for _, other in ipairs(reading.hints[name] and reading.functions or {}) do
    if other ~= entry and other.name == entry.name and #reading.types:parameters(other) == count then
      namesakes[#namesakes + 1] = other
    end
  end
  for _, hint in ipairs(reading.hints[name] or {}) do
    if fits(reading, hint, entry, parameter_names, namesakes) then
      hint.is_claimed = RECORDS[entry.parent.tag] ~= nil
      if hint.required < merged.required then merged.required, merged.defaults = hint.required, hint.defaults end
      if next(hint.lengths) then merged.lengths = hint.lengths end
      for index, bound in pairs(is_at(reading, hint, entry) and hint.bounds or {}) do
        if parameter_names[index] == "" or parameter_names[index] == hint.names[index] then
          merged.bounds[index] = bound
        end
      end
      if next(hint.lengths) or merged.names[1] == "" then merged.names = hint.names end
    end
  end
  return merged
end

---The lengths for a call that leaves the later parameters to their defaults.
---@param hint kiln.cxx.Hint
---@param count integer
---@return table<integer, string>?
function M.lengths(hint, count)
  local lengths, defaults = {}, {}
  for index = count + 1, #hint.names do defaults[hint.names[index]] = "(" .. (hint.defaults[index] or "") .. ")" end
  for index = 1, count do lengths[index] = hint.lengths[index] and hint.lengths[index]:gsub("[%w_]+", defaults) end
  return next(lengths) and lengths
end

return M
