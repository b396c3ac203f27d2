-- The tensor maths where NumPy is no guide: PyTorch's choices, large inputs, errors, and the kernels' accesses.
local kiln = require "kiln"
local reference = require "tensor.reference"
local support = require "support"

local raises = support.raises
local NAMES = { "a", "b", "c" }
local NAN, EXACT = 0 / 0, { rtol = 0, atol = 0, equal_nan = true }

local function tracked(values, device, dtype)
  local tensor = kiln.tensor(values, dtype, device)
  tensor.requires_grad = true
  return tensor
end

-- The product of two matrices of small integers, which every order of summation gives exactly.
local function check_product(rows, depth, columns, dtype, device)
  local a, b = kiln.randint(-3, 4, { rows, depth }, dtype), kiln.randint(-3, 4, { depth, columns }, dtype)
  local want = (a:unsqueeze(2) * b):sum(1)
  a, b = a:to(device), b:to(device)
  kiln.assert_close(a:matmul(b), want, EXACT)
  kiln.assert_close(a:transpose():contiguous():transpose():matmul(b:transpose():contiguous():transpose()), want, EXACT)
end

reference.each_device("tensor maths", function(device, it)
  before_each(function() kiln.seed(20) end)

  -- An expression, its operands, and the gradients of its sum that PyTorch 2.16 gives.
  local gradients = {
    { "a:abs()", { { -2, 0, 3 } }, { { -1, 0, 1 } } },
    { "a:floor() + a:round()", { { 0.5, 2 } }, { { 0, 0 } } },
    { "a:clamp(0, 1)", { { -1, 0, 0.5, 1, NAN } }, { { 0, 0, 1, 0, 0 } } },
    { "a:clamp(b)", { { 0, 1, 2, NAN }, { 1, 1, 1, 1 } }, { { 0, 0.5, 1, 1 }, { 1, 0.5, 0, 1 } } },
    { "a:clamp(b, c)", { { 0, 1, 0, -1, 0.5 }, { 0, 0, 0, 0, 1 }, { 1, 1, 0, 0, 0 } },
      { { 0.5, 0.5, 1, 0, 0 }, { 0.5, 0, 0, 1, 0 }, { 0, 0.5, 0, 0, 1 } } },
    { "kiln.maximum(a, b)", { { 1, 2, 3, NAN }, { 2, 2, 2, 2 } }, { { 0, 0.5, 1, 1 }, { 1, 0.5, 0, 1 } } },
    { "a ^ b", { { 0, 0, 1 }, { 0, 2, 3 } }, { { 0, 0, 3 }, { 0, 0, 0 } } },
    { "a ^ 0", { { 0, 2 } }, { { 0, 0 } } },
    { "a:topk(1)", { { 5, 1, 5 } }, { { 1, 0, 0 } } },
    { "a:index_select(0, { 1, 1, 1, 0 })", { { 5, 6, 7 } }, { { 1, 3, 0 } } },
    { "kiln.where(a:gt(0), a, -math.huge):softmax(0)", { { 1, -1 } }, { { 0, 0 } } },
  }
  for _, case in ipairs(gradients) do
    it("has PyTorch's gradient of " .. case[1], function()
      for _, dtype in ipairs({ "float32", "bfloat16" }) do
        local names = { kiln = kiln, math = math }
        for position, values in ipairs(case[2]) do names[NAMES[position]] = tracked(values, device, dtype) end
        load("return " .. case[1], case[1], "t", names)():sum():backward()
        for position, want in ipairs(case[3]) do
          local gradient = names[NAMES[position]].grad
          assert.equal(dtype, gradient.dtype)
          kiln.assert_close(gradient, want, EXACT)
        end
      end
    end)
  end

  it("sums in float32 for bfloat16, which itself could not count past 256", function()
    local ones = kiln.ones(600, "bfloat16", device)
    assert.equal(600, ones:cumsum(0)[599])
    assert.equal(600, ones:matmul(ones):item())
    kiln.assert_close(ones:softmax(0), kiln.full(600, 1 / 600, "bfloat16"), EXACT)
  end)

  it("keeps 64-bit integers exact, and compares with any integer", function()
    local big = kiln.tensor({ math.maxinteger, math.maxinteger - 1, math.mininteger }, "int64", device)
    assert.same({ 2, 1, 0 }, big:argsort():totable())
    assert.same({ 0, 1, 2 }, big:argsort({ descending = true }):totable())
    assert.same({ false, true, false }, big:eq(math.maxinteger - 1):totable())
    assert.same({ true }, kiln.tensor({ 100 }, "int8", device):lt(300):totable())
    local bases, exponents = kiln.tensor({ 3, 2, -1 }, "int64", device), kiln.tensor({ 39, -1, -3 }, "int64", device)
    assert.same({ 4052555153018976267, 0, -1 }, (bases ^ exponents):totable())
  end)

  it("chooses dtypes", function()
    local whole = kiln.tensor({ 1, 2 }, "int64", device)
    assert.equal("float32", whole:exp().dtype)
    assert.equal("int64", whole:floor().dtype)
    assert.equal("int64", whole:gt(1):cumsum(0).dtype)
    assert.equal("float32", kiln.where(whole:gt(1), 1, 0.5).dtype)
    assert.equal("float64", kiln.cat({ whole, whole:to("float32") }).dtype)
    assert.same({ true, false }, whole:gt(1):eq(false):totable())
  end)

  it("gives the same elements in whole packs, in a tail, misaligned and transposed", function()
    local x = kiln.randn(4200)
    local function results(t)
      return kiln.where(t:gt(0), t * t, -t):to("float16"), t:reshape(-1, 1):lt(t:slice(0, 0, 4))
    end
    for _, range in ipairs({ { 0, 4200 }, { 0, 4099 }, { 1, 4197 } }) do
      local want = { results(x:slice(0, range[1], range[2])) }
      for position, got in ipairs({ results(x:to(device):slice(0, range[1], range[2])) }) do
        kiln.assert_close(got, want[position], EXACT)
      end
    end
    local turned = kiln.arange(4200, "float32", device):reshape(3, 35, 40):permute(2, 0, 1) + 1
    for i = 0, 39, 13 do assert.equal(1400 * 2 + 40 * 34 + i + 1, turned:get(i, 2, 34)) end
    assert.equal(4200 * 4201 / 2, turned:sum():item())
  end)

  it("works along rows that are too long for one group of threads", function()
    local length = 40000
    local x = kiln.randint(0, 1000, length, "float32")
    local values, total, best, first = x:totable(), 0, -1, nil
    for position, value in ipairs(values) do
      if value > best then best, first = value, position - 1 end
      total = total + value
      values[position] = total
    end
    x = x:to(device)
    kiln.assert_close(x:cumsum(0), values)
    assert.equal(first, x:argmax():item())
    local weights = (x:to("cpu", "float64") / 100):exp()
    kiln.assert_close((x / 100):softmax(0), weights / weights:sum(), { rtol = 1e-5, atol = 0 })
  end)

  it("multiplies across the edges of its tiles and blocks", function()
    check_product(67, 35, 70, "float32", device)
    check_product(5, 300, 1, "float64", device)
    if device ~= "cpu" then return end
    for _, dtype in ipairs({ "float32", "float64", "int64" }) do
      check_product(265, 9, 270, dtype, device)
      check_product(13, 530, 67, dtype, device)
      check_product(2, 9000, 1, dtype, device)
    end
  end)

  it("refuses an index that is out of range", function()
    local x = kiln.zeros({ 2, 3 }, "float32", device)
    raises(function() x:gather(1, { { 0 }, { 3 } }) end, "gather: index 3 is out of range for an axis of 3")
    raises(function() x:index_select(0, { 1, -1 }) end, "index_select: index -1 is out of range for an axis of 2")
    local single = kiln.tensor(7, "float32", device)
    kiln.assert_close(single:index_select(-1, { 0 }), single)
    raises(function() single:index_select(0, { 1 }) end, "index 1 is out of range")
    raises(function() single:index_select(0, { 0, 0 }) end, "takes one index, got 2")
    raises(function() x:slice(0, 0, 0):index_select(0, { 0 }) end, "no elements to choose from in shape [0, 3]")
  end)

  it("makes constant and random tensors", function()
    assert.same({ { 2.5, 2.5 } }, kiln.full({ 1, 2 }, 2.5, nil, device):totable())
    assert.same({ true }, kiln.full(1, true, nil, device):totable())
    local drawn = kiln.randint(-1, 2, 3000, nil, device)
    assert.same({ "int64", -1, 1 }, { drawn.dtype, drawn:min():item(), drawn:max():item() })
    for value = -1, 1 do assert.near(1000, drawn:eq(value):sum():item(), 100) end
    kiln.seed(20)
    assert.same(drawn:totable(), kiln.randint(-1, 2, 3000):totable())
  end)
end)

describe("tensor maths", function()
  it("has float32 functions within 3 units in the last place of libm's, at every magnitude", function()
    local values = { 0.0, -0.0, NAN, math.huge, -math.huge }
    for bits = 0, (1 << 32) - 1, 65521 do values[#values + 1] = string.unpack("f", string.pack("I4", bits)) end
    local x = kiln.tensor(values)
    for _, text in ipairs({ "x:exp()", "x:log()", "x:sin()", "x:cos()", "x:tanh()", "x:sigmoid()", "x:erf()",
      "x ^ 1.75", "x ^ -7", "0.75 ^ x" }) do
      local evaluate = load("local x = ... return " .. text)
      kiln.assert_close(evaluate(x), evaluate(x:to("float64")):to("float32"),
        { rtol = 3 * 2 ^ -23, atol = 2 ^ -148, equal_nan = true })
    end
  end)

  it("multiplies with narrower vectors too, and gives the same bits on any number of threads", function()
    local script = [[
      local kiln = require "kiln"
      kiln.seed(1)
      for _, dtype in ipairs({ "float32", "float64" }) do
        local a, b = kiln.randn({ 300, 270 }, dtype), kiln.randn({ 270, 290 }, dtype)
        local product = a:matmul(b)
        kiln.assert_close(product[299], (a[299]:unsqueeze(1) * b):sum(0), { atol = 1e-4 })
        print(("%a"):format((product * product):sum():item()))
      end]]
    assert.equal(support.eval(script, { KILN_NUM_THREADS = "1" }), support.eval(script, { KILN_NUM_THREADS = "3" }))
    for _, lacking in ipairs({ "-AVX512F", "-AVX512F,-AVX2" }) do
      support.eval(script, { GLIBC_TUNABLES = "glibc.cpu.hwcaps=" .. lacking })
    end
  end)

  it("makes views that share their elements", function()
    local x = kiln.zeros({ 2, 1, 3 }):transpose()
    x:permute({ 2, 1, 0 }):squeeze(1):unsqueeze(-1):set(1, 2, 0, 7)
    assert.same({ 7, 7 }, x:expand(-1, 2, -1)[2]:transpose()[1]:totable())
    raises(function() x:expand(3, 2, 2):copy(kiln.ones(2)) end, "share one address")
  end)

  it("notices a write to what a gradient needs, and a tensor that a forward captured", function()
    local x = tracked({ 1, 2 }, "cpu")
    local indices = kiln.tensor({ 0 }, "int64")
    local picked = x:gather(0, indices)
    indices[0] = 1
    raises(function() picked:sum():backward() end, "a tensor saved by gather", "has been written to")
    for _, mix in ipairs({
      function(a) return kiln.where(a:gt(0), a, x) end,
      function(a) return kiln.cat({ a, a, x }) end,
      function(a) return a:matmul(x) end,
    }) do
      local mixed = kiln.differentiable { forward = function(_, a) return mix(a) end, backward = function() end }
      raises(function() mixed(tracked({ 1, 2 }, "cpu")):sum():backward() end, "is not")
    end
  end)

  local t, freed = kiln.zeros({ 2, 3 }), kiln.zeros(1)
  freed:free()
  for _, case in ipairs({
    { function() t:matmul(t) end, "matmul: cannot multiply shapes [2, 3] and [2, 3]" },
    { function() t:matmul(freed) end, "matmul: the tensor has been freed" },
    { function() t:softmax() end, "softmax: the axis must be an integer, got nil" },
    { function() t:cumsum(2) end, "cumsum: axis 2 is out of range for shape [2, 3]" },
    { function() t:sum(0, { keepdims = true }) end, "sum: unknown key 'keepdims'" },
    { function() t:sum({ 0, 1 }) end, "sum: the axis must be an integer, got a table" },
    { function() t:sort(0, true) end, "sort: the options must be a table such as { descending = true }" },
    { function() t:topk(4) end, "topk: cannot take 4 elements along axis 1 of shape [2, 3]" },
    { function() t:slice(0, 0, 0):argmax() end, "argmax: no elements to choose from in shape [0, 3]" },
    { function() t:to("complex64"):sort() end, "sort: not defined for complex64" },
    { function() t:to("complex64"):lt(1) end, "lt: not defined for complex64" },
    { function() t:clamp() end, "clamp: expected a lower bound, an upper bound or both" },
    { function() t:exp(2) end, "exp: too many arguments" },
    { function() return t:to("int32") ^ -1 end, "integers have no negative powers" },
    { function() t:permute(0, 0) end, "permute: axis 0 is given twice" },
    { function() t:expand(4, 3) end, "expand: cannot expand shape [2, 3] to [4, 3]" },
    { function() t:reshape(1, 1, 1, 1, 1, 1, 2, 3):unsqueeze(0) end, "at most 8 dimensions" },
    { function() t:gather(0, { { 0, 0, 0, 0 } }) end, "gather: indices of shape [1, 4] do not fit shape [2, 3]" },
    { function() t:index_select(0, t[0]) end, "index_select: the indices must be integers, got float32" },
    { function() t:masked_select(t) end, "masked_select: the mask must be bool, got float32" },
    { function() kiln.where(t, 1, 2) end, "kiln.where: the condition must be a bool tensor" },
    { function() kiln.cat({ t, t[0] }) end, "kiln.cat: tensor 2 has shape [3], which does not fit the first's" },
    { function() kiln.cat({ t, nil, t }) end, "kiln.cat: expected a tensor, got nil" },
    { function() kiln.stack(t, t) end, "kiln.stack: expected a list of one or more tensors" },
    { function() kiln.full(2, 300, "uint8") end, "kiln.full: expected an integer from 0 to 255" },
    { function() kiln.randint(3, 3, 1) end, "kiln.randint: low must be less than high, got 3 and 3" },
    { function() kiln.randint(0, 257, 1, "uint8") end, "kiln.randint: expected an integer from 0 to 255" },
  }) do
    it("raises: " .. case[2], function() raises(case[1], case[2]) end)
  end
end)

describe("kiln.assert_close", function()
  it("gives the count of mismatches and the worst one", function()
    raises(function() kiln.assert_close(kiln.tensor({ { 1, 2.5 }, { 9, 4 } }), { { 1, 2 }, { 3, 4 } }) end,
      "2 of 4 elements differ in shape [2, 2]", "the worst is at [1, 0]: got 9, want 3")
    raises(function() kiln.assert_close(kiln.tensor({ 5, NAN }), { 1, NAN }) end, "2 of 2", "at [1]: got nan, want nan")
    raises(function() kiln.assert_close(kiln.tensor({ 1, math.huge }), math.huge) end, "1 of 2", "at [0]: got 1")
    raises(function() kiln.assert_close(kiln.tensor({ 1 << 60 }, "int64"), (1 << 60) + 1) end, "1 of 1")
    raises(function() kiln.assert_close(kiln.full(1, { 1, 2 }, "complex64"), 1) end, "got { 1, 2 }, want 1")
  end)

  it("does not broadcast, and sets its tolerance by the less precise dtype", function()
    raises(function() kiln.assert_close(kiln.ones({ 2, 1 }), kiln.ones(2)) end, "got shape [2, 1], want [2]")
    kiln.assert_close(kiln.tensor({ 1.0004 }), kiln.ones(1, "float16"))
    raises(function() kiln.assert_close(kiln.tensor({ 1.0004 }), kiln.ones(1, "float64")) end, "rtol 1.3e-06")
  end)
end)

describe("the kernels behind tensors", function()
  -- An expression; the most 32-byte sectors that its launches may touch for each 8 floats; and the most requests.
  for _, case in ipairs({
    { "x + y", 3, 3 / 16 }, { "x + y[0]", 3, 3 / 16 }, { "x:exp()", 2, 2 / 16 }, { "x:to('bfloat16')", 1.5, 2 / 16 },
    { "x:transpose():contiguous()", 2 }, { "x:max(0)", 1.1 }, { "x:max(1)", 1.2 }, { "x:reshape(-1, 8):max(1)", 1.25 },
    { "x:reshape(-1, 16, 4):max(1)", 1.2 }, { "x:softmax(1)", 4 }, { "x:reshape(-1, 4):cumsum(1)", 2 },
    { "x:matmul(y)", 3 }, { "x:transpose():matmul(y:transpose())", 3 }, { "x:argsort()", 20 },
  }) do
    it("read along memory, with no bank conflicts, for " .. case[1], function()
      local reason = require("support.ops").lacks("cuda")
      if reason then return pending(reason) end
      if not kiln.cuda.devices()[1].simulated then return pending("it needs the simulator") end
      local x, y = kiln.randn({ 64, 64 }, "float32", "cuda"), kiln.randn({ 64, 64 }, "float32", "cuda")
      local sectors, requests = 0, 0
      for _, kernel in ipairs(kiln.cuda.profile(load("local x, y = ... return " .. case[1]), x, y).kernels) do
        assert.equal(0, kernel.bank_conflicts, kernel.name)
        sectors, requests = sectors + kernel.global_sectors, requests + kernel.global_requests
      end
      local text = ("%g sectors and %g requests"):format(sectors / 512, requests / 512)
      assert(sectors > 0 and sectors / 512 <= case[2] and requests / 512 <= (case[3] or math.huge), text)
    end)
  end
end)
