-- The greatest error of each float32 function on the CPU, against libm in double precision, over every STEP-th float.
-- Usage: kiln bench/accuracy.lua [STEP]. A step of 1 takes some minutes.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local STEP, BATCH, LIMIT = math.tointeger(arg[1] or 509), 1 << 18, 3

local native = kiln.load { compiler = "cc", c = [[
  #include <float.h>
  #include <math.h>
  #include <stdint.h>
  #include <string.h>

  void spread(float *x, int64_t n, int64_t first, int64_t step) {
    for (int64_t i = 0; i < n; i++) memcpy(&x[i], &(uint32_t){first + i * step}, sizeof *x);
  }

  /* In units of the last place. A wrong NaN, infinity or sign is infinitely far off. */
  double worst_error(const float *got, const double *exact, int64_t n) {
    double worst = 0;
    for (int64_t i = 0; i < n; i++) {
      float rounded = (float)exact[i];
      if (isnan(rounded) != isnan(got[i])) return INFINITY;
      if (isnan(rounded)) continue;
      if (!signbit(rounded) != !signbit(got[i])) return INFINITY;
      if (rounded == got[i]) continue;
      double unit = fabsf(rounded) < FLT_MIN ? 0x1p-149 : ldexp(1, ilogb(exact[i]) - 23);
      worst = fmax(worst, fabs(got[i] - exact[i]) / unit);
    }
    return worst;
  }
]] }

-- In float64, Kiln calls libm.
for _, expression in ipairs({ "x:exp()", "x:log()", "x:sqrt()", "x:rsqrt()", "x:sin()", "x:cos()", "x:tanh()",
  "x:sigmoid()", "x:erf()", "x ^ 1.75", "x ^ -7", "x ^ 101", "1.0009765625 ^ x" }) do
  local evaluate, x, worst = assert(load("local x = ... return " .. expression)), kiln.empty(BATCH), 0
  for first = 0, (1 << 32) - 1, BATCH * STEP do
    native.spread(x, BATCH, first, STEP)
    worst = math.max(worst, native.worst_error(evaluate(x), evaluate(x:to("float64")), BATCH))
  end
  bench.row(expression, ("%.2f units in the last place"):format(worst), "at most " .. LIMIT, worst <= LIMIT)
end
