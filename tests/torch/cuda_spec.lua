local kiln = require "kiln"
local support = require "support"
local it = require("cuda.helpers").with_device(it, pending)

describe("a PyTorch extension with kernels", function()
  local loaded
  local function module()
    loaded = loaded or kiln.load { sources = { support.source_dir .. "/tests/torch/kernels.cu" }, cxxflags = "-O0" }
    return loaded
  end

  it("runs the implementation for its tensors' device", function()
    local x = kiln.arange(6):reshape(2, 3)
    assert.same({ 3, 5, 7 }, module().column_sums(x):totable())
    for dtype, least in pairs { float16 = -65504, float32 = -(2 - 2 ^ -23) * 2 ^ 127 } do
      local sums, lowest = module().column_sums(x:to(dtype):to("cuda"):transpose())
      assert.same({ { 3, 12 }, dtype, "cuda:0", least }, { sums:totable(), sums.dtype, sums.device, lowest:item() })
    end
  end)

  it("writes in place, where the gradient graph sees it", function()
    local x, w = kiln.tensor({ 2 }, "float16", "cuda"), kiln.ones(1, "float16", "cuda")
    w.requires_grad = true
    local square = kiln.differentiable {
      forward = function(ctx, weight, saved) return ctx:save(saved) or weight:clone() end,
      backward = function(ctx) return ctx:saved(), nil end,
    }
    local y = square(w, x)
    module().negate(x)
    assert.equal(-2, x:item())
    support.raises(function() y:backward() end, "has been written to since it was saved")
  end)

  it("copies and fills, where the gradient graph sees it", function()
    local x, w = kiln.tensor({ 2 }, "float32", "cuda"), kiln.ones(1, "float32", "cuda")
    w.requires_grad = true
    local keep = kiln.differentiable {
      forward = function(ctx, weight, saved) return ctx:save(saved) or weight:clone() end,
      backward = function(ctx) return ctx:saved(), nil end,
    }
    for way = 1, 4 do
      local y = keep(w, x)
      module().transfer(x, way)
      support.raises(function() y:backward() end, "transfer wrote to it through argument 1")
    end
    local y = keep(w, x)
    module().transfer(x, 5)
    y:backward()
    assert.equal(1, w.grad:item())
  end)

  it("reads a strided tensor through a TensorInfo", function()
    local x = kiln.arange(12):reshape(2, 3, 2):to("cuda"):transpose(0, 2)
    assert.same({ 0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11 }, module().flatten(x):totable())
  end)

  it("has its own path as __FILE__", function()
    assert.equal(support.source_dir .. "/tests/torch/kernels.cu", module().file())
  end)

  it("works on the stream that the script has made current", function()
    local stream <close> = kiln.cuda.stream()
    assert.equal(tonumber(("%p"):format(stream:handle()):match("%x+$"), 16), stream:run(module().stream))
    local x = kiln.ones({ 2, 2 }, "float32", "cuda")
    assert.same({ 2, 2 }, stream:run(module().column_sums, x):totable())
  end)

  it("has none of the headers' own names", function()
    for name in pairs(module()) do assert.no.matches("::", name) end
  end)

  it("raises CUDA's errors", function()
    support.raises(function() module().negate(kiln.zeros(1, "float16", "cuda"), 5000) end, "negate", "invalid")
  end)
end)

it("a kernel's use of what Kiln's version of the headers lacks is an error that says so", function()
  for _, k in ipairs { "() { at::nothing(1); }", "() { at::cuda::philox::unpack(1); }", "(const at::A<int> x) {}" } do
    local source = "#include <ATen/ATen.h>\n__global__ void k" .. k
    support.raises(function() kiln.load { cuda = source } end, "Kiln's version of PyTorch's headers lacks")
  end
end)

it("a C extension over THC moves tensors between the devices", function()
  local m = kiln.load { c = [[
    #include <THC/THC.h>
    extern THCState *state;
    void round_trip(THFloatTensor *in, THCudaTensor *out, THFloatTensor *back) {
      THCudaTensor *staged = THCudaTensor_newWithSize1d(state, THFloatTensor_nElement(in));
      THCudaTensor_copyFloat(state, staged, in);
      THCudaTensor_resizeAs(state, out, staged);
      THCudaTensor_zero(state, out);
      THCudaCheck(cudaMemcpyAsync(THCudaTensor_data(state, out), THCudaTensor_data(state, staged), sizeof(float),
                                  cudaMemcpyDeviceToDevice, THCState_getCurrentStream(state)));
      THFloatTensor_copyCuda(state, back, out);
      THCudaTensor_free(state, staged);
    }
    float *data(THCudaTensor *t) { return THCudaTensor_data(state, t); }]] }
  local out, back = kiln.zeros(0, "float32", "cuda"), kiln.ones(2)
  m.round_trip(kiln.tensor { 4, 5 }, out, back)
  assert.same({ { 4, 0 }, { 4, 0 } }, { out:totable(), back:totable() })
  support.raises(function() m.data(back) end, "expected a THCudaTensor", "on another device")
end)
