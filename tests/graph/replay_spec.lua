-- A replay gives what the function would, on both devices.
local helpers = require "graph.helpers"
local kiln = require "kiln"
local reference = require "tensor.reference"

local bits, refuses, tracked = helpers.bits, helpers.refuses, helpers.tracked

reference.each_device("a graph", function(device, it)
  local function tensor(values, dtype) return kiln.tensor(values, dtype, device) end

  it("replays on new tensors, without its function, and leaves earlier results alone", function()
    local runs = 0
    local g = kiln.graph(function(x, y)
      runs = runs + 1
      return (x + y) * 2, x:sum()
    end, tensor { 0, 0 }, tensor { 0, 0 })
    local first, total = g(tensor { 1, 2 }, tensor { 3, 4 })
    local second = g(tensor { 5, 6 }, tensor { 1, 1 })
    assert.same({ { 8, 12 }, 3, { 12, 14 }, 1 }, { first:totable(), total:item(), second:totable(), runs })
    assert.same({ 40, 52 }, g(first, second):totable())
    g = nil -- luacheck: ignore
    collectgarbage()
    assert.same({ 8, 12 }, first:totable())
  end)

  it("reads and writes captured tensors and arguments in place", function()
    local total = tensor { 0, 0 }
    local g = kiln.graph(function(x)
      total:copy(total + x)
      x[1] = 9
    end, tensor { 1, 1 })
    local x = tensor { 2, 3 }
    total[0] = 10
    assert.equal(0, select("#", g(x)))
    assert.same({ { 12, 4 }, { 2, 9 } }, { total:totable(), x:totable() })
  end)

  it("returns inputs, views, captured tensors, tables and plain values as the function did", function()
    local w = tensor { 7 }
    local g = kiln.graph(function(x, options)
      local y = x + options.bias
      return x, x[1], w, { y = y, rows = { y[0] }, name = options.name }, nil, 3
    end, tensor { { 0, 0 }, { 0, 0 } }, { bias = tensor { 0 }, name = "a" })
    local x = tensor { { 1, 2 }, { 3, 4 } }
    local got = table.pack(g(x, { bias = tensor { 10 }, name = "a" }))
    assert.is_true(got[1] == x and got[3] == w)
    assert.same({ 6, "a", 3 }, { got.n, got[4].name, got[6] })
    got[2]:fill(0)
    got[4].rows[1]:fill(5)
    assert.same({ { { 1, 2 }, { 0, 0 } }, { { 5, 5 }, { 13, 14 } } }, { x:totable(), got[4].y:totable() })
  end)

  it("lets the function use a stack that it leaves as it was, and a weak table of what it makes", function()
    local stack, private = {}, setmetatable({}, { __mode = "k" })
    local g = kiln.graph(function(x)
      local y = x + 1
      table.insert(stack, 3)
      private[y] = { factor = stack[#stack] }
      table.remove(stack)
      return y * private[y].factor
    end, kiln.tensor { 0 })
    assert.same({ 6 }, g(kiln.tensor { 1 }):totable())
    stack[1] = 1
    refuses("'stack[1]' has changed", g, kiln.tensor { 1 })
  end)

  it("starts constants afresh each time", function()
    local g = kiln.graph(function(x)
      local sum, steps = tensor { 1, 2 }, kiln.arange(2, "float32", device)
      sum:copy(sum + x + steps + kiln.ones({ 2 }, "float32", device))
      steps:fill(100)
      return sum
    end, tensor { 5, 5 })
    for _ = 1, 2 do assert.same({ 12, 24 }, g(tensor { 10, 20 }):totable()) end
  end)

  it("draws the random numbers that the function would", function()
    local function draw()
      return kiln.rand({ 3 }, "float32", device) + kiln.randn({ 3 }, "float32", device)
        + kiln.randint(0, 100, { 3 }, "int32", device)
    end
    local g = kiln.graph(draw)
    kiln.seed(1)
    local wanted = { bits(draw()), bits(draw()) }
    kiln.seed(1)
    assert.same(wanted, { bits(g()), bits(g()) })
    assert.not_equal(wanted[1], wanted[2])
    local seeded = kiln.graph(function()
      kiln.seed(1)
      return draw()
    end)
    assert.equal(wanted[1], bits(seeded()))
  end)

  it("tells apart examples that are one tensor, or are also captured", function()
    local w = tensor { 1, 2 }
    local g = kiln.graph(function(a, b) return a * 100 + b * 10 + w end, w, w)
    assert.same({ 351, 462 }, g(tensor { 3, 4 }, tensor { 5, 6 }):totable())
    assert.same({ 111, 222 }, g(w, w):totable())
  end)

  it("refuses arguments that share written memory, before anything runs", function()
    local w = tensor { 1, 2, 3 }
    local g = kiln.graph(function(a, b)
      w:fill(0)
      a:copy(b)
    end, tensor { 0, 0 }, tensor { 0, 0 })
    local x = tensor { 1, 2, 3, 4 }
    w:fill(1)
    refuses("argument 1 shares memory with argument 2", g, x:slice(0, 1, 3), x:slice(0, 0, 2))
    refuses("argument 2 shares memory with w", g, tensor { 0, 0 }, w:slice(0, 1))
    assert.same({ 1, 1, 1 }, w:totable())
    g(x:slice(0, 2), x:slice(0, 0, 2))
    assert.same({ 1, 2, 1, 2 }, x:totable())
  end)

  it("takes strided arguments like the example", function()
    local function columns(values) return tensor(values):slice(1, 0, nil, 2) end
    local g = kiln.graph(function(x) return x:copy(x * 2):sum(0) end, columns { { 0, 0, 0 }, { 0, 0, 0 } })
    local x = tensor { { 1, 2, 3 }, { 4, 5, 6 } }
    assert.same({ 10, 18 }, g(x:slice(1, 0, nil, 2)):totable())
    assert.same({ { 2, 2, 6 }, { 8, 5, 12 } }, x:totable())
    refuses("argument 1: expected the strides [3, 2], got [2, 1]", g, tensor { { 1, 2 }, { 3, 4 } })
  end)

  it("checks indices at each replay", function()
    local g = kiln.graph(function(x, at) return x:gather(0, at) end, tensor { 1, 2 }, tensor({ 0 }, "int64"))
    refuses("gather: index 2 is out of range", g, tensor { 1, 2 }, tensor({ 2 }, "int64"))
    assert.same({ 4 }, g(tensor { 3, 4 }, tensor({ 1 }, "int64")):totable())
  end)

  describe("with a backward pass", function()
    it("adds to a grad, whether or not there is one", function()
      local w = tracked({ 1, 2 }, device)
      w.grad = tensor { 100, 100 }
      local g = kiln.graph(function(x) (w * x):sum():backward() end, tensor { 1, 2 })
      local before = w.grad
      assert.same({ 101, 102 }, before:totable())
      g(tensor { 10, 20 })
      assert.same({ { 111, 122 }, { 101, 102 } }, { w.grad:totable(), before:totable() })
      w.grad = nil
      g(tensor { 3, 4 })
      assert.same({ 3, 4 }, w.grad:totable())
      w.grad:free()
      refuses("has been freed; assign nil", g, tensor { 3, 4 })
    end)

    it("follows a grad that it reads, when that is replaced", function()
      local w = tracked({ 1, 2 }, device)
      w.grad = tensor { 0, 0 }
      local g = kiln.graph(function(x)
        (w * x):sum():backward()
        return w.grad * 2
      end, tensor { 1, 1 })
      w.grad = tensor { 10, 20 }
      assert.same({ 26, 48 }, g(tensor { 3, 4 }):totable())
      assert.same({ 13, 24 }, w.grad:totable())
      w.grad = nil
      refuses({ "the grad of", "got nil" }, g, tensor { 3, 4 })
    end)

    it("follows the grad of a tensor that requires none", function()
      local w, example, x = tensor { 1 }, tensor { 1 }, tensor { 5 }
      local function read(t) return t.grad and t - t.grad or t * 1 end
      local captured, passed = kiln.graph(function() return read(w) end), kiln.graph(read, example)
      local set = kiln.graph(function(t) t.grad = t * 2 end, example)
      assert.same({ { 1 }, { 5 }, { 2 } }, { captured():totable(), passed(x):totable(), example.grad:totable() })
      x, w.grad = tensor { 7 }, tensor { 1 }
      set(x)
      assert.same({ 14 }, x.grad:totable())
      refuses("is set now", captured)
      refuses("is set now", passed, x)
    end)

    it("takes whole steps of descent", function()
      local w = tracked({ 1, 2 }, device)
      local g = kiln.graph(function(x)
        (w * x):sum():backward()
        w:detach():copy(w:detach() - w.grad)
        w.grad = nil
      end, tensor { 1, 1 })
      g(tensor { 2, 3 })
      assert.same({ -2, -2 }, w:totable())
      assert.is_nil(w.grad)
      w.grad = tensor { 1, 1 }
      refuses("is set now; assign nil", g, tensor { 2, 3 })
      w.grad, w.requires_grad = nil, false
      refuses("the requires_grad of 'w' has changed", g, tensor { 2, 3 })
    end)

    it("gives gradients to each replay's arguments", function()
      local example, x = tracked({ 1 }, device), tracked({ 5 }, device)
      local g = kiln.graph(function(a, b) (a * a * b):sum():backward() end, example, tracked({ 1 }, device))
      g(x, tracked({ 1 }, device))
      assert.same({ { 2 }, { 10 } }, { example.grad:totable(), x.grad:totable() })
      refuses("requires_grad is true", g, tensor { 1 }, x)
      refuses("detach() it", g, x * 2, example)
      refuses("is also another argument", g, x, x)
    end)

    it("loses no gradient in silence", function()
      local w = tracked({ 1 }, device)
      local g = kiln.graph(function(x) return w * x end, tensor { 1 })
      refuses("no gradient passes through a graph", function() (g(tensor { 2 }) + w):sum():backward() end)
      local write, y = kiln.graph(function() w:detach():fill(3) end), (w * w):sum()
      write()
      refuses("has been written to since it was saved", y.backward, y)
    end)
  end)

  describe("on a random chain of operations", function()
    local relu = require("kiln.ops.relu"):extend({ with_cuda = device ~= "cpu" })
    local OPERATIONS = {
      function(a, b) return a + b end,
      function(a, b) return a * b - 0.3 end,
      function(a, b) return a / (b * b + 1) end,
      function(a) return a:tanh() end,
      function(a) return a:transpose() end,
      function(a, b) return a:matmul(b) * 0.25 end,
      function(a, b) return a - b:mean(0) end,
      function(a) return a:softmax(1) end,
      function(a, b) return kiln.where(a:gt(b), a, b[1]) end,
      function(a, b) return kiln.cat({ a:slice(0, 1), b:slice(0, 0, 1) }, 0) end,
      function(a) return a + kiln.randn({ 4 }, "float32", device) end,
      function(a) return a:to("cpu"):to("float64"):sin():to(device, "float32") end,
      function(a) return relu.relu(a) end,
      function(a, b)
        local copy = a:detach():clone()
        copy[2] = b:detach()[0]
        return copy + b
      end,
    }

    for seed = 1, device == "cpu" and 60 or 6 do
      it("has the bits of eager execution, with seed " .. seed, function()
        if getmetatable(relu) == "kiln.builder" then relu = relu:load() end
        math.randomseed(seed)
        local program = {}
        for count = 3, 2 + math.random(4, 14) do
          program[#program + 1] = { OPERATIONS[math.random(#OPERATIONS)], math.random(count), math.random(count) }
        end
        local function random() return kiln.randn({ 4, 4 }, "float32", device) end
        local w = random()
        w.requires_grad = true
        local function run(x, y)
          local values = { x, y, w }
          for _, step in ipairs(program) do values[#values + 1] = step[1](values[step[2]], values[step[3]]) end
          (values[#values] * values[#values - 1] * w):sum():backward()
          return values[#values]:detach(), values[#values // 2]:detach()
        end
        local g = kiln.graph(run, random(), random())
        for round = 1, 2 do
          local x, y, outcomes = random(), random(), {}
          for position, action in ipairs({ run, g }) do
            kiln.seed(round)
            w.grad = nil
            local last, middle = action(x, y)
            outcomes[position] = { bits(last), bits(middle), bits(w.grad) }
          end
          assert.same(outcomes[1], outcomes[2])
        end
      end)
    end
  end)
end)
