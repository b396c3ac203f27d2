-- Replaced code that may still be running, or that a C pointer may still reach. All other replaced code is left to
-- the collector.
local core = require "kiln.core.reload"
local linkages = require "kiln.c.linkage"
local types = require "kiln.ctypes"

local M = {}

---Set once the host has been given a function pointer.
M.host_has_pointers = false

---Kept until the C callers further up the stack have returned.
local running = {}
---Kept until the host calls kiln_collect.
local reachable = {}

---Whether a function could leave an address, such as a string's or a static function's, where this points.
---@param type kiln.Type a parameter's
---@return boolean
local function can_receive_address(type)
  type = type.same or type
  if type.kind ~= "pointer" or type.const then return false end
  local queue = { type.target }
  for _, inner in ipairs(queue) do
    inner = inner.same or inner
    if inner.kind == "pointer" then
      local target = types.resolve(assert(inner.target))
      if inner.const or target.role == "char" or target.kind == "function" or target.kind == "void" then return true end
    elseif inner.kind == "array" then
      queue[#queue + 1] = inner.target
    elseif inner.kind == "record" and inner.role ~= "tensor" then
      for _, member in ipairs(inner.members or {}) do queue[#queue + 1] = member.type end
    end
  end
  return false
end

---@param type kiln.Type
---@return boolean
local function is_function_pointer(type)
  return type.kind == "pointer" and (type.same or type).target.kind == "function"
end

---@param part kiln.CPart?
---@param test fun(type: kiln.Type): boolean
---@return boolean
local function has_parameter(part, test)
  for _, variant in ipairs(part and part:variants() or {}) do
    for _, item in pairs(variant.code.interface.items) do
      local type = item.is_function and item.type
      for _, parameter in ipairs(type and (type.same or type).members or {}) do
        if test(parameter.type) then return true end
      end
    end
  end
  return false
end

---@param old kiln.Record
---@return boolean
local function may_have_lent_addresses(old)
  if old.c and old.c.request.shared[1] then return true end -- it may have given that library a callback
  for _, import in ipairs(old.imports) do
    if has_parameter(import.c, is_function_pointer) then return true end
  end
  return has_parameter(old.c, can_receive_address)
end

---Only the machine code is kept, and not the texts and declarations around it.
---@param part kiln.CPart?
local function keep_code(part)
  for _, variant in ipairs(part and part:variants() or {}) do
    reachable[#reachable + 1] = variant.forwarders
    for _, code in ipairs({ variant.code, table.unpack(variant.retired) }) do
      reachable[#reachable + 1] = rawget(code, "holder") or code
    end
  end
end

---Takes what one reload has replaced. Old importers call old imports, so all are kept if any is.
---@param olds kiln.Record[] copies of the records as they were
function M.add(olds)
  if core.is_under_c() then running[#running + 1] = olds end
  local is_reachable = M.host_has_pointers or next(linkages.host_symbols) ~= nil
  for _, old in ipairs(olds) do is_reachable = is_reachable or may_have_lent_addresses(old) end
  for _, old in ipairs(is_reachable and olds or {}) do keep_code(old.c) end
end

---Lets go of code that has returned since it was replaced.
function M.sweep()
  if running[1] and not core.is_under_c() then running = {} end
end

---Lets go of the rest, unless loaded code is the caller.
---@return boolean found_any
function M.release()
  if core.is_under_c() or not (running[1] or reachable[1]) then return false end
  running, reachable = {}, {}
  return true
end

return M
