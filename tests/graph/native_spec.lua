-- Native calls in a graph: C and C++, their failures, and changes of their code.
local helpers = require "graph.helpers"
local kiln = require "kiln"
local support = require "support"

local refuses, tensor = helpers.refuses, kiln.tensor

describe("a graph of C calls", function()
  local m = helpers.module()

  local function scaled(x, by)
    local y = kiln.empty_like(x)
    m.scale(x, y, by, x:numel())
    return y
  end

  it("lists its steps", function()
    local w = tensor { 1, 2 }
    local g = kiln.graph(function(x) return (scaled(x, 2) * w + 1):sum() end, tensor { 1, 2 })
    assert.equal(table.concat({
      "graph of 4 steps",
      "   1  scale(argument 1, t1, 2, 2)",
      "   2  multiply(t1, w) -> t2: float32 [2] on cpu",
      "   3  add(t2, 1.0) -> t3: float32 [2] on cpu",
      "   4  sum(t3) -> t4: float32 [] on cpu",
    }, "\n"), tostring(g))
    assert.equal(4, #g)
  end)

  it("passes tables, and C values as they are at each replay", function()
    local box = kiln.new(m, "float[1]")
    local g = kiln.graph(function(x)
      m.add_box(x, box)
      m.clip(x, { low = 0, high = 50 }, 2)
    end, tensor { 0, 0 })
    local x = tensor { 1, 99 }
    box[0] = 10
    g(x)
    assert.same({ { 12, 50 }, 11 }, { x:totable(), box[0] })
  end)

  it("keeps a temporary whose address C may hold", function()
    local g = kiln.graph(function(x)
      local held, y = x + 1, kiln.empty_like(x)
      m.keep(held)
      local other = (x * 5 + 7) * 3
      m.read_kept(y)
      return y, other
    end, tensor { 0 })
    assert.same({ 3 }, g(tensor { 2 }):totable())
  end)

  it("reports failures, crashes and overruns, and goes on working", function()
    local g = kiln.graph(function(x)
      m.check_positive(x)
      m.crash_on_zero(x - 2)
      m.write_at(kiln.empty({ 4 }), x)
      return x * 2
    end, tensor { 1 })
    refuses("check_positive: -1 is not positive", g, tensor { -1 })
    if not support.sanitized() then refuses("crash_on_zero: ", g, tensor { 2 }) end
    refuses("a write went past the end", g, tensor { 4 })
    assert.same({ 6 }, g(tensor { 3 }):totable())
  end)

  it("allocates nothing but its results", function()
    local function chain(count)
      return kiln.graph(function(x)
        for _ = 1, count do x = scaled(x + 1, 0.5) end
        return x
      end, tensor { 1 })
    end
    local function growth(g)
      local x = tensor { 1 }
      g(x)
      collectgarbage("stop")
      local before = collectgarbage("count")
      for _ = 1, 160 do g(x) end
      local after = collectgarbage("count")
      collectgarbage("restart")
      return after - before
    end
    local short, long = chain(1), chain(50)
    assert.is_true(growth(long) < 1.1 * growth(short))
  end)

  it("follows a switch of tiers and reloads, and raises once its arguments or constants no longer hold", function()
    local function source(step, type, size)
      return ([[
        #include <kiln/op.h>
        enum { SIZE = %d };
        void step(%s *x) { x[0] += %d; }
        void twice(kiln_scalar *x) { x[0] *= %d; }
      ]]):format(size or 1, type or "float", step, 2 * step)
    end
    local folder = support.folder({ ["a.c"] = source(1) })
    local module = kiln.load { sources = { folder .. "/a.c" }, dtypes = { "float32" } }
    local function reload(...)
      support.write(folder .. "/a.c", source(...))
      assert(kiln.reload(module))
    end
    local g = kiln.graph(function(x)
      local y = x * module.SIZE
      module.step(y)
      module.twice(y)
      return y
    end, tensor { 0 })
    assert(kiln.optimize(module))
    assert.same({ 4 }, g(tensor { 1 }):totable())
    reload(2)
    assert.same({ 12 }, g(tensor { 1 }):totable())
    reload(2, "double")
    refuses({ "step", "expected a float64 tensor" }, g, tensor { 1 })
    reload(2, "float", 3)
    refuses("'module.SIZE' has changed", g, tensor { 1 })
  end)
end)

describe("a graph of C++ calls", function()
  local m
  setup(function()
    m = kiln.load { cxx = [[
      #include <kiln/tensor.hpp>
      #include <vector>
      using kiln::Tensor;
      Tensor total(std::vector<Tensor> all) { return all[0] + all[1]; }
      std::vector<Tensor> halves(Tensor x) { Tensor y = x + x; return {y.slice(0, 0, 1), y.slice(0, 1, 2)}; }
      Tensor same(Tensor x) { return x; }
      Tensor head(Tensor x, const float *count) { return (x + x).slice(0, 0, (int)*count); }
      void keep(Tensor x) { static Tensor kept; kept = x; }
      struct Counter { float count = 0; void add_to(float *x) { *x += ++count; } };
    ]] }
  end)

  it("takes the tensors that C++ makes or passes through", function()
    local counter = m.Counter()
    local g = kiln.graph(function(x)
      local parts = m.halves(m.same(x))
      local sum = m.total(parts)
      counter:add_to(sum)
      return sum, parts[2], m.same(x)
    end, tensor { 0, 0 })
    local x = tensor { 1, 2 }
    local sum, second, same = g(x)
    g(tensor { 5, 5 })
    assert.same({ { 8 }, { 4 } }, { sum:totable(), second:totable() })
    assert.is_true(same == x)
  end)

  it("raises at the replay in which a result has another size", function()
    local g = kiln.graph(function(x, count) return m.head(x, count) end, tensor { 1, 2 }, tensor { 1 })
    refuses("step 1 (head): result 1: expected float32 [1] on cpu, got float32 [2]", g, tensor { 1, 2 }, tensor { 2 })
    assert.same({ 6 }, g(tensor { 3, 4 }, tensor { 1 }):totable())
  end)

  it("refuses a call that keeps a tensor, and a read of an object's field", function()
    local counter = m.Counter()
    refuses({ "(keep)", "keeps one of its tensors" }, kiln.graph, function(x) m.keep(x + 1) end, tensor { 1 })
    refuses("cannot be replayed", kiln.graph, function() return counter.count end)
  end)
end)
