-- Runs the same kernels on this process's device and, in a child, on the simulator, and compares the results.
--
--   kiln tests/gpu/compare.lua [TEXT]     only the cases whose name holds TEXT
local tests = arg[0]:gsub("gpu/compare%.lua$", "")
package.path = tests .. "?.lua;" .. tests .. "?/init.lua;" .. package.path
local kiln = require "kiln"
local support = require "support"
local workloads = require "support.workloads"

local COUNT, BLOCK = 512, 128 -- as in kernels.cu

-- Results must have the same bits, unless a tolerance says by how much a GPU may round differently.
local KERNELS = {
  { "rounding" }, { "integers" }, { "halves" }, { "warps" }, { "atomics" }, { "asynchronous_copies" },
  { "approximations", tolerance = 1e-5 },
  { "cooperative", cooperative = true },
  { "wmma_fragments", arch = 75 },
  { "mma_and_ldmatrix", arch = 80 },
  { "textures", is_launcher = true, tolerance = 1e-2 }, -- a blend's weights have 8 bits
  { "streams", is_launcher = true },
}

local device, text = kiln.cuda.devices()[1], arg[1] or ""

local function run_kernel(kernel)
  local m = kiln.load { name = "compared", sources = { "kernels.cu" }, with_cuda = true }
  kiln.seed(1)
  local input, out = kiln.rand({ 8 * COUNT }):to("cuda"), kiln.zeros({ 8 * COUNT }, "float64", "cuda")
  if kernel.is_launcher then
    local status = m[kernel[1]](input, out)
    assert(status == 0, "the runtime's last error is " .. status)
  else
    m[kernel[1]] { grid = COUNT // BLOCK, block = BLOCK, cooperative = kernel.cooperative }(input, out)
  end
  return { out }
end

local function run_workload(workload)
  local m = require("kiln.ops." .. workload.op):extend { with_cuda = true }:load()
  return workloads.run(workload, m, workloads.inputs(workload, false, "cuda"))
end

-- Why this machine cannot run a kernel, or nothing.
local function obstacle(kernel)
  if (kernel.arch or 0) > tonumber(device.arch:match("%d+")) then return "it needs sm_" .. kernel.arch end
  if kernel.is_launcher and not kiln.enabled("cc") then return "it needs a C++ compiler" end
end

local cases = {}
local function add(name, case)
  case.name = name
  if name:find(text, 1, true) then table.insert(cases, case) end
end
for _, kernel in ipairs(KERNELS) do
  add(kernel[1], { run = run_kernel, subject = kernel, tolerance = kernel.tolerance, obstacle = obstacle(kernel) })
end
for _, workload in ipairs(workloads.ALL) do -- atomics sum a gradient in any order
  add(workload.name, { run = run_workload, subject = workload, tolerance = workload.gradients and 1e-4 })
end

local function results_of(case)
  local results = {}
  for index, tensor in ipairs(case.run(case.subject)) do results[case.name .. index] = tensor:detach():to("cpu") end
  return results
end

-- The child writes its results to the file that it is given.
if arg[2] then
  local all = {}
  for _, case in ipairs(cases) do
    for name, tensor in pairs(case.obstacle and {} or results_of(case)) do all[name] = tensor end
  end
  return kiln.write(arg[2], all)
end

local function simulate()
  local stem = os.tmpname()
  local child = support.run({ arg[-1], "--sim", arg[0], text, stem .. ".npz" })
  local results = child.status == 0 and kiln.read(stem .. ".npz")
  os.remove(stem)
  os.remove(stem .. ".npz")
  return results or error("the simulator failed:\n" .. child.output, 0)
end

local function check(case, simulated)
  local tolerance = case.tolerance or 0
  for name, tensor in pairs(results_of(case)) do
    kiln.assert_close(tensor, simulated[name], { rtol = tolerance, atol = tolerance })
  end
end

if #cases == 0 then return end
local simulated, failures = simulate(), 0
print(device.simulated and "SIMULATED: the simulator against itself" or device.name .. " against the simulator")
for _, case in ipairs(cases) do
  local verdict = case.obstacle and "skipped: " .. case.obstacle
  if not verdict then
    local agrees, problem = pcall(check, case, simulated)
    verdict = agrees and "agrees" or "DIFFERS: " .. tostring(problem)
    if not agrees then failures = failures + 1 end
  end
  print(("%-34s %s"):format(case.name, verdict))
end
if failures > 0 then error(failures .. " cases differ", 0) end
