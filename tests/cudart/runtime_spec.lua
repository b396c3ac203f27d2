-- Kiln's CUDA runtime, as host code and scripts meet it.
local kiln = require "kiln"
local support = require "support"
local cuda = require "cuda.helpers"
local fixture = require "cudart.fixture"

local simulated, with_nvcc = cuda.with_simulator(it, pending), cuda.with_program("nvcc", it, pending)
local it = cuda.with_device(it, pending)
local raises, zeros, values, has = support.raises, cuda.zeros, cuda.values, cuda.has

local loaded
local function cases()
  loaded = loaded or fixture.load()
  return loaded
end

-- Starts the code of a child process.
local PRELUDE = ("local fixture = dofile(%q)\n"):format(support.source_dir .. "/tests/cudart/fixture.lua")

describe("the runtime follows NVIDIA's manual on", function()
  for name in support.read(support.source_dir .. "/tests/cudart/cases.cpp"):gmatch("kiln_status (case_[%w_]+)") do
    it(name:sub(6):gsub("_", " "), function() cases()[name]() end)
  end
end)

describe("a launcher", function()
  it("takes CUDA tensors, and a stream or kiln.null", function()
    local x = zeros(3, "int32")
    local stream <close> = kiln.cuda.stream()
    cases().add_one(x, 3, kiln.null)
    cases().add_one(x, 2, stream)
    assert.same({ 2, 2, 1 }, values(x))
    raises(function() cases().add_one(zeros(3), 3, kiln.null) end, "int32", "float32")
    raises(function() cases().add_one(stream, 3, kiln.null) end, "argument 1")
  end)

  it("runs on threads that it starts", function()
    local x = zeros(8, "int32")
    cases().add_on_threads(x, 4, 2)
    assert.same({ 1, 1, 1, 1, 1, 1, 1, 1 }, values(x))
  end)

  it("captures its own streams while the script's is the current one", function()
    local stream <close> = kiln.cuda.stream()
    stream:run(cases().case_graphs_from_a_capture)
  end)

  it("fails with the name of a call that the runtime lacks", function()
    local statuses = kiln.zeros({ 2 }, "int32")
    raises(function() cases().upload_graph(statuses) end, "upload_graph", "cudaGraphUpload", "does not have")
    assert.same({ 801, 801 }, statuses:totable())
    assert.equal(0, cases().last_error()) -- the script has heard of it
  end)

  simulated("keeps its blocking streams in order with the default one, whichever that is", function()
    local x, stream = zeros(1, "int32"), kiln.cuda.stream()
    cases().race_with_own_stream(x, 0)
    stream:run(function() cases().race_with_own_stream(x, 0) end)
    assert.same({ 6 }, values(x))
    raises(function() cases().race_with_own_stream(x, 1) end, "kernels.cu:9")
    kiln.cuda.synchronize()
  end)

  it("has the script's current stream as its default", function()
    local output = cuda.on_mock("trace", PRELUDE .. [[
      local _ = { kiln.cuda.stream(), kiln.cuda.stream() } -- the mock's first two handles are CUDA's built-in ones
      local m, x, stream = fixture.load(), kiln.empty({ 1 }, "int32", "cuda"), kiln.cuda.stream()
      m.add_one(x, 5, kiln.null)
      stream:run(function() m.add_one(x, 6, kiln.null) end)
      m.add_one(x, 7, stream)]])
    local streams = {}
    for line in output:gmatch("launch[^\n]*") do streams[#streams + 1] = line:match("stream (%w+)") end
    assert.equal(3, #streams, output)
    assert.not_equal(streams[1], streams[2])
    assert.equal(streams[2], streams[3])
  end)

  it("keeps returning a GPU's fault, and leaves that to the code", function()
    assert.equal("700\t700\n", cuda.on_mock("fault", PRELUDE .. [[
      local m = fixture.load()
      assert(select(2, pcall(m.add_or_exit, kiln.empty({ 1 }, "int32", "cuda"), 1)):find("exit(3)", 1, true))
      print(m.last_error(), m.last_error())]]))
  end)

  simulated("is on its tensors' device, else on the one that it chose, else on the script's", function()
    assert.equal("0\t1\t1\t0\t1\n", support.eval(PRELUDE .. [[
      local m, far, near = fixture.load(), kiln.zeros({ 1 }, "int32", "cuda:1"), kiln.zeros({ 1 }, "int32", "cuda:0")
      local at_first, of_far = m.device_of(kiln.null), m.device_of(far)
      m.add_one(far, 1, kiln.null)
      m.choose_device(1)
      print(at_first, of_far, m.device_of(kiln.null), m.device_of(near), far:to("cpu")[0])
      ]], { KILN_SIM_DEVICES = "2" }))
  end)
end)

describe("a finding of the simulator raises with the kernel's line", function()
  local function finds(name, ...)
    local x, arguments = zeros(2, "int32"), { ... }
    local message = raises(function() cases()[name](x, table.unpack(arguments)) end)
    has(message, name, "kernels.cu:9", "past the end")
    assert.equal(0, cases().last_error())
    cases().add_one(zeros(1, "int32"), 1, kiln.null)
    return message
  end

  simulated("when the launcher ignores the status", function() finds("add_one", 3, kiln.null) end)
  simulated("when it exits", function() cuda.lacks(finds("add_or_exit", 3), "exit(3)") end)
  simulated("when it would loop for ever", function() finds("add_until_done", 3) end)

  simulated("when it is on another thread", function()
    has(support.eval(PRELUDE .. [[
      local m, x = fixture.load(), kiln.zeros({ 2 }, "int32", "cuda")
      print(pcall(m.add_on_threads, x, 1, 3))
      print(pcall(m.add_on_threads, x, 1, 2))]]), "false\tadd_on_threads", "kernels.cu:9", "true")
  end)

  simulated("and a wild host pointer leaves the simulator usable", function()
    if support.sanitized() then return pending("the sanitizer may meet the bad pointer first") end
    raises(function() cases().copy_to_wild_pointer(zeros(1, "int32")) end, "1000")
    cases().case_copies_and_fills()
  end)
end)

describe("NVIDIA's runtime", function()
  local CALLER = "int cudaGetLastError(void); int ask(void) { return cudaGetLastError(); }"
  local function stand_in()
    local folder = support.folder { ["real.c"] = "int cudaGetLastError(void) { return 4242; }" }
    local library = folder .. "/libcudart" .. support.target.SHARED_SUFFIX
    assert.equal(0, support.run({ "cc", "-shared", "-fPIC", folder .. "/real.c", "-o", library }).status)
    return library
  end

  simulated("serves a module that links it, or finds it in the process, but never on the simulator", function()
    local library = stand_in()
    local linked = ("print(kiln.load { c = %q, objects = %q }.ask())"):format(CALLER, library)
    local bare = ("print(kiln.load { c = %q }.ask())"):format(CALLER)
    local global = ("assert(package.loadlib(%q, '*')) "):format(library)
    assert.equal("4242\n0\n", cuda.on_mock("", linked .. bare))
    if not support.is_windows then -- where a library that is opened later adds no names to the process
      assert.equal("4242\n0\n", cuda.on_mock("", PRELUDE .. global .. bare .. "print(fixture.load().last_error())"))
    end
    assert.equal("0\n0\n", support.eval(linked .. global .. bare))
  end)

  it("leaves its context current for NVIDIA's libraries, as does Kiln's, but only for them", function()
    if not kiln.cuda.devices()[1].simulated then return pending("only the simulator finds this") end
    local driver = support.folder() .. "/libcuda" .. support.target.SHARED_SUFFIX
    assert.equal(0, support.run({ "ln", "-s", support.build_dir .. "/" .. support.target.SIMULATOR, driver }).status)
    assert.equal("-1\t1\n", support.eval(([=[
      local plain = kiln.load { c = "int cudaFree(void *); int touch(void) { return cudaFree(0); }" }
      local mixed = kiln.load { objects = %q, c = [[int cudaSetDevice(int), cuCtxGetDevice(int *);
        int after(int chosen) { if (chosen) cudaSetDevice(chosen); return cuCtxGetDevice(&chosen) ? -1 : chosen; }]] }
      print(plain.touch() + mixed.after(0), mixed.after(1))]=]):format(driver), { KILN_SIM_DEVICES = "2" }))
  end)

  it("meets no name of Kiln's", function()
    local names = " " .. table.concat(support.exports(support.kiln), " ")
    has(names, "kiln_open")
    assert.is_nil(names:match(" _*cuda%w*"))
  end)
end)

describe("what a module has registered", function()
  simulated("goes when the module does", function()
    local image = fixture.fat_binary(kiln.cuda.compile { cuda = "__device__ char large[1 << 26];" })
    local function available()
      for _ = 1, 4 do collectgarbage() end
      return kiln.cuda.memory().free
    end
    local before = available()
    local m = kiln.load { compiler = "tcc", c = [[
      void *__cudaRegisterFatBinary(void *), __cudaRegisterVar(void *, void *, char *, char *);
      int cudaGetSymbolSize(unsigned long long *, void *);
      unsigned long long size_of_large(const void *image) {
        static const void *wrapper[2];
        unsigned long long size = 0;
        wrapper[1] = image;
        __cudaRegisterVar(__cudaRegisterFatBinary(wrapper), wrapper, "large", "large");
        cudaGetSymbolSize(&size, wrapper);
        return size;
      }]] }
    assert.equal(1 << 26, m.size_of_large(image))
    assert.equal(before - (1 << 26), available())
    m = nil -- luacheck: ignore
    assert.equal(before, available())
  end)
end)

describe("an object from nvcc", function()
  local SOURCE = [[
    __managed__ int launches;
    __constant__ float factor;
    template <class T> __global__ void scale(T *x) {
      x[threadIdx.x] *= factor;
      if (threadIdx.x == 0) launches += 1;
    }
    extern "C" int scale_all(float *x, int n, float by) {
      cudaMemcpyToSymbol(factor, &by, sizeof by);
      scale<<<1, n>>>(x);
      return cudaDeviceSynchronize() ? -1 : launches;
    }]]

  local function spec_with(...)
    local folder = support.folder { ["scale.cu"] = SOURCE, ["scale.h"] = "int scale_all(float *x, int n, float by);" }
    local built = support.run { "env", "-C", folder, "nvcc", "-c", "-Xcompiler", "-fPIC", "scale.cu", ... }
    assert.equal(0, built.status, built.output)
    return { name = "scale", root = folder, headers = "scale.h", objects = "scale.o" }
  end

  with_nvcc("runs, in a module and in its export", function()
    if not kiln.cuda.available() then return pending(select(2, kiln.cuda.available())) end
    local spec, x = spec_with("-lineinfo", "--default-stream=per-thread"), cuda.device { 1, 2 }
    local m = kiln.load(spec)
    assert.same({ 1, 2 }, { m.scale_all(x, 2, 3), m.scale_all(x, 1, 2) })
    kiln.export(kiln.op(spec), spec.root .. "/scale.so")
    local exported = kiln.load_module(spec.root .. "/scale.so")
    for _ = 1, 4 do collectgarbage() end
    assert.equal(1, exported.scale_all(x, 2, 10))
    assert.same({ 60, 60 }, values(x))
    has(support.run({ "readelf", "-d", spec.root .. "/scale.so" }).output, "libcudart") -- for programs without Kiln
    if kiln.cuda.devices()[1].simulated then
      raises(function() m.scale_all(x, 3, 1) end, "scale.cu:4", "past the end")
    end
  end)

  with_nvcc("with no PTX says so on the simulator", function()
    local first = kiln.cuda.devices()[1]
    if not (first and first.simulated) then return pending("only the simulator finds this") end
    local m = kiln.load(spec_with("-gencode", "arch=compute_80,code=sm_80"))
    raises(function() m.scale_all(zeros(1), 1, 1) end, "no PTX", "-arch=compute_80")
  end)
end)
