-- Stands in for the CUDA part of a prebuilt module until something is wanted of it. Making the real part starts the
-- driver, and after that a child of the process could not use CUDA; a program that stays on the CPU never needs it.
local M = {}

-- What kernels have no share in, or have nothing for before their first use. See kiln.Part.
local function nothing() end
local function never() return false end
local IDLE = {
  await_builds = nothing, cancel_builds = nothing, why_slow = nothing, address = nothing, pointer = nothing,
  add_code = nothing, keep_code = nothing, derive = nothing, takes_callbacks = never, may_have_lent_addresses = never,
  optimize = function() return true end,
}

-- The answers to the call that finds out that there is no device.
local ABSENT = {
  get = nothing, set = nothing, explain = nothing, type = nothing, describe = nothing, launch = never,
  names = function() return {} end, inputs = function() return {}, {}, {} end,
}

---Puts the real part in the stand-in's place, or notes why there is none.
---@param stand_in table
---@param open fun(): kiln.Part?, string?
---@return table
local function settle(stand_in, open)
  local record = stand_in.record
  local part, reason = open()
  for index, other in ipairs(record.parts) do
    if other == stand_in and part then record.parts[index] = part end
    if other == stand_in and not part then table.remove(record.parts, index) end
  end
  record.left_out.CUDA = reason
  return part or ABSENT
end

---@param record kiln.Record
---@param open fun(): kiln.Part?, string? makes the real part, or says why the module has no CUDA
---@return kiln.Part
function M.new(record, open)
  local real
  return setmetatable({ language = "CUDA", record = record }, {
    __index = function(stand_in, key)
      if not real and IDLE[key] then return IDLE[key] end
      real = real or settle(stand_in, open)
      local value = real[key]
      if type(value) ~= "function" then return value end
      return function(_, ...) return value(real, ...) end
    end,
  })
end

return M
