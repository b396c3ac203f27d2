-- Native calls and launches beside the gradient graph: a gradient is right, or backward raises and names the call.
local kiln = require "kiln"
local raises = require("support").raises

local C = [[
  #include <kiln/op.h>
  struct job { const double *x; double *y; };
  const double *input;
  static void *data(const kiln_tensor *t) { return t->data; }
  void square(const double *x, double *y, int n) { for (int i = 0; i < n; i++) y[i] = x[i] * x[i]; }
  void square_view(const kiln_tensor *x, const kiln_tensor *y) { square(data(x), data(y), 3); }
  void square_list(const kiln_tensor **both) { square_view(both[0], both[1]); }
  void square_job(const struct job *job) { square(job->x, job->y, 3); }
  void square_new(const double *x) { square(x, data(kiln_output(KILN_FLOAT64, KILN_DEVICE_CPU, 1, &(int64_t){3})), 3); }
  static double own[3];
  double *square_own(const double *x) { square(x, own, 3); return own; }
  void square_out(const double *x, double **y) { *y = square_own(x); }
  struct job square_record(const double *x) { return (struct job){x, square_own(x)}; }
  void sign(const double *x, int *y) { for (int i = 0; i < 3; i++) y[i] = x[i] > 1; }
  double first(double *x) { return x[0]; }
  double first_view(const kiln_tensor *t) { return *(double *)t->data; }
  void launch(const char *kernel, const kiln_tensor *x, const kiln_tensor *y) {
    void *from = x->data, *to = y->data;
    kiln_launch(kernel, (kiln_launch_config){.grid = {1, 1, 1}, .block = {3, 1, 1}}, (void *[]){&from, &to});
  }
]]
local CUDA = [[
  __constant__ double factors[3];
  __device__ const double *source;
  __global__ void square_cuda(const double *x, double *y) { y[threadIdx.x] = x[threadIdx.x] * x[threadIdx.x]; }
  __global__ void careless_cuda(double *x, double *y) { y[threadIdx.x] = x[threadIdx.x]; }
]]

local function vector(device, ...)
  return kiln.tensor(... and { ... } or { 0, 0, 0 }, "float64", device)
end

local function weights(device)
  local w = vector(device, 1, 2, 3)
  w.requires_grad = true
  return w
end

local function gradient_of(w)
  return w.grad:to("cpu"):totable()
end

require("support.tiers")("a native call", function(load)
  local m = load { c = C, cuda = CUDA }
  local three = { grid = 1, block = 3 }

  it("is named when the loss depends on memory that it has handed back", function()
    local squares = {
      square_own = m.square_own,
      square_record = function(x) return m.square_record(x).y end,
      square_out = function(x)
        local box = kiln.new(m, "double *")
        m.square_out(x, box)
        return box[0]
      end,
    }
    for name, square in pairs(squares) do
      local w = weights("cpu")
      raises(function() (kiln.view(square(w), { 3 }) + w):sum():backward() end, "no gradient passes through " .. name);
      (kiln.view(kiln.no_grad(square, w), { 3 }) * w):sum():backward()
      assert.same({ 1, 4, 9 }, gradient_of(w))
    end
  end)

  -- Each sets y to the squares of x.
  local routes = {
    { "cpu", "square", function(x, y) m.square(x, y, 3) end },
    { "cpu", "square", function(x, y) m.square(kiln.ptr(x), kiln.ptr(y), 3) end },
    { "cpu", "square_view", m.square_view },
    { "cpu", "square_list", function(x, y) m.square_list({ x, y }) end },
    { "cpu", "square_job", function(x, y) m.square_job({ x = x, y = y }) end },
    { "cpu", "square_job", function(x, y) m.square_job(kiln.new(m, "struct job", { x = x, y = y })) end },
    { "cuda", "square_cuda", function(x, y) m.square_cuda(three)(x, y) end },
    { "cuda", "launch", function(x, y) m.launch("square_cuda", x, y) end },
  }
  for index, route in ipairs(routes) do
    local device, name, square = table.unpack(route)

    it(("is named when a gradient would have to pass through it: %d, %s"):format(index, name), function()
      local w, y = weights(device), vector(device)
      square(w, y)
      raises(function() (y:sum() + w:sum()):backward() end, "no gradient passes through " .. name)
      raises(function() y:sum():backward() end, name)
      raises(function() (w * (2 * y:clone()):mean():to("float32")):sum():backward() end, name)
      assert.is_nil(w.grad);
      (w * y:detach()):sum():backward()
      assert.same({ 1, 4, 9 }, gradient_of(w))
    end)

    it(("loses nothing under no_grad, or with a detached input: %d, %s"):format(index, name), function()
      local w, y, z = weights(device), vector(device), vector(device)
      kiln.no_grad(square, w, y)
      square(w:detach(), z);
      (w * (y + z)):sum():backward()
      assert.same({ 2, 8, 18 }, gradient_of(w))
    end)

    it(("may read a saved tensor, but not write to it: %d, %s"):format(index, name), function()
      local w, x = weights(device), vector(device, 4, 5, 6)
      local loss = (w * x):sum()
      square(x, vector(device))
      loss:backward()
      assert.same({ 4, 5, 6 }, gradient_of(w))
      loss = (w * x):sum()
      square(vector(device, 1, 1, 1), x)
      raises(function() loss:backward() end, "has been written to")
    end)
  end

  it("is named with the parameter that spoilt a gradient", function()
    local w, x = weights(), vector("cpu", 4, 5, 6)
    local loss = (w * x):sum()
    m.first(x)
    raises(function() loss:backward() end, "first was given it as argument 1 'x', which is not const")
    loss = (w * x):sum()
    m.square_view(vector(), x)
    raises(function() loss:backward() end, "square_view wrote to it through argument 2 'y'")
    local doubled = w * 2
    m.first(doubled)
    raises(function() doubled:sum():backward() end, "before it was used", "first was given it as argument 1 'x'")
    w, x = weights("cuda"), vector("cuda", 4, 5, 6)
    loss = (w * x):sum()
    m.launch("careless_cuda", x, vector("cuda"))
    loss:backward()
    loss = (w * x):sum()
    m.careless_cuda(three)(x, vector("cuda"))
    raises(function() loss:backward() end, "careless_cuda was given it as argument 1 'x'")
  end)

  it("passes a lost gradient on, and to its outputs and C values", function()
    local w, y, z, array = weights(), vector(), vector(), kiln.new(m, "double[3]")
    m.square(w, y, 3)
    m.square_view(y, z)
    m.square(w, array, 3)
    local twice = kiln.differentiable {
      forward = function(_, a, b) return a + b end,
      backward = function(_, dy) return dy, dy end,
    }
    for _, lost in ipairs({ z, m.square_new(w), kiln.view(array, 3), vector():copy(y), y:to("cuda"):to("cpu") }) do
      raises(function() (lost + w):sum():backward() end, "no gradient passes through square")
      raises(function() twice(w, lost):sum():backward() end, "no gradient passes through square")
    end
  end)

  it("loses no gradient in integers, in other rows, or in what has been overwritten since", function()
    local w, mask, rows, y = weights(), kiln.zeros(3, "int32"), kiln.ones({ 2, 3 }, "float64"), vector()
    m.sign(w, mask)
    m.square(w, rows[0], 3)
    m.square(w, y, 3)
    assert.equal(1, m.first_view(w));
    (w * (mask + rows[1] + y:fill(10))):sum():backward()
    assert.same({ 11, 12, 12 }, gradient_of(w))
  end)

  it("cannot be given a tensor that requires gradients through a global, but in a forward", function()
    for name, device in pairs({ input = "cpu", factors = "cpu", source = "cuda" }) do
      local w = weights(device)
      raises(function() m[name] = w end, name, "no gradient would come back")
      m[name] = w:detach()
      kiln.no_grad(function() m[name] = w end)
      kiln.differentiable { forward = function(_, x) m[name] = x end, backward = error }(w)
    end
  end)

  it("has a gradient inside kiln.differentiable, but only for the arguments", function()
    local w, captured = weights(), weights()
    local function with_forward(forward)
      return kiln.differentiable {
        name = "mine",
        forward = function(ctx, x)
          ctx:save(x)
          return forward(x)
        end,
        backward = function(ctx, dy) return dy * 2 * ctx:saved() end,
      }
    end
    with_forward(m.square_new)(w):sum():backward()
    assert.same({ 2, 4, 6 }, gradient_of(w))
    for _, forward in ipairs({
      function(x) return x * captured end,
      function(x) return x * captured:reshape(3) end,
      function(x) return x + m.square_new(captured) end,
      function() return captured end,
    }) do
      raises(function() with_forward(forward)(w):sum():backward() end, "forward of mine", "not one of its arguments")
    end
  end)
end)

describe("kiln.gradcheck", function()
  it("refuses to pass with nothing to compare", function()
    local empty = kiln.zeros(0, "float64")
    raises(function() kiln.gradcheck(function(x) return x * 2 end, { empty }) end, "nothing to check")
  end)
end)
