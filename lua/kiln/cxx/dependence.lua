-- Completes the inventories of a module's C++ with what only all of its units together show: which variables its
-- constructors and destructors use, and which classes lie behind a class that one unit only declares.
local inventories = require "kiln.cxx.inventory"
local list = require "kiln.util.list"

local M = {}

local DESTROYED = "is used by a destructor, which would run on it for each version"

---Follows the references of code and data, from unit to unit.
---@param listers kiln.cxx.Lister[]
---@param is_start fun(section: kiln.object.Section): boolean
---@return table<kiln.object.Section, true>
---@return table<string, true> symbols by which units refer to each other, or to what none of them has
local function reach(listers, is_start)
  local reached, is_needed, is_done = {}, {}, false -- the second is by symbol
  while not is_done do
    is_done = true
    for _, lister in ipairs(listers) do
      local object = lister.object
      for _, symbol in ipairs(object.symbols) do
        local section = symbol.is_global and is_needed[symbol.name] and object.sections[symbol.section]
        if section then reached[section] = true end
      end
      local sections, needed = object:reached_from(function(section) return reached[section] or is_start(section) end)
      for section in pairs(sections) do
        local variable = lister.variables[section]
        reached[section] = true
        if variable and not variable.is_static then needed[variable.mangled] = true end
      end
      for name in pairs(needed) do is_needed[name], is_done = true, is_done and is_needed[name] end
    end
  end
  return reached, is_needed
end

---@param listers kiln.cxx.Lister[]
---@param needed table<string, true>
---@return boolean whether any of them is foreign code that may keep an address
local function has_foreign(listers, needed)
  local foreign = list.copy(needed)
  for _, lister in ipairs(listers) do
    for name in pairs((lister.object:globals({}, {}))) do foreign[name] = nil end
  end
  for name in pairs(foreign) do
    local is_harmless = name:find("^_Z[nd]") or name:find("^_[^Z]") or name:find("^mem") or name:find("^str")
    if not (is_harmless or inventories.is_runtimes(name)) then return true end
  end
  return false
end

---@param section kiln.object.Section
---@return boolean whether it holds what destroys a variable, or an array of them
local function is_destructor(section)
  return (section.name:find("D[12]Ev$") or section.name:find("__tcf") or section.name:find("_array_dtor")) ~= nil
end

---@param listers kiln.cxx.Lister[]
local function find_uses(listers)
  local has_any, has_destructor = false, false
  for _, lister in ipairs(listers) do
    for _, variable in pairs(lister.variables) do
      has_any, has_destructor = true, has_destructor or variable.has_destructor == true
    end
  end
  if not has_any then return end
  local set_up, needed = reach(listers, function(section) return section.name:find("^%.init_array") ~= nil end)
  local calls_out = has_foreign(listers, needed)
  local torn_down = has_destructor and reach(listers, function(section)
    return set_up[section] and is_destructor(section)
  end) or {}
  for _, lister in ipairs(listers) do
    for section, variable in pairs(lister.variables) do
      variable.is_set_up, variable.may_be_given = set_up[section], calls_out and set_up[section] or nil
      if torn_down[section] then variable.obstacle = variable.obstacle or DESTROYED end
    end
  end
end

---@param listers kiln.cxx.Lister[]
local function complete_classes(listers)
  local behind = {} -- what each class leads to, in the units that define it
  local function classes_behind(name)
    if behind[name] then return behind[name] end
    behind[name] = {}
    for _, lister in ipairs(listers) do
      if lister.records[name] then list.append(behind[name], (lister:classes_of(lister.records[name], false))) end
    end
    return behind[name]
  end
  local function complete(classes, lister)
    local is_listed, own_count = {}, #classes
    for _, name in ipairs(classes) do is_listed[name] = true end
    for index, name in ipairs(classes) do
      local is_followed = index <= own_count and lister.records[name]
      for _, other in ipairs(is_followed and {} or classes_behind(name)) do
        if not is_listed[other] then classes[#classes + 1], is_listed[other] = other, true end
      end
    end
  end
  for _, lister in ipairs(listers) do
    for _, variable in pairs(lister.variables) do complete(variable.classes or {}, lister) end
    local classes = list.copy(lister.inventory.classes or {}) -- completing one may list more
    for _, class in pairs(classes) do complete(class.classes or {}, lister) end
  end
end

---@param listers kiln.cxx.Lister[] one for each unit
function M.complete(listers)
  find_uses(listers)
  if listers[2] then complete_classes(listers) end
end

return M
