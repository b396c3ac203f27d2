-- A replay never gives a stale answer: what cannot be replayed raises while recording, or else before any step.
local helpers = require "graph.helpers"
local kiln = require "kiln"
local support = require "support"

local refuses, tensor = helpers.refuses, kiln.tensor

describe("recording a graph refuses", function()
  local m = helpers.module()
  local box, bounds, mask = kiln.new(m, "float[1]"), kiln.new(m, "range"), tensor({ true }, "bool")
  local stored = kiln.callback(m, "float (*)(float)", function(x) return x end)
  local file = support.folder({}) .. "/x.npy"
  kiln.write(file, tensor { 1 })

  for name, case in pairs({
    item = { "step 2 (item)", "reads a tensor's values", function(x) return (x + 1):item() end },
    indexing = { "step 1 (indexing)", "refusals_spec.lua:", function(x) return x[0] end },
    get = { "(get)", function(x) return x:get(0) end },
    each = { "reads a tensor's values", function(x) for _ in x:each() do end end }, -- luacheck: ignore
    totable = { "(totable)", function(x) return x:totable() end },
    printing = { "(tostring)", function(x) return tostring(x) end },
    allclose = { "(kiln.allclose)", function(x) return kiln.allclose(x, x) end },
    assert_close = { "reads a tensor's values", function(x) kiln.assert_close(x, x) end },
    masked_select = { "(masked_select)", "size depends on data", function(x) return x:masked_select(mask) end },
    kiln_output = { "step 1 (some)", "may depend on data", function(x) return m.some(x) end },
    ["a scalar result"] = { "step 1 (first)", "returns a number", function(x) return m.first(x) end },
    ["a table that C fills"] = { "(measure)", "writes to a Lua table", function(x) m.measure(x, {}) end },
    ["a callback"] = { "(visit)", "Lua callback", function(x) m.visit(x, function(v) return v end) end },
    ["a stored callback"] = { "(visit)", "Lua callback", function(x) m.visit(x, stored) end },
    ["reading a variable"] = { "C value or variable", function() return m.counter end },
    ["setting a variable"] = { "C value or variable", function() m.counter = 1 end },
    ["reading an element"] = { "C value or variable", function() return box[0] end },
    ["setting a field"] = { "C value or variable", function() bounds.low = 1 end },
    ["kiln.new"] = { "(kiln.new)", function() return kiln.new(m, "range") end },
    ["kiln.view"] = { "(kiln.view)", function() return kiln.view(box, { 1 }) end },
    ["kiln.ptr"] = { "(kiln.ptr)", function(x) return kiln.ptr(x) end },
    ["kiln.address"] = { "(kiln.address)", function(x) return kiln.address(x) end },
    ["kiln.errno"] = { "(kiln.errno)", function() return kiln.errno() end },
    ["kiln.write"] = { "(kiln.write)", function(x) kiln.write(file, x) end },
    ["kiln.read"] = { "(kiln.read)", function() return kiln.read(file) end },
    ["a refusal that is caught"] = { "(item)", function(x) pcall(x.item, x) end },
    ["a failure that is caught"] = { "-1 is not positive", function(x) pcall(m.check_positive, -x) end },
    ["another recording"] = { "records another graph", function() kiln.graph(print) end },
    ["a yield"] = { "yield", function() coroutine.yield() end },
  }) do
    it(name, function()
      local fn = table.remove(case)
      refuses(case, coroutine.wrap(kiln.graph), fn, tensor { 1 })
      assert.equal(2, (tensor { 1 } + 1):item()) -- and the recording has ended
      assert.is_number(box[0])
    end)
  end

  it("a function that keeps a tensor", function()
    local state, last, list = tensor { 0 }, nil, {}
    refuses("keeps the tensor that step 1 (add) makes", kiln.graph, function(x) state = state + x end, tensor { 1 })
    refuses("keeps argument 1", kiln.graph, function(x) last = x end, tensor { 1 })
    refuses("step 2 (negate)", kiln.graph, function(x) list[1] = (-(x + 1)):reshape(1, 1) end, tensor { 1 })
    assert.same({ { 1 }, { { -2 } } }, { last:totable(), list[1]:totable() })
  end)

  it("a function that assigns to its argument's fields, or swaps captured tensors", function()
    refuses("its argument 1.h", kiln.graph, function(state) state.h = state.h + 1 end, { h = tensor { 1 } })
    local front, back = tensor { 1 }, tensor { 2 }
    refuses("assigns to '", kiln.graph, function()
      back:copy(front + 1)
      front, back = back, front
    end)
  end)

  it("a function whose Lua would take another course next time", function()
    local steps, is_first, state = 0, true, { steps = 0, calls = 0 }
    refuses("assigns to 'steps' and depends on it", kiln.graph, function(x)
      steps = steps + 1
      return (function() return x * 0.9 ^ steps end)()
    end, tensor { 1 })
    refuses("assigns to 'state.steps'", kiln.graph, function(x)
      state.steps = state.steps + 1
      return x / state.steps
    end, tensor { 1 })
    refuses("assigns to 'is_first'", kiln.graph, function(x)
      if is_first then x:fill(0) end
      is_first = false
    end, tensor { 1 })
    refuses("(math.random)", kiln.graph, function(x) return x * math.random() end, tensor { 1 })
    local counted = kiln.graph(function() state.calls = state.calls + 1 end) -- nothing depends on it
    counted()
    assert.equal(1, state.calls)
  end)

  it("a function that makes the state that it depends on, or draws on an iterator", function()
    local flags, history, states, counts, w = {}, {}, {}, { a1 = 0 }, tensor { 1 }
    local function numbers() for n = 1, 9 do coroutine.yield(n) end end
    local thread, wrapped, word, input = coroutine.create(numbers), coroutine.wrap(numbers), ("1 2"):gmatch("%d"),
      io.tmpfile()
    input:write("1\n2 3\n4\n"):seek("set")
    local line = input:lines()
    wrapped()
    for problem, fn in pairs {
      ["'flags.is_started'"] = function(x)
        if not flags.is_started then x:fill(0) end
        flags.is_started = true
      end,
      ["'history[1]'"] = function(x) return table.insert(history, true) or x * #history end,
      ["'states[?]'"] = function(x)
        local state = states[w] or { steps = 0 }
        state.steps = state.steps + 1
        states[w] = state
        return x * state.steps
      end,
      ["'counts.a1'"] = function(x)
        counts["a" .. #x] = counts["a" .. #x] + 1
        return x * counts["a" .. #x]
      end,
      ["from 'thread'"] = function(x) return x * select(2, coroutine.resume(thread)) end,
      ["from 'wrapped'"] = function(x) return x * wrapped() end,
      ["from 'word'"] = function(x) return x * tonumber(word()) end,
      ["(line)"] = function(x) return x * #line() end,
      ["(file.read)"] = function(x) return x * input:read("n") end,
    } do
      refuses(problem, kiln.graph, fn, tensor { 1 })
    end
    assert.is_nil(debug.gethook(thread))
    assert.equal(1, #kiln.graph(function(x) return input:write("logged") and -x end, tensor { 1 }))
    input:close()
  end)

  it("a value from outside the function, however it is reached", function()
    local clock = os.clock
    for name, fetch in pairs {
      ["os.getenv"] = function() return os.getenv("HOME") end,
      ["os.time"] = function() return select(2, pcall(os.time)) end,
      ["os.clock"] = function() return clock() end,
      ["os.date"] = function() return kiln.no_grad(os.date) end,
      ["os.tmpname"] = function() return coroutine.wrap(os.tmpname)() end,
      ["io.read"] = function() return io.read() end,
      ["io.open"] = function() return io.open(file) end,
      ["dofile"] = function() return dofile(file) end,
      ["collectgarbage"] = function() return collectgarbage("count") end,
      ["math.randomseed"] = function() return math.randomseed() end,
      ["kiln.now"] = function() return kiln.now() end,
      ["kiln.cuda.memory"] = function() return kiln.cuda.memory() end,
      ["package.searchpath"] = function() return package.searchpath("x", file) end,
    } do
      refuses({ "(" .. name .. ")", "from outside the function" }, kiln.graph, function() pcall(fetch) end)
    end
  end)

  it("a count that it uses after all, and a first run that differs from the next", function()
    local count, totals, seen = 0, { calls = 0 }, nil
    refuses("assigns to 'count'", kiln.graph, function(x)
      local next_count = count + 1
      count = next_count
      return x * next_count
    end, tensor { 1 })
    refuses("assigns to 'totals.calls'", kiln.graph, function(x)
      totals.calls = totals.calls + 1
      return x * select(2, next(totals))
    end, tensor { 1 })
    local function first_time_differs(x)
      if seen then return x * 2 end
      seen = {}
      return x * 3
    end
    refuses("call it once before recording", kiln.graph, first_time_differs, tensor { 1 })
    assert.same({ 8 }, kiln.graph(first_time_differs, tensor { 1 })(tensor { 4 }):totable())
  end)

  it("no flag that it sets before it reads it, no iterator of its own, and no debugger's hook", function()
    local model, hook = { is_training = false }, function() end
    debug.sethook(hook, "r")
    local g = kiln.graph(function(x)
      model.is_training = true
      for digit in ("23"):gmatch("%d") do x = x * (model.is_training and tonumber(digit) or 0) end
      model.is_training = false
      return x * coroutine.wrap(function() coroutine.yield(10) end)()
    end, tensor { 1 })
    local after = debug.gethook()
    debug.sethook()
    assert.equal(hook, after)
    assert.same({ 120 }, g(tensor { 2 }):totable())
  end)

  it("none of Lua's and Kiln's functions that give the same results each time", function()
    local function busy(x)
      local check, factor = kiln.checker("busy"), "1" + math.floor(1.5)
      for _, extent in ipairs(check("x", x, { "n", 2 }).shape) do factor = factor * extent end
      for _ in utf8.codes(table.concat({ ("%d"):format(check.n), "a" })) do factor = factor + 1 end
      for _, row in x:each() do x = x + row end
      return kiln.stack({ x, kiln.full(x.shape, factor) }, 0):reshape(-1)
    end
    assert.same({ 2, 4, 6, 6 }, kiln.graph(busy, tensor { { 0, 0 } })(tensor { { 1, 2 } }):totable())
  end)

  it("to be inside a kiln.no_grad that its replays may be outside", function()
    local w = helpers.tracked { 2 }
    refuses("inside kiln.no_grad", kiln.no_grad, kiln.graph, function(x) return x * w end, tensor { 1 })
    refuses("inside kiln.no_grad", kiln.no_grad, kiln.graph, function(x) return -x end, w)
    assert.equal(1, #kiln.no_grad(kiln.graph, function(x) return -x end, tensor { 1 }))
    assert.equal(1, #kiln.graph(function(x) return kiln.no_grad(function() return x * w end) end, tensor { 1 }))
  end)

  it("work on another machine", function()
    local machine <close> = require("remote.helpers").open()
    local far = machine:tensor(tensor { 1 })
    refuses("runs on another machine", kiln.graph, function() machine:run(function() end) end)
    refuses("cannot be replayed", kiln.graph, function() far:fill(2) end)
  end)

  it("bad arguments", function()
    local circle, w = {}, helpers.tracked { 1 }
    circle[1] = circle
    refuses("expected a function, got nil", kiln.graph)
    refuses("argument 1 holds itself", kiln.graph, print, circle)
    refuses("argument 1 is the result of '*'", kiln.graph, print, w * 2)
    local g = kiln.graph(function() end)
    refuses("replays another graph", kiln.graph, function() g() end)
  end)

  it("nothing that a finalizer does meanwhile, and records none of it", function()
    local sink = tensor { 0 }
    local function litter() setmetatable({}, { __gc = function() m.add_count(sink) assert(sink[0] > 0) end }) end
    local g = kiln.graph(function(x)
      litter()
      collectgarbage()
      return -x
    end, tensor { 1 })
    assert.equal(1, #g)
    assert.not_equal(0, sink[0])
  end)
end)

describe("a replay refuses, before any step,", function()
  local count = tensor { 0 }
  local function counted(x)
    count:copy(count + 1)
    return x * 2
  end
  local function check(pieces, g, ...)
    local before = count[0]
    refuses(pieces, g, ...)
    assert.equal(before, count[0])
  end

  it("arguments that are not like the examples", function()
    local g, x, freed = kiln.graph(counted, tensor { 1, 2 }, 1, { mode = "a" }), tensor { 1, 2 }, tensor { 1, 2 }
    freed:free()
    check("argument 1: expected float32 [2] on cpu, got float32 [3] on cpu", g, tensor { 1, 2, 3 }, 1, { mode = "a" })
    check("got float64 [2]", g, x:to("float64"), 1, { mode = "a" })
    check("got a freed tensor", g, freed, 1, { mode = "a" })
    check("argument 1: expected float32 [2] on cpu, got nil", g)
    check("argument 2: expected 1 as when it was recorded, got 1.0", g, x, 1.0, { mode = "a" })
    check("argument 3.mode: expected 'a' as when it was recorded, got 'b'", g, x, 1, { mode = "b" })
    check("argument 3.more: expected nil", g, x, 1, { mode = "a", more = 1 })
    check("argument 4: expected nil", g, x, 1, { mode = "a" }, 0)
    assert.same({ 2, 4 }, g(x, 1, { mode = "a" }, nil):totable())
  end)

  it("a captured tensor that has been freed or replaced", function()
    local w, model = tensor { 1 }, { layers = { tensor { 2 } } }
    local g = kiln.graph(function(x)
      for _, layer in pairs(model.layers) do x = x * layer end
      return counted(x) + w:reshape(1)
    end, tensor { 1 })
    local layer = model.layers[1]
    model.layers[1] = tensor { 3 }
    check("'model.layers[1]' has changed", g, tensor { 1 })
    model.layers[1] = layer
    assert.same({ 5 }, g(tensor { 1 }):totable())
    w:free()
    check("the captured tensor 'w' has been freed", g, tensor { 1 })
  end)

  it("a freed tensor that no variable leads to", function()
    local hidden = tensor { 1 }
    debug.getregistry().hidden = hidden
    local g = kiln.graph(function(x) return counted(x) + debug.getregistry().hidden end, tensor { 1 })
    hidden:free()
    check("hidden' has been freed", g, tensor { 1 })
    debug.getregistry().hidden = nil
  end)

  it("a change to a table that is used as a whole", function()
    local m, bounds, values = helpers.module(), { low = 0, high = 5 }, { 1 }
    local g = kiln.graph(function(x)
      m.clip(x, bounds, 1)
      return counted(x) + tensor(values):sum() + bounds.low
    end, tensor { 1 })
    assert.same({ 11 }, g(tensor { 9 }):totable())
    bounds.high = 6
    check("'bounds.high' has changed", g, tensor { 1 })
    bounds.high, values[2] = 5, 1
    check("'values[2]' has changed", g, tensor { 1 })
  end)

  -- Each gives a function, and a change after which that gives another result.
  local function times(k) return function(x) return x * k end, function() k = k + 1 end end
  for name, case in pairs({
    ["o.scale"] = function(o) return function(x) return x * (o.scale or 1) end, function() o.scale = 2 end end,
    ["o.rate"] = function(o)
      setmetatable(o, { __index = { rate = 1 } })
      return function(x) return x * o.rate end, function() o.rate = 2 end
    end,
    ["getmetatable(o)"] = function(o)
      setmetatable(o, { __index = { rate = 1 } })
      return function(x) return x * o.rate end, function() setmetatable(o, { __index = { rate = 2 } }) end
    end,
    ["o.activate"] = function(o)
      o.activate = times(1)
      return function(x) return o.activate(x) end, function() o.activate = times(2) end
    end,
    ["#o"] = function(o)
      o[1], o.rate = 1, 1
      return function(x) return x * #o * o.rate end, function() o[2] = 1 end
    end,
    ["o[700]"] = function(o)
      for index = 1, 5000 do o[index] = 1 end
      return function(x) return x * o[700] end, function() o[700] = 2 end
    end,
    ["o.chosen"] = function(o)
      local key = "chosen"
      o.chosen, o.rate = 1, 1
      return function(x) return x * o[key] * o.rate end, function() o.chosen = 2 end
    end,
    ["o.second"] = function(o)
      o.first = tensor { 1 }
      return function(x)
        for _, w in pairs(o) do x = x + w end
        return x
      end, function() o.second = tensor { 1 } end
    end,
    ["k"] = function(o)
      local layer, change = times(1)
      o.first = setmetatable({}, { __mul = function(_, x) return layer(x) end })
      return function(x) return select(2, next(o)) * x end, change
    end,
    ["graph_settings.rate"] = function(o)
      package.loaded.graph_settings, o.rate = o, 1
      return function(x) return x * require("graph_settings").rate end, function() o.rate = 2 end
    end,
    ["m.rate"] = function()
      local m = kiln.load { name = "settable", wrap = function() return { rate = 1 } end }
      return function(x) return x * m.rate end, function() m.rate = 2 end
    end,
    ["o.a1"] = function(o)
      o.a1, o.rate = 1, 1
      return function(x) return x * o["a" .. #x] * o.rate end, function() o.a1 = 2 end
    end,
    ["o.unnamed"] = function(o)
      o.unnamed, o.rate = 1, 1
      return function(x)
        for _, factor in pairs(o) do x = x * factor end
        return x * o.rate
      end, function() o.unnamed = 2 end
    end,
    ["o.b1"] = function(o)
      o.rate = 1
      return function(x) return x * (rawget(o, "b" .. #x) or o.rate) end, function() o.b1 = 2 end
    end,
    ["o[70000].rate"] = function(o)
      for index = 1, 70000 do o[index] = { rate = 1 } end
      return function(x) return x * o[#o].rate end, function() o[70000].rate = 2 end
    end,
    ["o[3]"] = function(o)
      o[1], o[2], o.rate = 1, 1, 1
      return function(x)
        for _, factor in ipairs(o) do x = x * factor end
        return x
      end, function() o[3] = 2 end
    end,
    ["o.one"] = function(o)
      o.one, o.rate = "1", 1
      return function(x) return x * tonumber((("one"):gsub(".+", o))) * o.rate end, function() o.one = "2" end
    end,
    ["getmetatable(o).__call"] = function(o)
      setmetatable(o, { __call = function() return 1 end })
      return function(x) return x * o() end, function() getmetatable(o).__call = function() return 2 end end
    end,
    ["getmetatable(o).__len"] = function(o)
      local class = getmetatable(setmetatable(o, {}))
      return function(x) return x * #o end, function() class.__len = function() return 2 end end
    end,
    ["getmetatable(o).__pairs"] = function(o)
      local class = getmetatable(setmetatable(o, {}))
      return function(x)
        for _, factor in pairs(o) do x = x * factor end
        return x
      end, function() class.__pairs = function() return next, { 2 } end end
    end,
    ["getmetatable(o).__eq"] = function(o)
      local class = getmetatable(setmetatable(o, {}))
      return function(x) return x * (o == {} and 2 or 1) end, function() class.__eq = function() return true end end
    end,
    ["getmetatable(o).__shr"] = function(o)
      local class, other = getmetatable(setmetatable(o, {})), setmetatable({}, { __shr = function() return 1 end })
      return function(x) return x * (o >> other) end, function() class.__shr = function() return 2 end end
    end,
    ["o.__mul"] = function(o) -- the class of an object that the function makes
      o.__mul = function(_, x) return x * 2 end
      return function(x) return setmetatable({}, o) * x end, function() o.__mul = function(_, x) return x end end
    end,
    ["o.__newindex"] = function(o)
      return function(x)
        local made = setmetatable({}, o)
        made.factor = 2
        return x * (made.factor or 1)
      end, function() o.__newindex = {} end
    end,
    ["o.from"] = function(o)
      o.from = 1
      local own = {}
      return function(x)
        own.from = o.from + 1
        return x * own.from
      end, function() o.from = 2 end
    end,
    ["o.inside"] = function(o)
      o.inside = 1
      return function(x) return x * coroutine.wrap(function() return o.inside end)() end, function() o.inside = 2 end
    end,
    ["gain"] = function(o) return load("return ... * (gain or 1)", "", "t", o), function() o.gain = 2 end end,
  }) do
    it("a change to " .. name, function()
      local fn, change = case {}
      local g, before = kiln.graph(fn, tensor { 1 }), fn(tensor { 3 }):item()
      assert.equal(before, g(tensor { 3 }):item())
      change()
      assert.not_equal(before, fn(tensor { 3 }):item())
      check(("'%s' has changed"):format(name), g, tensor { 3 })
    end)
  end

  it("a change to a table that it returns", function()
    local settings = { limits = { 1 } }
    local g = kiln.graph(function() return settings end)
    settings.limits[1] = 2
    check("'settings.limits[1]' has changed", g)
  end)

  it("a change to what a function among its arguments uses", function()
    local layer, change = times(1)
    local g = kiln.graph(function(x, f) return f(counted(x)) end, tensor { 1 }, layer)
    change()
    check("'k' has changed", g, tensor { 1 }, layer)
  end)

  it("a number that has changed, but not one that the function never names", function()
    local rate, config = 0.5, { decay = 1, epoch = 1 }
    local function decayed(x) return x * config.decay end
    local g = kiln.graph(function(x) return decayed(counted(x)) * rate end, tensor { 1 })
    config.epoch = 2
    assert.same({ 3 }, g(tensor { 3 }):totable())
    config.decay = 2
    check("'config.decay' has changed", g, tensor { 1 })
    config.decay, rate = 1, 0.25
    check("'rate' has changed", g, tensor { 1 })
  end)
end)
