-- Loads cases.cpp with the kernels of kernels.cu. Child processes of the specs run this file too.
local kiln = require "kiln"

local M = {}

-- The least that a fat binary can be: one entry of PTX, not compressed.
function M.fat_binary(ptx)
  local entry = string.pack("<I2I2I4I8I4I8I4", 1, 0x101, 64, #ptx + 1, 0, 0, 75) .. ("\0"):rep(32) .. ptx .. "\0"
  return string.pack("<I4I2I2I8", 0xba55ed50, 1, 16, #entry) .. entry
end

function M.load(spec)
  spec = spec or {}
  spec.sources, spec.cxxflags = "cases.cpp", "-O0 -w"
  local m, ptx = kiln.load(spec), kiln.cuda.compile { sources = "kernels.cu" }
  local image = kiln.cuda.devices()[1].simulated and M.fat_binary(ptx) or ptx -- a real driver takes either
  m.register_kernels(image, #image)
  return m
end

return M
