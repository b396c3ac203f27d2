-- How a module's new C takes the place of the old in a reload, and what of the old must stay.
local linkages = require "kiln.c.linkage"
local list = require "kiln.util.list"
local pointers = require "kiln.c.pointers"
local variants = require "kiln.c.variant"

local M = {}

---Makes the functions and pointers that an older variant gave out run its heir's code.
---@param heir kiln.Variant
---@param older kiln.Variant
local function take_over_variant(heir, older)
  older:cancel_build()
  if older.code.cxx then older.code.cxx.successor = heir.code.cxx end
  heir.functions, heir.pointers, heir.stale = older.functions, older.pointers, older.stale
  older.functions, older.pointers, older.stale = {}, {}, {}
  pointers.follow(heir)
  pointers.follow_variables(heir, older)
  for name in pairs(heir.functions) do heir:bind(name) end
end

---A variant with no code, to hold the functions of sources that a reload has dropped.
---@param part kiln.CPart
---@return kiln.Variant
local function empty_variant(part)
  local code = { tier = "cc", interface = { items = {} } } --[[@as any]]
  return variants.new({ request = { name = part.request.name }, log = part.record.plan.log }):start(code)
end

---The variants that hold functions or pointers, by dtype or "".
---@param part kiln.CPart
---@return table<string, kiln.Variant>
local function variants_in_use(part)
  local found = list.copy(part.dropped or {})
  for dtype, variant in pairs(part.by_dtype) do found[dtype] = variant end
  found[""] = part.plain or found[""]
  return found
end

---What cannot be kept at any reload is told of at the first.
---@param part kiln.CPart
---@param heir kiln.Variant
---@param older kiln.Variant
local function tell_of_losses(part, heir, older)
  local unlisted = older.code.unlisted or heir.handover and heir.code.unlisted
  local notice = heir.handover and heir.handover.notice
  heir.has_told = unlisted ~= nil
  if unlisted and not older.has_told and part.record.plan.keep_state ~= false then
    notice = "its variables start afresh at each reload, since " .. unlisted
  end
  if notice then part.record.notice = ("%s was reloaded, but %s"):format(heir.request.name, notice) end
end

---Makes the functions that an older part gave out run this part's code.
---@param part kiln.CPart
---@param older kiln.CPart
---@param moves kiln.Move[]
function M.take_over(part, older, moves)
  local heirs, replaced = variants_in_use(part), variants_in_use(older)
  part.dropped = {}
  for _, key in ipairs(list.keys(replaced)) do -- the plain one first, since the others may point into it
    local variant = replaced[key]
    if not heirs[key] then part.dropped[key] = empty_variant(part) end
    local heir = heirs[key] or part.dropped[key]
    if next(variant.forwarders) then
      table.insert(moves, pointers.move_for_importers(heir, variant))
    end
    if heir.handover and heir.handover:commit(heir, variant, moves) then part.heirlooms = older.heirlooms or {} end
    tell_of_losses(part, heir, variant)
    heir.handover = nil
    take_over_variant(heir, variant)
  end
  part.dispatchers, older.dispatchers = older.dispatchers, {}
  for name in pairs(part.dispatchers) do require("kiln.c.dtypes").dispatcher(part, name) end
  if older.macros then require("kiln.c.macros").renew(part, older.macros) end
end

---@param part kiln.CPart
function M.may_have_lent_addresses(part)
  for _, variant in ipairs(part:variants()) do -- an object may hold a table of virtual functions, or a std::function
    if variant.code.cxx and variant.code.cxx.has_definitions then return true end
  end
  if next(linkages.host_symbols) or part.request.shared[1] then return true end -- either may hold a callback
  return pointers.can_give_addresses(part:variants())
end

---The texts and declarations around the code are not kept.
---@param part kiln.CPart
function M.keep_code(part, kept)
  for _, variant in ipairs(part:variants()) do
    kept[#kept + 1] = variant.forwarders
    for _, code in ipairs({ variant.code, table.unpack(variant.retired) }) do
      kept[#kept + 1] = rawget(code, "handle") or code
      list.append(kept, rawget(code, "owners") or {})
    end
  end
end

return M
