local kiln = require "kiln"
local support = require "support"
local raises = support.raises

local FOLDER = support.source_dir .. "/tests/torch/"

describe("a PyTorch extension", function()
  local m
  local x = kiln.tensor { { 1, 2 }, { 3, 4 } }
  setup(function() m = kiln.load { sources = { FOLDER .. "module.cpp" }, cxxflags = "-O0 -Wall -Werror" } end)

  it("dispatches by dtype, and reads strided tensors through accessors on several threads", function()
    for _, dtype in ipairs { "float32", "float64", "float16", "int32" } do
      kiln.assert_close(m.row_sums(x:to(dtype):transpose()), kiln.tensor({ 4, 6 }, dtype))
    end
    raises(function() m.row_sums(x:to("int8")) end, [["row_sums" not implemented for 'Char']])
    assert.equal(999 * 1000 // 2, m.total(1000))
  end)

  it("computes with tensors inside a parallel loop", function()
    local rows = kiln.tensor { { 2, 3, 0.5, -1, 4 } }:expand(40, 5)
    for _ = 1, 2 do
      local each, running = m.products(rows)
      kiln.assert_close(each, -12)
      assert.same({ 2, 6, 3, -3, -12 }, running[39]:totable())
    end
  end)

  it("raises the messages of its checks, from a parallel loop too", function()
    raises(function() m.row_sums(kiln.zeros(3)) end, "row_sums: ", "expected a matrix, got shape [3] of Float")
    local rows = kiln.ones { 500, 2 }
    rows[321] = -1
    raises(function() m.row_sums(rows) end, "row 321 is negative")
  end)

  it("has pybind11's names and defaults", function()
    local doubled, name = m.scale(x)
    assert.same({ { { 2, 4 }, { 6, 8 } }, "plain" }, { doubled:totable(), name })
    assert.same({ 4.5, 6 }, m.scale(x, 0.5, x)[1]:totable())
    assert.equal("given", select(2, m.scale(x, nil, nil, "given")))
    raises(function() m.scale(1) end, "argument 1 'x'", "expected a tensor")
    assert.equal(2, m["inner::smallest"] { 5, 2, 7 })
  end)

  it("has pybind11's classes and enums", function()
    assert.same({ 5, 5 }, { m["Mode::MEAN"], m.MEAN })
    local counter = m.Counter(1)
    assert.same({ 11, 31, 31 }, { counter:next(), counter:next(2), counter.count })
    raises(function() counter.count = 0 end)
  end)

  it("takes and gives dtypes, devices, shapes and lists of lists", function()
    local made, dtype, device, count = m.make({ 2, 3 }, "int16", "cpu")
    assert.same({ "int16", "int16", "cpu", 12 }, { made.dtype, dtype, device, count })
    raises(function() m.make({}, "float", "cpu") end, "'float' is not a dtype")
    raises(function() m.make({}, "int8", "cuda:x") end, "'cuda:x' is not a device")
    local out = kiln.zeros(0)
    m.grow(out, { {}, { x, kiln.tensor(7) } })
    assert.same({ 7, 7 }, out:totable())
    assert.is_nil(m.nothing())
  end)

  it("has the limits of the 16-bit floats", function()
    assert.same({ -65504, 2 ^ -10, 2 ^ -14, (2 - 2 ^ -7) * 2 ^ 127, 2 ^ -7 }, m.limits())
  end)

  it("has TORCH_LIBRARY's operators, with their schemas' defaults", function()
    assert.same({ { 1.5 }, { 2.5 }, { 3.5 }, { 4.5 } }, m.shift(x):totable())
    assert.same({ 7, 8, 9, 10 }, m.shift(x, 2, { 4 }, 3):totable())
    assert.same({ "a, b)a, b)", { 7, 7 } }, { m.words() })
    assert.same({ "z", { 1 } }, { m.words("z", false, { 1 }) })
    assert.same({ 6, 8 }, m.twice(x)[1]:totable())
    assert.equal("anywhere", m.where { x })
    raises(function() m.only_cuda(x) end, "only_cuda", "no implementation for the CPU")
  end)

  it("keeps apart the operators that two namespaces give one name", function()
    assert.same({ 1, 2 }, { m["first::which"](), m["second::which"]() })
    raises(m.which, "several namespaces have it")
  end)

  local function parameter()
    local w = x:clone()
    w.requires_grad = true
    return w
  end

  it("notices a write to a saved tensor that it has kept, and no mere read", function()
    local w, factor = parameter(), x:clone()
    m.keep(factor)
    local read, written = (w * factor):sum(), (w * factor):sum()
    assert.equal(1, m.read_kept())
    read:backward()
    kiln.assert_close(w.grad, x)
    m.write_kept(9)
    raises(function() written:backward() end, "has been written to since it was saved", "write_kept had kept it")
  end)

  it("loses no gradient in silence through a tensor that it has kept", function()
    local w, buffer = parameter(), x:clone()
    m.keep(buffer)
    m.store_in_kept(w)
    raises(function() (buffer + w):sum():backward() end, "no gradient passes through store_in_kept")
    m.keep(w)
    raises(function() (m.times_kept(x) + w):sum():backward() end, "no gradient passes through times_kept")
    local out = kiln.zeros(1)
    m.copy_kept(out)
    raises(function() (out + w):sum():backward() end, "no gradient passes through copy_kept")
    local sum = (kiln.no_grad(m.times_kept, x) + w):sum()
    sum:backward()
    kiln.assert_close(w.grad, 1)
  end)

  it("loses no gradient in silence, and spoils none", function()
    local w = x:clone()
    w.requires_grad = true
    local squares = (w * w):sum()
    assert.equal(w, m.same(w))
    for _, name in ipairs { "flat", "row_sums", "twice" } do
      raises(function() (m[name](w):sum() + squares):backward() end, "no gradient passes through " .. name)
    end
    squares:backward()
    assert.same({ 2, 4 }, w.grad[0]:totable())
  end)
end)

describe("what Kiln's version of the headers lacks", function()
  it("is an error that says so", function()
    local message = raises(function()
      kiln.load { cxx = [[
        #include <ATen/ops/conv2d.h>
        void f(at::Tensor x) { at::conv2d(x, x); x.backward(); AT_NO_SUCH_MACRO(x); x.sum("a"); misspelt(x); }]] }
    end)
    for _, name in ipairs { "conv2d", "backward", "AT_NO_SUCH_MACRO", "sum" } do
      assert.matches("error: [^\n]*" .. name .. "[^\n]*Kiln's version of PyTorch's headers lacks", message)
    end
    assert.matches("misspelt", message)
    assert.no.matches("error: [^\n]*misspelt[^\n]*Kiln's version", message)
  end)
end)

it("a header of the user's own comes before Kiln's version", function()
  local folder = support.folder { ["torch/extension.h"] = "enum { OWN = 7 };" }
  local m = kiln.load { include_dirs = { folder }, c = "#include <torch/extension.h>\nint own(void) { return OWN; }" }
  assert.equal(7, m.own())
end)
