-- kiln.cuda.profile. The expected counts are worked out from the programming guide's rules for sectors and banks.
local cases = require "sim.cases"
local helpers = require "cuda.helpers"
local kiln = require "kiln"
local support = require "support"

local it = cases.it
local kernels = cases.module("profiled")
local WARP = { grid = 1, block = 32 }

local function profile(name, launch, ...)
  local report = kiln.cuda.profile(kernels()[name](launch), ...)
  assert.equal(1, #report.kernels)
  return report.kernels[1], report
end

local function marked(kernel, mark)
  for _, line in ipairs(kernel.lines) do
    if line.text:find("// " .. mark .. "$") then return line end
  end
  error("no line is marked " .. mark)
end

local function transposed(name)
  return profile(name, { grid = { 2, 2 }, block = { 32, 32 } }, helpers.zeros(4096), helpers.zeros(4096), 64)
end

describe("a profile", function()
  it("finds a transpose's bank conflicts at their line, and none once it is padded", function()
    local warps = 4 * 32
    for name, conflicts in pairs({ unpadded = 31 * warps, padded = 0 }) do
      local kernel = transposed(name)
      assert.same({ name, 1, 2 * warps, 8 * warps, 0, conflicts, 0 }, {
        kernel.name, kernel.launches, kernel.global_requests, kernel.global_sectors, kernel.wasted_sectors,
        kernel.bank_conflicts, kernel.divergent_branches,
      })
      local fills, empties = marked(kernel, "fills the tile"), marked(kernel, "empties the tile")
      assert.same({ 0, warps, conflicts }, { fills.bank_conflicts, fills.shared_passes, empties.bank_conflicts })
      assert.same({ support.source_dir .. "/tests/sim/profiled.cu", fills.line + 2 }, { empties.file, empties.line })
    end
  end)

  it("counts sectors", function()
    for _, case in ipairs({ -- size, first, group, stride; then sectors, and those wasted
      { 4, 0, 1, 1, 4, 0 }, { 4, 1, 1, 1, 5, 1 }, { 4, 0, 1, 2, 8, 4 }, { 4, 0, 1, 8, 32, 28 }, { 4, 0, 1, 32, 32, 28 },
      { 4, 3, 32, 0, 1, 0 }, { 1, 0, 1, 1, 1, 0 }, { 8, 0, 1, 1, 8, 0 }, { 16, 0, 1, 1, 16, 0 },
      { 16, 0, 1, 2, 32, 16 },
    }) do
      local kernel = profile("clears", WARP, helpers.zeros(1024, "int32"), false, table.unpack(case, 1, 4))
      assert.same({ 1, case[5], case[6], 0 },
        { kernel.global_requests, kernel.global_sectors, kernel.wasted_sectors, kernel.shared_passes },
        table.concat(case, " "))
    end
  end)

  it("counts bank conflicts", function()
    for _, case in ipairs({ -- size, first, group, stride; then passes, and conflicts
      { 4, 0, 1, 1, 1, 0 }, { 4, 5, 1, 3, 1, 0 }, { 4, 0, 1, 2, 2, 1 }, { 4, 0, 1, 32, 32, 31 }, { 4, 0, 1, 33, 1, 0 },
      { 4, 7, 32, 0, 1, 0 }, { 4, 0, 8, 32, 4, 3 }, { 1, 0, 1, 1, 1, 0 }, { 1, 0, 1, 8, 2, 1 },
      { 8, 0, 1, 1, 2, 0 }, { 8, 0, 1, 2, 4, 2 }, { 8, 0, 1, 16, 32, 30 },
      { 16, 0, 1, 1, 4, 0 }, { 16, 0, 1, 2, 8, 4 }, { 16, 0, 1, 9, 4, 0 }, { 16, 0, 8, 8, 4, 0 },
    }) do
      local kernel = profile("clears", WARP, helpers.zeros(1, "int32"), true, table.unpack(case, 1, 4))
      assert.same({ case[5], case[6], 0 }, { kernel.shared_passes, kernel.bank_conflicts, kernel.global_requests },
        table.concat(case, " "))
    end
  end)

  it("counts ldmatrix a tile at a time", function()
    for pitch, conflicts in pairs({ [1] = 0, [2] = 4, [8] = 28, [9] = 0 }) do
      assert.equal(conflicts, profile("loads_tiles", WARP, pitch).bank_conflicts)
    end
  end)

  it("counts cp.async and atomics, at the lines that call the toolkit's functions", function()
    local kernel = profile("copies", { grid = 1, block = 32, shared = 1024 }, helpers.zeros(512, "int32"))
    local copies, updates = marked(kernel, "copies"), marked(kernel, "updates")
    assert.same({ 1, 16, 4 }, { copies.global_requests, copies.global_sectors, copies.bank_conflicts })
    assert.same({ 1, 16, 12 }, { updates.global_requests, updates.global_sectors, updates.wasted_sectors })
  end)

  it("counts a branch as divergent only in the warps that it splits", function()
    for limit, divergent in pairs({ [0] = 0, [40] = 3, [64] = 0, [127] = 3 }) do
      local kernel = profile("branches", { grid = 3, block = 128 }, helpers.zeros(1, "int32"), limit)
      assert.equal(divergent, kernel.divergent_branches)
      assert.equal(divergent, marked(kernel, "branches").divergent_branches)
    end
  end)

  it("counts each PTX instruction once for each warp", function()
    local written = 0
    for line in kiln.info(kernels()).ptx:match("%.entry %S*loads_tiles.-\n}"):gmatch("[^\n]+") do
      if line:find("^%s*%l.*;") then written = written + 1 end
    end
    assert.equal(6 * written, profile("loads_tiles", { grid = 3, block = 64 }, 0).instructions)
  end)

  it("has the assembler's registers and spills, and the occupancy that follows", function()
    local roomy = profile("roomy", WARP, helpers.zeros(96))
    assert.is_true(roomy.registers > 96 and roomy.registers <= 128, roomy.registers)
    assert.same({ 0, 16 / 64, "registers" }, { roomy.spills, roomy.occupancy, roomy.occupancy_limit })
    local cramped = profile("cramped", WARP, helpers.zeros(96))
    assert.same({ 32, 32 / 64, "block size" }, { cramped.registers, cramped.occupancy, cramped.occupancy_limit })
    assert.is_true(cramped.spills >= (96 - 32) * 4)
    local staging = profile("copies", { grid = 1, block = 32, shared = 40 * 1024 }, helpers.zeros(512, "int32"))
    assert.same({ 4 / 64, "shared memory" }, { staging.occupancy, staging.occupancy_limit })
  end)

  it("sums a kernel's launches, in the order of the first ones, and leaves out those outside it", function()
    local m, data = kernels(), helpers.zeros(1, "int32")
    m.branches(WARP)(data, 1)
    local report = kiln.cuda.profile(function(limit)
      m.branches(WARP)(data, limit)
      m.loads_tiles(WARP)(1)
      m.branches { grid = 2, block = 64 }(data, limit)
    end, 5)
    local first = report.kernels[1]
    assert.same({ 2, "branches", 2, 3 }, { #report.kernels, first.name, first.launches, first.divergent_branches })
    assert.equal(16, helpers.values(data)[1])
    assert.equal("No kernel was launched.", tostring(kiln.cuda.profile(function() end)))
  end)

  it("prints as annotated source, the same in every run and with any checks", function()
    local _, report = transposed("unpadded")
    assert.matches("\n +%d+ +128 +512 +3968 +%d+ +to%[[^\n]*// empties the tile\n", tostring(report))
    helpers.has(tostring(report), "unpadded: 1 launch, ", " registers, 0 bytes spilled, occupancy 100%", "in all")
    local script = ([[
      local kiln = require "kiln"
      local m, x = kiln.load { name = "profiled", sources = { %q } }, kiln.zeros({ 8192 }, "float32", "cuda")
      io.write(tostring(kiln.cuda.profile(m.unpadded { grid = { 2, 2 }, block = { 32, 32 } }, x, x:clone(), 64)))
    ]]):format(support.source_dir .. "/tests/sim/profiled.cu")
    assert.equal(tostring(report), support.eval(script, { KILN_SIM_CHECKS = "0", KILN_SIM_THREADS = "4" }))
  end)

  it("describes a template's instance from a module that was loaded and dropped inside it", function()
    local function load_and_launch()
      kiln.load({ cuda = "template <class T> __global__ void k(T *x) { x[threadIdx.x * 8] = 1; }" })
        .k(WARP)(helpers.zeros(256))
    end
    load_and_launch()
    for _ = 1, 3 do -- the earlier module is at each stage of being collected
      collectgarbage()
      assert.same({}, kiln.cuda.profile(os.time).kernels)
    end
    local kernel = kiln.cuda.profile(function()
      load_and_launch()
      collectgarbage()
      collectgarbage()
    end).kernels[1]
    assert.same({ "k<float>", 32, 0 }, { kernel.name, kernel.global_sectors, kernel.spills })
    helpers.has(kernel.lines[1].text, "x[threadIdx.x * 8] = 1")
  end)

  it("covers a launcher's launches", function()
    local m = kiln.load { cuda = [[
      template <int STRIDE> __global__ void spread(float *x) { x[threadIdx.x * STRIDE] = 1; }
      void launch(float *x) {
        spread<1><<<1, 32>>>(x);
        spread<8><<<2, 16>>>(x);
      }
    ]] }
    local dense, sparse = table.unpack(kiln.cuda.profile(m.launch, helpers.zeros(256)).kernels)
    assert.same({ "spread<1>", 4, 0 }, { dense.name, dense.global_sectors, dense.spills })
    assert.same({ "spread<8>", 32, 0 }, { sparse.name, sparse.global_sectors, sparse.spills })
    helpers.has(sparse.lines[1].text, "x[threadIdx.x * STRIDE] = 1")
  end)

  it("ends when its function raises, and is refused inside another or without the simulator", function()
    support.raises(function() kiln.cuda.profile(error, "no luck") end, "no luck")
    support.raises(function() kiln.cuda.profile(kiln.cuda.profile, print) end, "a profile is being taken already")
    support.raises(function() kiln.cuda.profile(1) end, "kiln.cuda.profile: expected a function, got number")
    assert.equal(1, profile("loads_tiles", WARP, 1).launches)
    local refusal = helpers.on_mock("", 'print(pcall(require("kiln").cuda.profile, print))')
    helpers.has(refusal, "only the simulator takes profiles")
  end)

  it("is a command of the REPL", function()
    local output = require("repl.helpers").pipe [[
__global__ void spread(float *x) {
  x[threadIdx.x * 8] = 1;
}
x = kiln.zeros({ 256 }, "float32", "cuda")
.profile spread { grid = 1, block = 32 }(x)
]]
    assert.matches("^spread: 1 launch, %d+ registers.* 1 +32 +28 +2 +x%[threadIdx.x %* 8%] = 1;\n", output)
  end)
end)
