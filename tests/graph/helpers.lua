-- What the graph specs share: one compiled module, and comparison by bits.
local kiln = require "kiln"

local M = {}

local C = [=[
  #include <kiln/op.h>
  int counter = 0;
  typedef struct { float low, high; } range;
  static float *kept;
  void scale(const float *x KILN_LEN(n), float *y KILN_LEN(n), float by, int n) {
    for (int i = 0; i < n; i++) y[i] = x[i] * by;
  }
  void clip(float *x, const range *bounds, int n) {
    for (int i = 0; i < n; i++) x[i] = x[i] < bounds->low ? bounds->low : x[i] > bounds->high ? bounds->high : x[i];
  }
  void add_count(float *x) { x[0] += ++counter; }
  void add_box(float *x, float *box) { x[0] += ++*box; }
  void keep(float *x) { kept = x; }
  void read_kept(float *y) { y[0] = kept[0]; }
  float first(const float *x) { return x[0]; }
  void measure(const float *x, range *out) { out->low = x[0]; }
  void visit(float *x, float (*f)(float)) { x[0] = f(x[0]); }
  kiln_status check_positive(const float *x) { return x[0] > 0 ? KILN_OK : kiln_fail("%g is not positive", x[0]); }
  void crash_on_zero(const float *x) { if (x[0] == 0) *(volatile int *)8 = 1; }
  void write_at(float *y, const float *at) { y[(int)at[0]] = 1; }
  void some(const float *x) { int64_t n = x[0]; kiln_output(KILN_INT64, KILN_DEVICE_CPU, 1, &n); }
]=]

local module

function M.module()
  module = module or kiln.load { c = C }
  return module
end

-- Every element as text that shows each bit of it.
local function flatten(value, out)
  if type(value) == "table" then
    for _, item in ipairs(value) do flatten(item, out) end
  else
    out[#out + 1] = math.type(value) == "float" and ("%a"):format(value) or tostring(value)
  end
  return out
end

function M.bits(tensor)
  return ("%s [%s] %s: %s"):format(tensor.dtype, table.concat(tensor.shape, ", "), tensor.device,
    table.concat(flatten(tensor:totable(), {}), " "))
end

function M.tracked(values, device)
  local tensor = kiln.tensor(values, "float32", device)
  tensor.requires_grad = true
  return tensor
end

-- Checks that the action raises, with each of the pieces in its message.
function M.refuses(pieces, action, ...)
  local ok, problem = pcall(action, ...)
  assert(not ok, "it did not raise")
  for _, piece in ipairs(type(pieces) == "table" and pieces or { pieces }) do
    assert(tostring(problem):find(piece, 1, true), ("expected '%s' in: %s"):format(piece, problem))
  end
end

return M
