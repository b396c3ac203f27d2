-- Specs whose kernels NVRTC compiles and the simulator runs. Elsewhere they are pending, with the reason.
local busted = require "busted"
local kiln = require "kiln"

local M = {}

M.it = require("cuda.helpers").with_simulator(busted.it, busted.pending)

-- A function that loads a file beside the specs on first use.
function M.module(name)
  local module
  return function()
    module = module or kiln.load { name = name, sources = { name .. ".cu" } }
    return module
  end
end

-- Launches a kernel whose one argument is `count` zeroed ints, and returns them.
function M.run(kernel, launch, count)
  local data = kiln.zeros({ count }, "int32", "cuda")
  kernel(launch)(data)
  return data:to("cpu"):totable()
end

-- The list of value(0) to value(count - 1).
function M.list(count, value)
  local list = {}
  for index = 0, count - 1 do list[index + 1] = value(index) end
  return list
end

return M
