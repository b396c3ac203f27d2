local kiln = require "kiln"
local m = kiln.load { c = "int square(int x) { return x * x; }" }

local timing = kiln.time_evaluator(m.square, { repeats = 5, min_repeat_ms = 1 })(12)
print(#timing.results, kiln.info(m).tier)  --> 5	cc

local best = kiln.tune({
  c = "void fill(float *y, int n) { for (int i = 0; i < n; i += STEP) y[i] = 1; }",
}, {
  defines = { STEP = { 1, 2 } },
  setup = function() return kiln.zeros({ 64 }) end,
  run = function(module, config, y)
    module.fill(y, 64)
    return y
  end,
  reference = kiln.ones({ 64 }),
  progress = false,
})
print(best.defines.STEP, best.trials[2].skipped)  --> 1	its output differs from the reference
