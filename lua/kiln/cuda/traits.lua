-- NVRTC's DWARF gives neither an enum's underlying type nor a struct's declared alignment, so the compiler is asked
-- for them with probes. DWARF does not say how to spell a type either. A probe therefore reaches it from the kernel or
-- variable that uses it, as in "the target of the member `next` of parameter 2".
--
-- Asking takes one more compile, so only what the source leaves in doubt is asked.
local dwarf = require "kiln.cuda.dwarf"
local symbols = require "kiln.cuda.symbols"
local type_readers = require "kiln.cuda.types"

local M = {}

local TAG = dwarf.TAG
local RECORDS = { [TAG.CLASS] = true, [TAG.STRUCT] = true, [TAG.UNION] = true }
local MAX_DEPTH = 64

---The templates that the probes use.
M.TEMPLATES = [[
template <class T> T &kiln_value_of();
template <class T> struct kiln_plain { typedef T type; };
template <class T> struct kiln_plain<T &> { typedef T type; };
template <int I, class F> struct kiln_parameter;
template <int I, class F> struct kiln_parameter<I, F *> : kiln_parameter<I, F> {};
template <class P, class... R> struct kiln_parameter<0, void(P, R...)> { typedef P type; };
template <int I, class P, class... R> struct kiln_parameter<I, void(P, R...)> : kiln_parameter<I - 1, void(R...)> {};
]]
local PARAMETER_OF = "kiln_parameter<%d, decltype(%s)>::type"
local TARGET_OF = "kiln_plain<decltype(*kiln_value_of<%s>())>::type"
local MEMBER_OF = "decltype(kiln_value_of<%s>().%s)"
local QUESTIONS = { is_signed = "(int)((__underlying_type(%s))-1 < 0)", align = "(int)alignof(%s)" }

---@class kiln.cuda.Inquiry
---@field dies table<integer, kiln.cuda.Die>
---@field outline kiln.cuda.Outline
---@field answers table<string, number> by the probe's key
---@field wanted kiln.cuda.Probe[]
---@field entered table<kiln.cuda.Die, true> records whose members have been followed
---@field asked table<kiln.cuda.Die, true>
---@field scope string of the kernel or variable that is being followed
local Inquiry = {}
Inquiry.__index = Inquiry

---Sets a trait of the DIE if a probe has given it, and wants that probe otherwise. A path fails at a private member or
---an overloaded kernel, and then the type's own name is tried.
---@param die kiln.cuda.Die
---@param trait "is_signed"|"align"
---@param path string
function Inquiry:ask(die, trait, path)
  if self.asked[die] then return end
  self.asked[die] = true
  local probe
  for _, spelling in ipairs({ symbols.name(die.name or "") or "", path }) do
    local expression = QUESTIONS[trait]:format(spelling)
    local key = self.scope .. " " .. expression
    die[trait] = self.answers[key] or die[trait]
    probe = { key = key, expression = expression, scope = self.scope, uses_templates = true, fallback = probe }
  end
  if not die[trait] then table.insert(self.wanted, probe) end
end

---Asks about the type at an offset, and about all that can be reached from it.
---@param offset integer?
---@param path string C++ for that type
---@param depth integer
---@param is_target boolean? a pointer leads to it, so its alignment limits what that may point to
function Inquiry:follow(offset, path, depth, is_target)
  local die = self.dies[offset]
  while die and (die.tag == TAG.TYPEDEF or dwarf.QUALIFIERS[die.tag]) do die = self.dies[die.type] end
  if not die or depth > MAX_DEPTH then return end
  if die.tag == TAG.ENUM then
    if die.size ~= 4 or self.outline.has_enum_base then self:ask(die, "is_signed", path) end
  elseif dwarf.POINTERS[die.tag] then
    self:follow(die.type, TARGET_OF:format(path), depth + 1, true)
  elseif die.tag == TAG.ARRAY then
    for _ = 1, #die do path = TARGET_OF:format(path) end -- it has a child for each dimension
    self:follow(die.type, path, depth + 1, is_target)
  elseif RECORDS[die.tag] and not type_readers.is_toolkit_value(die) then
    if is_target and self.outline.has_alignment then self:ask(die, "align", path) end
    self:follow_members(die, path, depth)
  end
end

---@param record kiln.cuda.Die
---@param path string
---@param depth integer
function Inquiry:follow_members(record, path, depth)
  if self.entered[record] then return end
  self.entered[record] = true
  for _, child in ipairs(record) do
    if dwarf.is_data(child) then
      -- The members of a base class or of an anonymous member are reached as the record's own.
      local has_name = child.name and not child.name:find("^__b_")
      self:follow(child.type, has_name and MEMBER_OF:format(path, child.name) or path, depth + 1)
    end
  end
end

---Follows a kernel's parameters, or a variable. This must come before their types are read.
---@param die kiln.cuda.Die
---@param name string with its namespaces and template arguments
---@param expression string? C++ for it, if the name is not
function Inquiry:start_at(die, name, expression)
  self.scope, expression = name:match("^[^<]*"):match("^.*::") or "", expression or name
  self:follow(die.type, ("decltype(%s)"):format(expression), 0)
  local position = 0
  for _, child in ipairs(die) do
    if child.tag == TAG.PARAMETER then
      self:follow(child.type, PARAMETER_OF:format(position, expression), 0)
      position = position + 1
    end
  end
end

---@param dies table<integer, kiln.cuda.Die>
---@param outline kiln.cuda.Outline
---@param answers table<string, number>
---@param wanted kiln.cuda.Probe[] gains the probes that are still needed
---@return kiln.cuda.Inquiry
function M.inquiry(dies, outline, answers, wanted)
  local inquiry = { dies = dies, outline = outline, answers = answers, wanted = wanted, entered = {}, asked = {} }
  return setmetatable(inquiry, Inquiry)
end

return M
