-- One op, three ways: compiled in memory by libtcc, by the system compiler, and as CUDA kernels.
--
--   kiln --sim examples/nms.lua boxes.npy scores.npy keep.npy [iou]
--
-- keep.npy holds the indices that should survive. Leave out --sim to run the kernels on a GPU.
local kiln = require "kiln"
local builder = require "kiln.ops.nms"

local iou = tonumber(arg[4] or 0.5)
if not (arg[3] and iou) then
  io.stderr:write("usage: kiln [--sim] examples/nms.lua boxes.npy scores.npy keep.npy [iou]\n")
  os.exit(2)
end
local boxes, scores = kiln.read(arg[1]), kiln.read(arg[2])
local expected = table.concat(kiln.read(arg[3]):totable(), " ")
local all_agree = true

local function show(title, spec, device)
  local keep = builder:extend(spec):load().nms(boxes:to(device), scores:to(device), iou):to("cpu")
  local agrees = table.concat(keep:totable(), " ") == expected
  print(("%-22s keeps %d of %d boxes, %s"):format(title, #keep, #boxes, agrees and "as expected" or "NOT as expected"))
  all_agree = all_agree and agrees
end

show("libtcc", { compiler = "tcc", with_cuda = false }, "cpu")
show("the optimised tier", { compiler = "cc", with_cuda = false }, "cpu")

local available, reason = kiln.cuda.available()
if available then
  local device = kiln.cuda.devices()[1]
  local title = "CUDA, on " .. (device.simulated and "the simulator" or device.name)
  show(title, { compiler = "tcc", with_cuda = true }, "cuda")
else
  print("CUDA is skipped: " .. reason)
end

os.exit(all_agree)
