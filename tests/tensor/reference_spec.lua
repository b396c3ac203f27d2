local kiln = require "kiln"
local support = require "support"

local function raises(action, ...)
  local arguments = table.pack(...)
  return support.raises(function() action(table.unpack(arguments, 1, arguments.n)) end)
end

describe("kiln::Tensor", function()
  local m
  setup(function()
    m = kiln.load { sources = { support.source_dir .. "/tests/tensor/reference/module.cc" }, cxxflags = { "-O0" } }
  end)

  local function collect()
    for _ = 1, 3 do collectgarbage() end
  end

  it("keeps a tensor that Lua has dropped or freed", function()
    m.keep(kiln.tensor { 1, 2, 3 })
    collect()
    assert.same({ 1, 2, 3 }, m.give_kept():totable())
    local large = kiln.ones(100000)
    m.keep(large)
    large:free()
    kiln.zeros(100000)
    assert.equal(100000, m.give_kept():sum():item())
  end)

  it("gives back the storage that it was given, whose writes the gradient graph sees", function()
    local t, w = kiln.tensor { 1, 2 }, kiln.ones(2)
    w.requires_grad = true
    m.keep(t)
    for _, write in ipairs { function() m.give_kept()[0] = 5 end, function() m.add_to_kept(1) end,
      function() m.poke(t) end } do
      local loss = (w * t):sum()
      write()
      assert.matches("has been written to since it was saved", raises(loss.backward, loss))
    end
    assert.same({ 9, 3 }, t:totable())
    local loss = (w * t):sum()
    assert.equal(9, m.first_float(t))
    loss:backward()
    assert.same({ 9, 3 }, w.grad:totable())
  end)

  it("shares what it made with every Lua value of it", function()
    m.keep_new(3)
    local first, second = m.give_kept(), m.give_kept()
    first[1] = 0
    m.add_to_kept(1)
    assert.same({ 8, 1, 8 }, second:totable())
  end)

  it("refuses memory that was only lent, once it has gone", function()
    m.keep(kiln.view(kiln.new(m, "float[4]"), { 4 }))
    collect()
    assert.matches("was only lent, and has gone", raises(m.give_kept))
  end)

  it("computes with Kiln's operations", function()
    assert.same({ 2 + 2 / 4 + 6 / 8, 2 + 4 / 4 + 8 / 8 },
      m.formula(kiln.tensor { { 1, 2 }, { 3, 4 } }, kiln.tensor { { 4 }, { 8 } }):totable())
    assert.equal("tensor({1.0, 2.5}, float64)", tostring(m.make_from_table()))
    assert.equal(3, m.item(kiln.tensor({ 3 }, "int8")))
    assert.same({ 0, 0 }, m.call("kiln.zeros_like", kiln.ones(2)):totable())
  end)

  it("turns an operation's error into an exception", function()
    assert.equal(1, m.survives_error(kiln.zeros(3)))
    assert.matches("no tensor operation 'kiln.nothing'", raises(m.call, "kiln.nothing", kiln.zeros(1)))
    assert.matches("no field or method 'nothing'", raises(m.call, "nothing", kiln.zeros(1)))
    assert.matches("numel does not give a tensor", raises(m.call, "numel", kiln.zeros(1)))
  end)

  it("makes views, within the tensor", function()
    local t = kiln.arange(8):reshape(2, 4)
    local row, sliced, turned, repeated = m.views(t)
    t:set(1, 1, -1)
    assert.same({ 4, -1, 6, 7 }, row:totable())
    assert.same({ { 1, 3 }, { -1, 7 } }, sliced:totable())
    assert.same(t:transpose():totable(), turned:totable())
    assert.same({ row:totable(), row:totable() }, repeated[1]:totable())
    assert.same({ 6, 7 }, m.reach(t, 2, 6):totable())
    assert.matches("reaches outside its tensor", raises(m.reach, t, 3, 6))
    assert.matches("reaches outside its tensor", raises(m.reach, t, 1, -1))
  end)

  it("gives a strided tensor another shape only if the elements keep their order", function()
    math.randomseed(20)
    local shapes, viewed = { { 24 }, { 4, 6 }, { 6, 4 }, { 2, 12 }, { 2, 3, 4 }, { 2, 1, 3, 2, 2 }, { -1, 2 } }, 0
    for _ = 1, 200 do
      local t = kiln.arange(48):reshape(2, 3, 4, 2):slice(3, 0, 1):transpose(math.random(0, 3), math.random(0, 3))
      local shape = shapes[math.random(#shapes)]
      local view = m.try_view(t, shape, #shape)
      if view then assert.same(t:reshape(shape):totable(), view:totable()) end
      viewed = viewed + (view and 1 or 0)
    end
    assert.is_true(viewed > 50 and viewed < 200)
  end)

  it("checks dtypes", function()
    assert.matches("expected a tensor of float32, got one of int32", raises(m.first_float, kiln.zeros(1, "int32")))
    assert.same({ 2, 8 }, { m.element_size(kiln.zeros(1, "float16")), m.element_size(kiln.zeros(1, "float64")) })
    assert.matches("element_size does not take float32", raises(m.element_size, kiln.zeros(1)))
  end)

  it("can give an argument new memory, unless it is in a gradient graph", function()
    local t = kiln.ones(2)
    local view = t:detach()
    m.grow(t)
    collect()
    assert.same({ { { 5, 5, 5 }, { 5, 5, 5 } }, { 1, 1 } }, { t:totable(), view:totable() })
    t.requires_grad = true
    assert.matches("cannot be resized", raises(m.grow, t))
  end)

  it("has guards around what it makes", function()
    assert.matches("a write went past the end", raises(m.overrun))
  end)

  it("releases memory that it was given charge of, once", function()
    assert.same({ 1, 2 }, m.give_owned():totable())
    collect()
    assert.equal(1, m.releases())
  end)

  it("is copied, viewed and made on any thread, but computes only on the call's", function()
    local t = kiln.zeros(1000)
    m.count_rows(t, 0)
    assert.same(kiln.arange(1000):totable(), t:totable())
    assert.matches("not inside a parallel loop", raises(m.count_rows, t, 1))
  end)
end)

it("kiln::Tensor works on a device, and outlives its host", function()
  local result = support.run { support.kiln, "--sim", "-e", ([[
    local kiln = require "kiln"
    local m = kiln.load { sources = { %q }, cxxflags = { "-O0" } }
    local t = kiln.tensor({ 3 }, "float32", "cuda")
    m.keep(m.zeros_beside(t))
    print(m.give_kept().device, m.give_kept():item(), m.item(t))
  ]]):format(support.source_dir .. "/tests/tensor/reference/module.cc") }
  assert.same({ 0, "cuda:0\t0.0\t3.0\n" }, { result.status, result.output })
end)
