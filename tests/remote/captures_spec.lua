-- What a Lua function captures is the same on both sides. Each case runs here too, which is its reference.
local helpers = require "remote.helpers"
local kiln = require "kiln"
local support = require "support"

local box
lazy_setup(function() box = helpers.open() end)
lazy_teardown(function() box:close() end)

local HERE = {
  load = function(_, op) return op:load() end,
  run = function(_, action, ...) return action(...) end,
  tensor = function(_, values) return kiln.tensor(values) end,
}

local function alike(name, want, case)
  it(name, function()
    assert.same(want, { case(HERE) })
    assert.same(want, { case(box) })
  end)
end

local count = 0
local function load(machine, wrap)
  count = count + 1
  return machine:load(kiln.op { name = "captures" .. count, wrap = wrap })
end

describe("a wrap", function()
  alike("sees what the script changes later", { 3, 4, 14, 20, "float" }, function(machine)
    local scale, settings = 2, { offset = 1 }
    local m = load(machine, function()
      local own = settings
      return function() return scale + own.offset end
    end)
    local first = m()
    scale = 3
    local second = m()
    settings.offset = 11
    local third = m()
    scale = 9
    local fourth = m()
    scale = 9.0
    return first, second, third, fourth, math.type(m())
  end)

  alike("changes the script's variables and tables, even if it fails", { 12, { 1, 11, 12 }, true }, function(machine)
    local calls, log, alias = 0, nil, nil
    local m = load(machine, function()
      local own = {}
      log = own
      return function(fails)
        calls, alias = calls + 1, own
        table.insert(own, calls)
        assert(not fails)
      end
    end)
    m()
    calls = 10
    m()
    pcall(m, true)
    return calls, log, alias == log
  end)

  alike("sees a zero's sign and a table's metatable change, on either side", { math.huge, -math.huge, 1, 2, 0, 3 },
    function(machine)
      local zero, model = 0.0, setmetatable({}, { __index = { rate = 1 } })
      local m = load(machine, function()
        return {
          inverse = function() return 1 / zero end, rate = function() return model.rate or 0 end,
          inherit = function() setmetatable(model, { __index = { rate = 3 } }) end,
        }
      end)
      local seen = { m.inverse() }
      zero = -zero
      seen[2], seen[3] = m.inverse(), m.rate()
      setmetatable(model, { __index = { rate = 2 } })
      seen[4] = m.rate()
      setmetatable(model, nil)
      seen[5] = m.rate()
      m.inherit()
      seen[6] = model.rate
      return table.unpack(seen)
    end)

  alike("sees each new gradient, even one at the address of the last", { 820 }, function(machine)
    local w, total = kiln.tensor { 0 }, 0
    w.requires_grad = true
    local m = load(machine, function() return function() return w.grad[0] end end)
    for step = 1, 40 do
      w.grad = nil
      collectgarbage()
      collectgarbage()
      w.grad = kiln.tensor { step }
      total = total + m()
    end
    return total
  end)

  alike("shares a variable with a function that calls it", { 5, 5 }, function(machine)
    local level = 1
    local m = load(machine, function() return function() return level end end)
    return machine:run(function()
      level = 5
      return m()
    end), level
  end)

  alike("reads and writes captured tensors, and gives them gradients", { 3, { 2, 4 }, 11, { 4, 6 }, { 3, 4 }, false },
    function(machine)
      local weights, total = kiln.ones(2), kiln.zeros(2)
      weights.requires_grad = true
      local m = load(machine, function()
        return function(x)
          total:copy(total + x:detach())
          return (x * weights):sum()
        end
      end)
      local x = machine:tensor { 1, 2 }
      local first = m(x)
      first:backward()
      m(x)
      local summed = total:totable()
      m(machine:tensor { 3, 4 }):backward()
      local both = weights.grad:totable()
      weights.grad = nil
      weights:detach():copy(kiln.tensor { 1, 2 })
      local last = m(machine:tensor { 3, 4 })
      last:backward()
      local grad = weights.grad:totable()
      weights:free()
      return first:item(), summed, last:item(), both, grad, (pcall(m, x))
    end)
end)

describe("a function that is run or timed", function()
  alike("changes its arguments and variables", { { 1, 2, 3 }, { 7, 7 }, { 2, 4 } }, function(machine)
    local items, out, result = { 3, 1, 2 }, kiln.zeros(2), nil
    local x = machine:tensor { 1, 2 }
    machine:run(table.sort, items)
    machine:run(function(target) target:fill(7) end, out)
    kiln.time_evaluator(function() result = x * 2 end)()
    return items, out:totable(), result:totable()
  end)

  alike("passes gradients to what it captures", { { 2, 4 }, { 3, 3 }, { 9, 9 } }, function(machine)
    local near, far, source = kiln.tensor { 1, 2 }, machine:tensor { 1, 2 }, kiln.ones(2)
    near.requires_grad, far.requires_grad, source.requires_grad = true, true, true
    local computed = source * 3
    machine:run(function() return (near * near):sum() + (computed * 3):sum() end):backward()
    machine:run(function() (far * 3):sum():backward() end)
    return near.grad:totable(), far.grad:totable(), source.grad:totable()
  end)

  alike("may return a function that goes on sharing", { 8, 8 }, function(machine)
    local n = 0
    local bump = machine:run(function()
      return function()
        n = n + 1
        return n
      end
    end)
    n = 7
    return bump(), n
  end)

  it("shares the globals that it uses, and sends no others", function()
    assert.equal("6\t2\n", support.eval(helpers.opening() .. [[
      scale = 1
      op = kiln.op { wrap = function() return function(t) calls = (calls or 0) + 1 return scale * t.op end end }
      local m = box:load(op)
      m { op = 2 }
      scale = 3
      print(m { op = 2 }, calls)]]))
  end)

  it("raises where the copies cannot agree", function()
    local whole, source = kiln.zeros(4), kiln.ones(2)
    local part = whole:slice(0, 0, 2)
    support.raises(function() box:run(function() return part:fill(1) and whole:sum() end) end, "shares memory")
    source.requires_grad = true
    local computed = source * 2
    support.raises(function() box:run(function() computed:sum():backward() end) end, "has reached 'computed'")
    local kept
    box:run(function() kept = source * 2 end)
    support.raises(function() (kept:to("cpu") * source):sum():backward() end, "kept in a variable on box")
  end)

  it("may count on one machine of a search, but not on two at once", function()
    local other <close>, setups = helpers.open { name = "other" }, 0
    local function search(on)
      setups = 0
      kiln.tune({ compiler = "tcc", c = "int one(void) { return 1; }" }, {
        on = on, force = true, progress = false, defines = { N = { 1, 2 } }, timing = { number = 1 }, reference = 1,
        setup = function() setups = setups + 1 end, run = function(m) return m.one() end,
      })
      return setups
    end
    assert.equal(search(), search(box))
    support.raises(function() search { box, other } end, "'setups' while another machine did too")
  end)
end)
