-- Whether a module's C or C++ needs its host halves, which are then linked with it from the start.
local M = {}

-- The macros by which a source gives out names that it does not declare.
local REGISTERING = { "PYBIND11_MODULE", "TORCH_LIBRARY", "RegisterOperators", "PD_BUILD_" }

---@param units kiln.cuda.Unit[]
---@return boolean
function M.registers_names(units)
  for _, unit in ipairs(units) do
    for _, macro in ipairs(REGISTERING) do
      local text = unit.snapshot.files[unit.path]
      if text:find(macro, 1, true) and text:find("%f[%w_]" .. macro .. "[%u_]*%s*%(") then return true end
    end
  end
  return false
end

---Whether a source seems to register this very name.
---@param units kiln.cuda.Unit[]
---@param name string
---@return boolean
function M.may_register(units, name)
  for _, unit in ipairs(name:find("^[%w_]+$") and units or {}) do
    local text = unit.snapshot.files[unit.path]
    local is_named = text:find('%.%l+%s*%(%s*"[%w_:]-%f[%w_]' .. name .. '["(]')
      or text:find("PD_BUILD_OP%(" .. name .. "%)")
    if is_named and M.registers_names { unit } then return true end
  end
  return false
end

---What the sources declare, for those who cannot wait for NVRTC's artifacts.
---@param units kiln.cuda.Unit[]
---@return kiln.cuda.Outline[]
function M.outlines(units)
  local outlines = {}
  for index, unit in ipairs(units) do
    outlines[index] = require("kiln.cuda.source").prepare(unit, "", function() end).outline
  end
  return outlines
end

---@class kiln.launchers.Mentions
---@field declared table<string, true>
---@field defined table<string, true>
---@field used table<string, true>

---@param text string
---@param mentions kiln.launchers.Mentions
local function read_mentions(text, mentions)
  local source, directives = require("kiln.source.tokens").read(text)
  for _, directive in ipairs(directives) do
    for _, word in ipairs(directive[1] == "define" and directive or {}) do mentions.used[word] = true end
  end
  for _, declaration in ipairs(require("kiln.source.declarations").read(source, {}, {})) do
    local kind, first = declaration.kind, declaration.first
    local is_promise = kind == "function" and not declaration.body or kind == "variable" and declaration.words.extern
    for _, name in ipairs(declaration.names) do (is_promise and mentions.declared or mentions.defined)[name] = true end
    for at = first, is_promise and first or declaration.last do mentions.used[source[at]] = true end
  end
end

local function has_any(text, names)
  for name in pairs(names) do
    if text:find(name, 1, true) then return true end
  end
  return false
end

---It does if it declares and uses something that a CUDA source defines, and does not define that itself. C++ may also
---reach what a CUDA source registers.
---@param plan kiln.Plan
---@param snapshot kiln.Snapshot of the C and C++
---@param units kiln.cuda.Unit[]
---@param outlines kiln.cuda.Outline[]
---@return boolean
function M.is_needed(plan, snapshot, units, outlines)
  -- In a module, nvcc has built the launchers. A program is one link of all that it is given.
  if plan.objects[1] then return plan.is_program == true end
  for _, source in ipairs(plan.c_sources) do
    if source.language == "c++" and M.registers_names(units) then return true end
  end
  local offered, mentions = {}, { declared = {}, defined = {}, used = {} }
  for _, outline in ipairs(outlines) do
    for name in pairs(outline.linkable) do offered[name] = true end
  end
  for _, name in ipairs(snapshot.order) do
    local text = snapshot.files[name]
    if not name:find("^/<kiln>") and has_any(text, offered) then pcall(read_mentions, text, mentions) end
  end
  for name in pairs(offered) do
    if mentions.declared[name] and mentions.used[name] and not mentions.defined[name] then return true end
  end
  return false
end

return M
