-- Code that TinyCC would accept and then get wrong. Anything not known to be safe goes to the system compiler.
local list = require "kiln.util.list"
local types = require "kiln.binding.types"

local M = {}

-- Attributes that TinyCC honours, or that change only warnings and speed.
local SAFE_ATTRIBUTES = list.set [[aligned packed unused used noreturn visibility nonnull returns_nonnull
  warn_unused_result format format_arg const pure nothrow leaf malloc alloc_size alloc_align deprecated
  always_inline noinline flatten artificial hot cold fallthrough may_alias access sentinel nonstring
  assume_aligned no_sanitize no_sanitize_address noclone warning cdecl weak returns_twice]]
-- The same for pragmas. `omp` means nothing to any compiler without -fopenmp, which TinyCC never takes.
local SAFE_PRAGMAS = list.set [[pack omp once message warning region endregion unroll nounroll ivdep mark
  GCC.diagnostic GCC.system_header GCC.ivdep GCC.unroll GCC.visibility GCC.poison GCC.warning clang.diagnostic
  clang.loop STDC.FP_CONTRACT]]

local MISALIGNS = "TinyCC does not align local variables"
local FEATURES = {
  { "aligns_a_local", MISALIGNS },
  { "packs_an_enum", "TinyCC does not pack enums" },
  { "points_to_variable_array", "TinyCC indexes pointers to variable-length arrays wrongly" },
  { "has_odd_literal", "TinyCC misreads \\u in strings, and very long hexadecimal floats" },
}

local REGISTER_PAIR = 16

---Which register classes a type's scalars belong to, and a size that it has at least.
---@param type kiln.Type
---@param parser kiln.Parser
---@param classes table<string, true>
---@param depth integer
---@return integer
local function classify(type, parser, classes, depth)
  type = types.resolve(type)
  local note = parser:complete(type)
  if type.kind == "array" then return (type.count or 1) * classify(assert(type.target), parser, classes, depth) end
  if type.kind ~= "record" or not (note and note.fields) or depth > 32 then
    local size = note and 1 or type.size
    classes[(not size or size > 8) and "other" or type.kind == "float" and "float" or "integer"] = true
    return size or 1
  end
  local least, end_of_run = 0, 0
  for _, field in ipairs(note.fields) do
    local size = classify(field.type, parser, classes, depth + 1)
    if note.is_union or field.in_anonymous then
      least = math.max(least, field.bit_size or size)
    else
      end_of_run = end_of_run + (field.bit_size or size)
    end
    if least + end_of_run > REGISTER_PAIR then break end
  end
  return least + end_of_run
end

---TinyCC puts all of a small struct in one kind of register, where the ABI decides for each half. It also passes
---packed ones in registers.
---@param type kiln.Type
---@param parser kiln.Parser
---@param has_packing boolean
---@return boolean
local function is_passed_differently(type, parser, has_packing)
  if type.kind ~= "record" then return false end
  local classes = {}
  if classify(type, parser, classes, 0) > REGISTER_PAIR then return false end
  return classes.other or classes.float and classes.integer or has_packing and not types.resolve(type).dtype or false
end

---The first struct that a function type passes or returns in TinyCC's own way.
---@param type kiln.Type
---@param parser kiln.Parser
---@param has_packing boolean
---@return kiln.Type?
function M.private_abi(type, parser, has_packing)
  type = types.resolve(type)
  if is_passed_differently(assert(type.target), parser, has_packing) then return type.target end
  for _, parameter in ipairs(type.members) do
    if is_passed_differently(parameter.type, parser, has_packing) then return parameter.type end
  end
  return nil
end

---Looks through the function types within a type, which code from either compiler may implement.
---@param root kiln.Type
---@param skips_root boolean the root is a function of this module, which only its own code calls
---@param context { parser: kiln.Parser, seen: table, has_packing: boolean }
---@return kiln.Type?
local function find_crossing(root, skips_root, context)
  local queue = { types.resolve(root) }
  for index, type in ipairs(queue) do
    local found = type.kind == "function" and not (skips_root and index == 1)
      and M.private_abi(type, context.parser, context.has_packing)
    if found then return found end
    local function visit(inner)
      inner = types.resolve(inner)
      if not context.seen[inner] then context.seen[inner], queue[#queue + 1] = true, inner end
    end
    if type.target then visit(type.target) end
    for _, member in ipairs(type.members or (context.parser:complete(type) or {}).fields or {}) do
      visit(member.type)
    end
  end
  return nil
end

---@param unit kiln.Unit
---@return string? reason
---@return boolean has_packing
local function check_features(unit)
  local flags, attributes, pragmas = unit:features()
  local has_packing = attributes.packed or attributes.__packed__ or false
  for _, attribute in ipairs(list.keys(attributes)) do
    if not SAFE_ATTRIBUTES[attribute:match("^__(.*)__$") or attribute] then
      return ("TinyCC does not honour the attribute %s"):format(attribute), has_packing
    end
  end
  for _, pragma in ipairs(pragmas) do
    local first, second = pragma:match("([%w_]*)%s*([%w_]*)", pragma:find("%S") or 1)
    has_packing = has_packing or first == "pack"
    if not (SAFE_PRAGMAS[first] or SAFE_PRAGMAS[first .. "." .. second]) then
      return ("TinyCC does not honour #pragma%s"):format(pragma), has_packing
    end
  end
  for _, feature in ipairs(FEATURES) do
    if flags[feature[1]] then return feature[2], has_packing end
  end
  return nil, has_packing
end

---@param type kiln.Type
---@param parser kiln.Parser
---@param seen table<kiln.Type, true>
---@return boolean
local function may_be_aligned(type, parser, seen)
  if seen[type] or type.kind == "pointer" then return false end
  seen[type] = true
  local source = type.same and parser.typedefs[type.name] or parser:complete(type) or {}
  if source.declaration and source.declaration.is_aligned then return true end
  local inner = type.same or type.target
  if inner then return may_be_aligned(inner, parser, seen) end
  for _, field in ipairs(source.fields or {}) do
    if may_be_aligned(field.type, parser, seen) then return true end
  end
  return false
end

---TinyCC computes #if in 32 bits. Without the macros' values, this looks for arithmetic near a large number.
---@param text string a source or a header of the module's own
---@return string? reason
function M.check_conditions(text)
  for condition in text:gmatch("#[ \t]*[el]*if[ \t(]([^\n]*)") do
    local plain = condition:gsub("/[*/].*", "")
    local is_large = plain:find("%d%d%d%d%d%d%d") or plain:find("0[xX]%x%x%x%x%x%x%x") or plain:find("_M[AI][XN]%f[%W]")
    if plain:find("<<%s*%(?[%a_2-9][%w_]") or plain:find("~") or is_large and plain:find("[-+*]") then
      return ("TinyCC computes #if in 32 bits, which may not hold '%s'"):format(plain)
    end
  end
  return nil
end

---A library was built with the layouts that its header gives gcc, and TinyCC does not claim to be gcc.
---@param name string
---@param text string
---@return string? reason
function M.check_library_header(name, text)
  local is_conditional = text:find("__GNUC__", 1, true) or text:find("__has_attribute", 1, true)
  if not is_conditional or name:find("^/usr/include/.*bits/") or name:find("^/usr/include/.*sys/") then return nil end
  local changes_layout = text:find("__attribute__%s*%(%(%s*_*packed") or text:find("__attribute__%s*%(%(%s*_*aligned")
  return changes_layout and name ~= "/usr/include/pthread.h"
    and ("%s may lay its structs out differently for TinyCC"):format(name) or nil
end

---Also marks each offer whose own calling convention would be TinyCC's.
---@param unit kiln.Unit
---@param survey kiln.Survey
---@param defined table<string, true> the functions that any of the module's units define
---@return string? reason why TinyCC must not compile this unit
function M.check(unit, survey, defined)
  local reason, has_packing = check_features(unit)
  if reason then return reason end
  local parser = survey.parser
  local context, items = { parser = parser, seen = {}, has_packing = has_packing }, list.append({}, survey.own_items)
  local prototypes, type_names, local_types = unit:called()
  for _, name in ipairs(local_types[1] and unit:features().aligns_a_type and local_types or {}) do
    local named = parser:typedef(name) or parser:tag(name)
    if named and may_be_aligned(named.type, parser, {}) then return MISALIGNS end
  end
  for _, index in ipairs(prototypes) do list.append(items, parser:declaration(index).items) end
  for _, name in ipairs(type_names) do
    local named = parser:typedef(name) or parser:tag(name)
    if named then
      items[#items + 1] = { name = "a function pointer", type = types.func(named.type, {}), storage = {} }
    end
  end
  if not next(parser.notes) then return nil end -- there is no struct at all
  for _, item in ipairs(items) do
    local is_ours = not item.storage.typedef and (item.storage.static or defined[item.name]) or false
    local found = find_crossing(item.type, is_ours, context)
    if found then
      return ("TinyCC passes %s by value differently from other compilers (in '%s')"):format(found.name, item.name)
    end
  end
  for _, offer in ipairs(survey.offers) do
    if offer.type and offer.type.kind == "function" and M.private_abi(offer.type, parser, has_packing) then
      offer.has_private_abi = true
    end
  end
  return nil
end

return M
