-- Timing and tuning on remote machines.
local helpers = require "remote.helpers"
local kiln = require "kiln"
local support = require "support"

describe("kiln.time_evaluator", function()
  it("runs its loop on the far side, whatever is timed", function()
    local box <close> = helpers.open()
    local m, calls_here = box:load { compiler = "tcc", c = "int count; void tick(void) { count++; }" }, 0
    local timing = kiln.time_evaluator(m.tick, { number = 4, repeats = 3 })()
    assert.same({ 13, 3, "box", "cpu" }, { m.count, #timing.results, timing.machine, timing.device })
    assert.matches("TinyCC", tostring(timing))
    local function step(x)
      calls_here = calls_here + 1
      m.tick()
      return x + 1
    end
    assert.equal("box", kiln.time_evaluator(step, { number = 5 })(box:tensor { 1 }).machine)
    assert.same({ 13 + 1 + 6, 1 + 6 }, { m.count, calls_here })
    assert.is_nil(kiln.time_evaluator(step, { number = 5, here = true })(1).machine)
    assert.is_nil(kiln.time_evaluator(function() calls_here = calls_here + 1 end, { number = 2 })().machine)
    assert.equal(1 + 6 + 6 + 3, calls_here)
    local gpu = box:device("cuda")
    assert.equal("cuda:0", box:run(function() return kiln.ones(1, "float32", gpu).device end))
    local before = kiln.set_device(gpu)
    local ok, on_default = pcall(kiln.time_evaluator(function() return kiln.ones(4) * 2 end, { number = 1 }))
    kiln.set_device(before)
    assert.same({ true, "cuda:0" }, { ok, on_default.device })
  end)
end)

describe("kiln.tune on several machines", function()
  -- The greater DELAY is, the slower; 0 gives a wrong answer, and DOOMED kills a machine whose environment says so.
  local op = kiln.op { name = "search", compiler = "tcc", c = helpers.SIGNALS .. [[
    int twice(int x) {
      if (getenv("DOOMED")) kill(getpid(), SIGKILL);
      usleep(DELAY * 1000);
      return DELAY ? 2 * x : 0;
    }
  ]] }

  local function tune(on, key)
    local seen = {}
    return kiln.tune(op, {
      on = on, key = key, defines = { DELAY = { 60, 0, 1, 70 } }, timing = { number = 1, repeats = 3 },
      setup = function() return 21 end, run = function(m, _, x) return m.twice(x) end,
      reference = function(x) return x + x end,
      progress = function(trial, index, count) seen[index] = ("%s %d"):format(trial.machine, count) end,
    }), seen
  end

  it("shares the candidates, and remembers the winner", function()
    local a <close>, b = helpers.open { name = "a" }, helpers.open { name = "b" }
    local best, seen = tune { a, b }
    assert.same({ 1, 10, "a" }, { best.defines.DELAY, best.module.twice(5), kiln.info(best.module).machine })
    assert.equal("its output differs from the reference", best.trials[2].skipped)
    table.sort(seen)
    assert.same({ "a 4", "b 4" }, { seen[1], seen[4] })
    assert.is_true(tune(b).remembered)
    b:close()
  end)

  it("finishes when a machine dies, unless it was the last", function()
    local doomed <close> = helpers.open({ name = "doomed" }, nil, { "DOOMED=1" })
    local sound <close> = helpers.open { name = "sound" }
    local best, seen = tune({ doomed, sound }, "one dies")
    assert.same({ 1, { "sound 4", "sound 4", "sound 4", "sound 4" } }, { best.defines.DELAY, seen })
    assert.is_number(best.trials[1].time)
    local last <close> = helpers.open({ name = "last" }, nil, { "DOOMED=1" })
    support.raises(function() tune(last, "all die") end, "every machine was lost, the last while trying DELAY=60,",
      "last: the connection is lost")
  end)

  it("refuses machines that differ", function()
    local a <close> = helpers.open { name = "a" }
    local b <close> = helpers.open({ name = "b" }, nil, { "KILN_CC=/absent" })
    support.raises(function()
      kiln.tune({ c = "int f;" }, { on = { a, b }, run = function(m) return m.f end, reference = 0 })
    end, "the machines must be alike")
    support.raises(function() tune { "host" } end, "expected a machine from kiln.remote")
  end)
end)
