-- The methods by which a C part replaces an older one.
local list = require "kiln.util.list"
local variants = require "kiln.c.variant"

---@class kiln.CPart
local Part = {}

---Makes the functions and pointers that an older variant gave out run its heir's code.
---@param heir kiln.Variant
---@param older kiln.Variant
local function take_over_variant(heir, older)
  older:cancel_build()
  heir.functions, heir.pointers, heir.stale = older.functions, older.pointers, older.stale
  older.functions, older.pointers, older.stale = {}, {}, {}
  require("kiln.c.pointers").follow(heir)
  require("kiln.c.pointers").follow_variables(heir, older)
  for name in pairs(heir.functions) do heir:bind(name) end
end

---A variant with no code, to hold the functions of sources that a reload has dropped.
---@param part kiln.CPart
---@return kiln.Variant
local function empty_variant(part)
  local code = { tier = "cc", interface = { items = {} } } --[[@as any]]
  return variants.new({ request = { name = part.request.name }, log = part.record.plan.log }, code)
end

---The variants that hold functions or pointers, by dtype or "".
---@param part kiln.CPart
---@return table<string, kiln.Variant>
local function holders(part)
  local found = list.copy(part.dropped or {})
  for dtype, variant in pairs(part.by_dtype) do found[dtype] = variant end
  found[""] = part.plain or found[""]
  return found
end

---Compiles every dtype that an older part had, so that `take_over` cannot fail.
---@param older kiln.CPart
function Part:match(older)
  for _, dtype in ipairs(self.default_dtype and self.record.plan.dtypes or {}) do
    if holders(older)[dtype] then self:variant(dtype, self.request.name) end
  end
end

---Makes the functions that an older part gave out run this part's code.
---@param older kiln.CPart
function Part:take_over(older)
  local heirs = holders(self)
  self.dropped = {}
  for key, variant in pairs(holders(older)) do
    if not heirs[key] then self.dropped[key] = empty_variant(self) end
    local heir = heirs[key] or self.dropped[key]
    take_over_variant(heir, variant)
  end
  self.dispatchers, older.dispatchers = older.dispatchers, {}
  for name in pairs(self.dispatchers) do self:dispatcher(name) end
end

return Part
