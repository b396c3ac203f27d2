-- The Lua side of non-maximum suppression: its threshold, and the launches of the kernels in suppress.cuh.
local kiln = require "kiln"
local options = dofile(kiln.op {}.root .. "/options.lua")

local M = {}

local WARP, STRIPE, SORT_TILE, BOUNDS_WORDS = 32, 1024, 128, 6 -- as in suppress.cuh and its headers
local MARK_BLOCK = 128

---Raises unless `iou` can be a threshold.
---@param op string
---@param iou any
function M.check_threshold(op, iou)
  if type(iou) == "number" and iou >= 0 and iou <= 1 then return end
  options.refuse(op, "iou", "a number from 0 to 1", iou)
end

local function groups_of(size, count)
  return (count + size - 1) // size
end

local function whole_warps(count)
  return groups_of(WARP, count) * WARP
end

---The order of `n` items, by the keys that the kernel `sort_tiles` gives them.
local function sort(kernel, sort_tiles, items, n)
  local keys <close>, order = kiln.empty({ n }, "uint64", items.device), kiln.empty({ n }, "int32", items.device)
  kernel(sort_tiles) { grid = groups_of(SORT_TILE, n), block = SORT_TILE }(items, n, keys, order)
  local spare_keys <close> = kiln.empty_like(keys)
  local from, to, spare_order, run = keys, spare_keys, kiln.empty_like(order), SORT_TILE
  while run < n do
    kernel "sort_merge_runs" { n = n }(from, order, n, run, to, spare_order)
    from, order, to, spare_order, run = to, spare_order, from, order, run * 2
  end
  spare_order:free()
  return order
end

---The tree of bounds_tree.cuh over `n` bounds, whose order along its curve is `order`.
local function build_tree(kernel, bounds, order, n)
  local levels, nodes = { whole_warps(n) }, whole_warps(n)
  while levels[#levels] > WARP do
    table.insert(levels, whole_warps(levels[#levels] // WARP))
    nodes = nodes + levels[#levels]
  end
  local tree, first = kiln.empty({ nodes * BOUNDS_WORDS }, "uint32", bounds.device), 0
  kernel "tree_fill_leaves" { n = levels[1] }(bounds, order, n, tree)
  for level = 1, #levels - 1 do
    kernel "tree_fill_level" { n = levels[level], block = WARP * WARP }(tree, first, levels[level])
    first = first + levels[level]
  end
  return tree
end

---A kind of box on the device.
---@class kiln.SuppressRule
---@field name string its kernels, made from the bodies in suppress.cuh, are NAME_prepare, NAME_mark and NAME_strike
---@field words integer the size of a prepared box, in 4-byte words
---@field prepare fun(kernel: function, ...: any) calls the launched NAME_prepare, with the boxes before `...`

---Suppresses on the device, and returns the survivors' indices, best first.
---@param native table a module that includes suppress.cuh
---@param rule kiln.SuppressRule
---@param scores kiln.Tensor
---@param ... any the last arguments of NAME_mark and NAME_strike
---@return kiln.Tensor
function M.on_device(native, rule, scores, ...)
  -- Most of the kernels take no tensor that shows the boxes' dtype.
  local function kernel(name) return native[("%s<%s>"):format(name, scores.dtype)] end
  local n, device = #scores, scores.device
  local keep = kiln.empty({ n }, "int64", device)
  if n == 0 then return keep end
  local order <close> = sort(kernel, "suppress_sort_tiles", scores, n)
  local ranked <close> = kiln.empty({ whole_warps(n) * rule.words }, "uint32", device)
  local bounds <close> = kiln.empty({ whole_warps(n) * BOUNDS_WORDS }, "uint32", device)
  local struck <close> = kiln.empty({ n }, "bool", device)
  rule.prepare(kernel(rule.name .. "_prepare") { n = n }, order, n, ranked, bounds, struck)

  local ranks <close> = n > STRIPE and sort(kernel, "tree_sort_tiles", bounds, n)
  local tree <close> = ranks and build_tree(kernel, bounds, ranks, n)
  local marks <close> = kiln.empty({ WARP, STRIPE }, "uint32", device)
  local kept <close> = kiln.empty({ groups_of(STRIPE, n) }, "int32", device)
  local mark, sweep, strike = kernel(rule.name .. "_mark"), kernel "suppress_sweep", kernel(rule.name .. "_strike")
  for first = 0, n - 1, STRIPE do
    local size = math.min(STRIPE, n - first)
    local grid = { groups_of(MARK_BLOCK, size), groups_of(WARP, size) }
    mark { grid = grid, block = MARK_BLOCK }(ranked, n, first, struck, marks, ...)
    sweep { grid = 1, block = whole_warps(size) }(marks, order, n, first, struck, keep, kept)
    if first + size < n then strike { n = STRIPE * WARP }(ranked, n, first, struck, tree, ranks, ...) end
  end
  return keep:slice(0, 0, kept:slice(0, #kept - 1, #kept):item())
end

return M
