-- The simulator takes PTX that a driver would refuse, so what Kiln ships also goes through ptxas.
local kiln = require "kiln"
local support = require "support"
local cuda = require "cuda.helpers"

local it = cuda.with_ptxas(it, pending)

local function known_architectures()
  local help, known = support.run({ "ptxas", "--help" }).output, {}
  for _, arch in ipairs({ "sm_75", "sm_90", "sm_120" }) do known[#known + 1] = help:find(arch, 1, true) and arch end
  return known
end

-- The oldest PTX is what exports carry to every device. NVRTC has another back end for the newest devices.
local function assemble_all(builder, dtypes)
  local known = known_architectures()
  for index = 1, math.max(#dtypes, 1) do
    for _, ptx in ipairs({ kiln.cuda.compile(builder, { dtype = dtypes[index] }) }) do
      cuda.has(ptx, ".entry")
      for _, arch in ipairs(known) do cuda.assemble(ptx, arch) end
    end
  end
  local newest = known[#known]
  for _, ptx in ipairs({ kiln.cuda.compile(builder, { arch = newest }) }) do cuda.assemble(ptx, newest) end
end

describe("ptxas assembles", function()
  local found = support.run { "find", support.source_dir .. "/ops", "-name", "*.cu" }
  local names = {}
  for name in found.output:gmatch("/ops/([%w_]+)/[^\n]*%.cu\n") do
    if support.exists(("%s/ops/%s/init.lua"):format(support.source_dir, name)) then names[name] = true end
  end
  for name in pairs(names) do
    it("the op " .. name, function()
      local builder = require("kiln.ops." .. name)
      assemble_all(builder, builder.dtypes)
    end)
  end

  it("the kernels behind tensors", function()
    local function read(path) return support.read(support.source_dir .. "/src/" .. path) end
    local shared = read("tensor/operations.h") .. read("tensor/complex_functions.h")
      .. read("cuda/include/kiln/tensor_layout.cuh")
    for file, element in pairs({ kernels = "kiln_bfloat16", routines = "float" }) do
      local source = shared .. read("cuda/include/kiln/tensor_" .. file .. ".cuh")
      assemble_all({ cuda = source, defines = { ELEMENT = element, STRIDED = 1, PACKED = 1, MOVEMENT = 1 } }, {})
    end
  end)

  it("code from a chunk that was loaded from a string", function()
    local chunk = assert(load([[return require("kiln").cuda.compile { cuda = "__global__ void k() {}" }]]))
    cuda.has(chunk(), '.file\t1 "[string \\042return')
    cuda.assemble(chunk())
  end)
end)
