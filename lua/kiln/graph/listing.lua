-- Words for a graph's steps and tensors, for printing it and for its errors.
local modules = require "kiln.load.module"

local M = {}

---All that a replay asks of a tensor.
---@class kiln.Description
---@field text string such as "float32 [2, 3] on cpu"
---@field strides string
---@field key string equal for tensors that a step treats alike
---@field is_contiguous boolean

---@param tensor kiln.Tensor
---@return kiln.Description
function M.describe(tensor)
  local text = ("%s [%s] on %s"):format(tensor.dtype, table.concat(tensor.shape, ", "), tensor.device)
  local strides, is_contiguous = "[" .. table.concat(tensor.strides, ", ") .. "]", tensor:is_contiguous()
  return { text = text, strides = strides, key = is_contiguous and text or text .. strides,
    is_contiguous = is_contiguous }
end

---Whether a Lua function is part of Kiln.
---@param info debuginfo with its source
---@return boolean
function M.is_kilns(info)
  return info.source:find("^=%[kiln%] ") ~= nil
end

---The name of a function that chooses another by its arguments, as its module has it.
---@param callable any
---@return string
function M.name_of(callable)
  for record in pairs(modules.order) do
    for name, value in next, record.namespace or {} do
      if rawequal(value, callable) then return name end
    end
  end
  return "a C function"
end

---@param plan table
---@param value any an operand, or a template of one
---@return string
local function show(plan, value)
  local place = plan.places[value]
  if place then return place.buffer.name end
  if type(value) == "table" then return "{...}" end
  if type(value) == "string" then return ("%q"):format(value:sub(1, 24)):gsub("\n", "n") .. "" end
  return type(value) == "userdata" and "a C value" or tostring(value)
end

---@param plan table
---@param step kiln.GraphStep
---@return string
local function show_step(plan, step)
  local operands, outputs = {}, {}
  for position = 2, step.call and step.operation + 1 or #step.tensors do
    local shown = step.shown and step.shown[position]
    if shown == nil then shown = show(plan, (step.call or step.tensors)[position]) end
    operands[position - 1] = type(shown) == "table" and "{...}" or tostring(shown)
  end
  for position, value in ipairs(step.call and step.call[0] or { step.tensors[1] }) do
    local place = plan.places[value]
    outputs[position] = show(plan, value) .. (place and ": " .. place.description.text or "")
  end
  local text = ("%s(%s)"):format(step.name, table.concat(operands, ", "))
  return #outputs > 0 and text .. " -> " .. table.concat(outputs, ", ") or text
end

---@param plan table
---@return string
function M.text(plan)
  local lines, batch_end = { ("graph of %d step%s"):format(#plan.steps, #plan.steps == 1 and "" or "s") }, 0
  for position, step in ipairs(plan.steps) do
    if step.batch_length then
      batch_end = position + step.batch_length - 1
      lines[#lines + 1] = ("      in one launch on %s:"):format(step.device)
    end
    lines[#lines + 1] = ("%4d  %s%s"):format(position, position <= batch_end and "  " or "", show_step(plan, step))
  end
  return table.concat(lines, "\n")
end

return M
