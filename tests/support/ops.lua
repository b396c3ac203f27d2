-- Runs an op's specs on every backend: libtcc, the optimised tier, and CUDA.
--
--   ops.each_backend("nms", function(backend)
--     backend.it("keeps the best box", function(m)
--       local keep = m.nms(backend.put(boxes), backend.put(scores), 0.5)
--     end)
--   end)
local busted = require "busted"
local kiln = require "kiln"

local M = {}

local BACKENDS = {
  { name = "libtcc", device = "cpu", needs = "cpu", spec = { compiler = "tcc", with_cuda = false } },
  { name = "the optimised tier", device = "cpu", needs = "cc", spec = { compiler = "cc", with_cuda = false } },
  { name = "CUDA", device = "cuda", needs = "cuda", spec = { compiler = "tcc", with_cuda = true } },
}

-- Why a target of kiln.enabled cannot be used here, or false if it can. Here "cuda" needs NVRTC too.
function M.lacks(need)
  local enabled, reason = kiln.enabled(need)
  if enabled and need == "cuda" then enabled, reason = kiln.enabled("nvrtc") end
  return not enabled and reason
end

-- Calls `block(backend)` inside one `describe` per backend. `backend` has `name`, `device`, `simulated`, which
-- calls for small sizes, `put(tensor)`, which moves a tensor to the device, and `it(title, function(module))`, which
-- is pending where it cannot run.
function M.each_backend(op_name, block)
  for _, choice in ipairs(BACKENDS) do
    local backend, module = { name = choice.name, device = choice.device }, nil

    backend.simulated = choice.device == "cuda" and not M.lacks("cuda") and kiln.cuda.devices()[1].simulated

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
