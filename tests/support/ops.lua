-- Runs an op's specs on every backend: libtcc, the optimised tier, and CUDA.
--
--   ops.each_backend("nms", function(backend)
--     backend.it("keeps the best box", function(m)
--       local keep = m.nms(backend.put(boxes), backend.put(scores), 0.5)
--     end)
--   end)
local busted = require "busted"
local kiln = require "kiln"
local support = require "support"

local M = {}

local BACKENDS = {
  { name = "libtcc", device = "cpu", needs = "cpu", spec = { compiler = "tcc", with_cuda = false } },
  { name = "the optimised tier", device = "cpu", needs = "cc", spec = { compiler = "cc", with_cuda = false } },
  { name = "CUDA", device = "cuda", needs = "cuda", spec = { compiler = "tcc", with_cuda = true } },
}

local PROBES = {
  cpu = function() return false end,
  cc = function()
    local found = support.run({ "sh", "-c", "command -v ${KILN_CC:-${CC:-cc}}" }).status == 0
    return not found and "no C compiler is installed"
  end,
  cuda = function()
    if not kiln.cuda.available() then return "there is no CUDA device" end
    local compiled, problem = pcall(kiln.cuda.compile, { cuda = "__global__ void probe() {}" })
    if not compiled and not problem:find("NVRTC") then error(problem, 0) end
    return not compiled and "NVRTC is not installed"
  end,
}

local reasons = {}

-- Why "cc" or "cuda" cannot be used here, or false if it can.
function M.lacks(need)
  if reasons[need] == nil then reasons[need] = PROBES[need]() end
  return reasons[need]
end

-- Calls `block(backend)` inside one `describe` per backend. `backend` has `name`, `device`, `put(tensor)`,
-- which moves a tensor to the device, and `it(title, function(module))`, which is pending where it cannot run.
function M.each_backend(op_name, block)
  for _, choice in ipairs(BACKENDS) do
    local backend, module = { name = choice.name, device = choice.device }, nil

    function backend.put(tensor)
      return tensor:to(choice.device)
    end

    function backend.it(title, body)
      local reason = M.lacks(choice.needs)
      if reason then return busted.pending(("%s (%s)"):format(title, reason)) end
      busted.it(title, function()
        module = module or require("kiln.ops." .. op_name):extend(choice.spec):load()
        body(module)
      end)
    end

    busted.describe(("%s on %s"):format(op_name, choice.name), function() block(backend) end)
  end
end

return M
