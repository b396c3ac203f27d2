-- Every shipped op on a GPU, beside torchvision or PyTorch on the same bytes. scripts/test-gpu runs it.
--
--   kiln bench/ops_gpu.lua [TEXT]     only the rows whose name holds TEXT
--
-- Times are of whole calls, results allocated and freed. Each result is checked against the CPU's and the peer's.
package.path = arg[0]:gsub("[^/]*$", "?.lua;") .. arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local gpu = require "support.gpu"
local kiln = require "kiln"
local workloads = dofile(bench.source_dir .. "/tests/support/workloads.lua")

if not gpu.device then return bench.row("ops on a GPU", "skipped: there is no GPU") end

local CALLS, SHARE_OF_COPY = gpu.is_real and 10 or 1, 0.85

local function signal(size) return kiln.randn { size(4096, 1 << 26) } end
local ARITHMETIC = {
  { name = "tensor_scale", elementwise = true, inputs = signal, call = function(_, x) return x * 2 end },
  { name = "tensor_add", elementwise = true, call = function(_, x, y) return x + y end,
    inputs = function(size) return signal(size), signal(size) end },
}

local function bytes_of(tensor)
  return tensor:numel() * tonumber(tensor.dtype:match("%d+")) // 8
end

local function free_all(tensors)
  for _, tensor in ipairs(tensors) do tensor:free() end
end

local function check_against_cpu(workload, module)
  local expected = workloads.run(workload, module, workloads.inputs(workload, gpu.is_real, "cpu"))
  for index, result in ipairs(workloads.run(workload, module, workloads.inputs(workload, gpu.is_real, "cuda"))) do
    local tolerance = result.dtype:find("int") and 0 or 1e-3 -- atomics sum a gradient in any order
    local close, why = pcall(kiln.assert_close, result:detach():to("cpu"), expected[index]:detach(),
      { rtol = tolerance, atol = tolerance })
    if not close then error(("%s: result %d differs from the CPU's: %s"):format(workload.name, index, why), 0) end
  end
end

-- Times a workload, and leaves its inputs and first result in the folder for the peer.
local function measure(workload, folder)
  local module = workload.op and require("kiln.ops." .. workload.op):extend { with_cuda = true }:load()
  check_against_cpu(workload, module)
  local inputs = workloads.inputs(workload, gpu.is_real, "cuda")
  local result = workload.call(module, table.unpack(inputs))
  local files, times = { result = result:to("cpu") }, { bytes = bytes_of(result) }
  for index, input in ipairs(inputs) do
    files["input" .. index], times.bytes = input:to("cpu"), times.bytes + bytes_of(input)
  end
  kiln.write(("%s/%s.npz"):format(folder, workload.name), files)

  times.forward = gpu.time(CALLS, function() free_all { workload.call(module, table.unpack(inputs)) } end)
  times.both = workload.gradients and gpu.time(CALLS, function()
    local results = workloads.run(workload, module, inputs)
    for _, index in ipairs(workload.gradients) do inputs[index].grad = nil end
    free_all(results)
  end)
  if workload.elementwise then
    local from <close>, stream = kiln.zeros({ times.bytes // 2 }, "uint8", "cuda"), kiln.cuda.current_stream()
    local to <close> = kiln.empty_like(from)
    times.copy = gpu.time(CALLS, function() stream:copy(to, from) end)
  end
  return times
end

-- The peer answers with its name and its time, or else with why it has none.
local function report(title, seconds, answer)
  local peer, theirs = (answer or ""):match("^(%a+) ([%d.e-]+)$")
  if peer then
    bench.at_most(gpu.title(title), seconds, peer, tonumber(theirs), gpu.target(peer == "torchvision" and 1))
  else
    bench.row(gpu.title(title), bench.duration(seconds) .. (answer and "; " .. answer or ""))
  end
end

local scratch <close> = bench.scratch()
local chosen, times = {}, {}
for _, list in ipairs { workloads.ALL, ARITHMETIC } do
  for _, workload in ipairs(list) do
    if gpu.wanted(workload.name) then
      table.insert(chosen, workload)
      times[workload] = measure(workload, scratch.path)
      collectgarbage()
    end
  end
end
if #chosen == 0 then return end
kiln.cuda.empty_cache()

local answers = gpu.peer("ops_gpu.py", scratch.path, gpu.is_real and "cuda" or "cpu", CALLS, gpu.ROUNDS)
print(gpu.device.name .. (gpu.is_real and "" or "; the peers run on the CPU"))
if not answers then print("NO PEER: PyTorch and torchvision did not run") end
answers = answers or {}
for _, workload in ipairs(chosen) do
  local name, ours = workload.name, times[workload]
  report(name, ours.forward, answers[name])
  if ours.both then report(name .. " with its gradient", ours.both, answers[name .. "+gradient"]) end
  if ours.copy then
    local share, target = ours.copy / ours.forward, gpu.target(("at least %g%%"):format(100 * SHARE_OF_COPY))
    local figures = ("%.0f GB/s: %.0f%% of a device copy's"):format(ours.bytes / ours.forward / 1e9, 100 * share)
    bench.row(gpu.title(name .. ", bandwidth"), figures, target, target and share >= SHARE_OF_COPY)
  end
end
