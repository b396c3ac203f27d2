-- Pooling and alignment of regions of a feature map. Rows of `rois` are batch index, x1, y1, x2, y2.
local kiln = require "kiln"
local options = dofile(kiln.op {}.root .. "/../common/options.lua")

local FLOATS = { "float32", "float64" }
local MAX_CELLS = (1 << 31) - 1 -- argmax is int32
local MAX_SAMPLING_RATIO = 1024
local THREAD_CHANNELS = 4 -- as in roi.cu

local function integer_within(value, low, high)
  value = type(value) == "number" and math.tointeger(value)
  return value and value >= low and value <= high and value or nil
end

local function check_size(op, size)
  local sides = type(size) == "table" and size or { size, size }
  local down, across = integer_within(sides[1], 1, MAX_CELLS), integer_within(sides[2], 1, MAX_CELLS)
  if down and across and #sides == 2 and down * across <= MAX_CELLS then return down, across end
  local shown = {}
  for index, side in ipairs(sides) do shown[index] = options.describe(side) end
  local got = sides == size and shown[1] and "{ " .. table.concat(shown, ", ") .. " }" or options.describe(size)
  error(("%s: 'size' must be { h, w }, positive integers with a product below 2^31, got %s"):format(op, got), 0)
end

---Checks what both functions take, and returns the contiguous tensors and the sizes that native code needs.
local function prepare(native, op, x, rois, size, scale)
  local check = kiln.checker(op)
  x = check("x", x, { "B", "C", "H", "W" }, FLOATS)
  rois = check("rois", rois, { "R", 5 }, { x.dtype })
  local down, across = check_size(op, size)
  if type(scale) ~= "number" or not (scale > 0 and scale < math.huge) then
    options.refuse(op, "scale", "a positive, finite number", scale)
  end
  if check.H * check.W > MAX_CELLS then options.refuse(op, "x", "below 2^31 cells a channel", check.H * check.W) end
  options.check(op, native.roi_check_batch, rois:to("cpu"), check.R, check.B)
  local shape, device = { check.R, check.C, down, across }, x.device
  return x, rois, {
    input = x.shape,
    new_output = function(dtype) return options.result(op, "'x', 'rois' and 'size'", shape, dtype, device) end,
    threads = check.R * ((check.C + THREAD_CHANNELS - 1) // THREAD_CHANNELS) * down * across,
    sizes = { check.B, check.C, check.H, check.W, check.R, down, across },
  }
end

local function check_sampling(given)
  local chosen = options.read("roi_align", given, { sampling_ratio = -1, aligned = false })
  local ratio = integer_within(chosen.sampling_ratio, -1, MAX_SAMPLING_RATIO)
  if not ratio then
    local expected = "an integer from -1 to " .. MAX_SAMPLING_RATIO
    options.refuse("roi_align", "sampling_ratio", expected, chosen.sampling_ratio)
  end
  if type(chosen.aligned) ~= "boolean" then
    options.refuse("roi_align", "aligned", "true or false", chosen.aligned)
  end
  return ratio, chosen.aligned
end

---The CPU writes every element of a gradient; the device adds to it.
local function new_gradient(plan, dy)
  return (dy.device == "cpu" and kiln.empty or kiln.zeros)(plan.input, dy.dtype, dy.device)
end

local function wrap(native)
  local pool_forward = kiln.by_device(native, "roi_pool_forward")
  local pool_backward = kiln.by_device(native, "roi_pool_backward")
  local align_forward = kiln.by_device(native, "roi_align_forward")
  local align_backward = kiln.by_device(native, "roi_align_backward")
  local M = {}

  ---The largest value in each bin of each region, and its cell y * W + x, both [R, C, h, w].
  ---@type fun(x: kiln.Tensor, rois: kiln.Tensor, size: integer[]|integer, scale: number): kiln.Tensor, kiln.Tensor
  M.roi_pool = kiln.differentiable {
    name = "roi_pool",
    forward = function(ctx, features, regions, size, scale)
      local x, rois, plan = prepare(native, "roi_pool", features, regions, size, scale)
      local y, argmax = plan.new_output(x.dtype), plan.new_output("int32")
      table.insert(plan.sizes, scale)
      pool_forward(plan.threads, x, rois, y, argmax, table.unpack(plan.sizes))
      ctx:save(rois, argmax)
      ctx.plan = plan
      return y, argmax
    end,
    backward = function(ctx, dy)
      local plan, rois, argmax = ctx.plan, ctx:saved()
      local dx = new_gradient(plan, dy)
      pool_backward(plan.threads, dy, rois, argmax, dx, table.unpack(plan.sizes, 1, 7))
      return dx, nil, nil, nil
    end,
  }

  local align = kiln.differentiable {
    name = "roi_align",
    forward = function(ctx, features, regions, size, scale, sampling_ratio, aligned)
      local x, rois, plan = prepare(native, "roi_align", features, regions, size, scale)
      local y = plan.new_output(x.dtype)
      table.move({ scale, sampling_ratio, aligned }, 1, 3, #plan.sizes + 1, plan.sizes)
      align_forward(plan.threads, x, rois, y, table.unpack(plan.sizes))
      ctx:save(rois)
      ctx.plan = plan
      return y
    end,
    backward = function(ctx, dy)
      if ctx.needs_grad[2] then error("roi_align: it has no gradient for 'rois'; pass rois:detach()", 0) end
      local plan, rois = ctx.plan, ctx:saved()
      local dx = new_gradient(plan, dy)
      align_backward(plan.threads, dy, rois, dx, table.unpack(plan.sizes))
      return dx, nil, nil, nil, nil, nil
    end,
  }

  ---The mean of bilinear samples in each bin of each region.
  ---@param x kiln.Tensor [B, C, H, W]
  ---@param rois kiln.Tensor [R, 5]
  ---@param size integer[]|integer { h, w }
  ---@param scale number from the regions' coordinates to cells
  ---@param given { sampling_ratio: integer?, aligned: boolean? }?
  ---@return kiln.Tensor y [R, C, h, w]
  function M.roi_align(x, rois, size, scale, given)
    return align(x, rois, size, scale, check_sampling(given))
  end

  return options.limit_arguments(M, { roi_pool = 4, roi_align = 5 })
end

return kiln.op {
  name = "roi",
  sources = { "pool.c", "align.c", "roi.cu" },
  dtypes = FLOATS,
  cuda_flags = { "--fmad=false" }, -- the device must round as the CPU does, to sample the same cells
  lua_files = { "../common/options.lua" },
  wrap = wrap,
}
