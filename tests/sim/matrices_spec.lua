-- The tensor-core instructions, against plain products and the PTX manual's fragment layouts.
local cases = require "sim.cases"
local helpers = require "cuda.helpers"
local kiln = require "kiln"
local support = require "support"

local it, list = cases.it, cases.list
local PATH = support.source_dir .. "/tests/sim/matrices.cu"

-- The product that matrices.cu computes, row after row.
local function product(m, n, depth, span, least, term)
  return list(m * n, function(index)
    local row, column = index // n, index % n
    local sum = row * 3 - column
    for k = 0, depth - 1 do
      local a = (row * 5 + k * 3 + row * k // 3) % span + least
      local b = (k + column * 7 + k * column // 5) % span + least
      sum = sum + (term == "xor" and a ~ b or a * b)
    end
    return sum
  end)
end

local sources, wmma, mma = { '#include "matrices.cu"' }, {}, {}

local function add_wmma(m, n, k, factor, stored, sum)
  -- Unsigned bytes run up to 255, where a sign would show.
  local least = factor == "unsigned char" and 249 or -3
  for _, layouts in ipairs({ "row_major, col_major, row_major", "col_major, row_major, col_major" }) do
    local arguments = table.concat({ m, n, k, factor, stored, sum, layouts }, ", ")
    wmma[#wmma + 1] = { title = arguments, expected = product(m, n, k, 7, least) }
    sources[#sources + 1] = ("__global__ void wmma%d(int *out) { wmma_product<%s>(out, %d); }")
      :format(#wmma, arguments, least)
  end
end

for _, shape in ipairs({ { 16, 16 }, { 32, 8 }, { 8, 32 } }) do
  for _, types in ipairs({
    { "half", "half" }, { "half", "float" }, { "__nv_bfloat16", "float" }, { "signed char", "int" },
    { "unsigned char", "int" },
  }) do
    add_wmma(shape[1], shape[2], 16, types[1], types[1], types[2])
  end
end
add_wmma(16, 16, 8, "precision::tf32", "float", "float")
add_wmma(8, 8, 4, "double", "double", "double")

-- For each PTX type: its bits, and the C expression for the bits of the integer `v`.
local ELEMENTS = {
  f16 = { 16, "__half_as_ushort((float)v)" },
  bf16 = { 16, "__bfloat16_as_ushort((float)v)" },
  tf32 = { 32, "__float_as_uint(v)" },
  f32 = { 32, "__float_as_uint(v)", back = "__uint_as_float(v)" },
  f64 = { 64, "__double_as_longlong(v)", back = "__longlong_as_double(v)" },
  s32 = { 32, "(unsigned)v", back = "v" },
  s8 = { 8, "v & 255" },
  u8 = { 8, "v & 255", least = 249 },
  s4 = { 4, "v & 15" },
  u4 = { 4, "v & 15", least = 9 },
  b1 = { 1, "v", least = 0, span = 2 },
}
ELEMENTS.f16.back = "(float)__ushort_as_half(v)"

-- With the manual's groupID as `group`, and its threadID_in_group as `member`.
local MMA_KERNEL = [[
__global__ void mma$number(int *out) {
  const int group = threadIdx.x / 4, member = threadIdx.x % 4, run = $run, down = $m / 8;
  $word a[4] = {}, b[2] = {}, c[4] = {};
  for (int i = 0; i < $m * $k / 32; i++) {
    int v = left(group + i / run % down * 8, (i / run / down * 4 + member) * run + i % run, $span, $least);
    a[i / run] |= ($word)($factor) << i % run * $bits;
  }
  for (int i = 0; i < 8 * $k / 32; i++) {
    int v = right((i / run * 4 + member) * run + i % run, group, $span, $least);
    b[i / run] |= ($word)($factor) << i % run * $bits;
  }
  for (int i = 0; i < 2 * down; i++) {
    int v = addend(group + i / 2 * 8, member * 2 + i % 2);
    c[i / $packed] |= ($word)($sum) << i % $packed * 16;
  }
  asm volatile("$instruction" : "+$r"(c[0]), "+$r"(c[1]), "+$r"(c[2]), "+$r"(c[3])
               : "$r"(a[0]), "$r"(a[1]), "$r"(a[2]), "$r"(a[3]), "$r"(b[0]), "$r"(b[1]));
  for (int i = 0; i < 2 * down; i++) {
    $word v = c[i / $packed] >> i % $packed * 16;
    out[(group + i / 2 * 8) * 8 + member * 2 + i % 2] = $back;
  }
}]]

local function braces(first, count)
  return "{" .. table.concat(list(count, function(index) return "%" .. first + index end), ", ") .. "}"
end

local function add_mma(shape, factor, sum, term)
  local m, k = shape:match("^m(%d+)n8k(%d+)$")
  m, k = math.tointeger(m), math.tointeger(k)
  local element = ELEMENTS[factor]
  local run, packed = math.max(32 // element[1], 1), sum == "f16" and 2 or 1
  local name = ("mma.sync.aligned.%s.row.col.%s.%s.%s.%s"):format(shape, sum, factor, factor, sum)
    .. (term and "." .. term .. ".popc" or "")
  local sums, a, b = braces(0, m // 4 // packed), braces(4, m * k // 32 // run), braces(8, k // 4 // run)
  local span, least = element.span or 7, element.least or -3
  mma[#mma + 1] = { title = name, expected = product(m, 8, k, span, least, term) }
  sources[#sources + 1] = MMA_KERNEL:gsub("%$(%a+)", {
    number = #mma, m = m, k = k, run = run, packed = packed, bits = element[1] % 64, span = span, least = least,
    word = sum == "f64" and "unsigned long long" or "unsigned", r = sum == "f64" and "l" or "r",
    factor = element[2], sum = ELEMENTS[sum][2], back = ELEMENTS[sum].back,
    instruction = ("%s %s, %s, %s, %s;"):format(name, sums, a, b, sums),
  })
end

for _, family in ipairs({
  { "m16n8k8 m16n8k16", "f16", "f16" }, { "m16n8k8 m16n8k16", "f16 bf16", "f32" }, { "m16n8k4 m16n8k8", "tf32", "f32" },
  { "m8n8k4", "f64", "f64" }, { "m8n8k16 m16n8k16 m16n8k32", "s8 u8", "s32" },
  { "m8n8k32 m16n8k32 m16n8k64", "s4 u4", "s32" }, { "m8n8k128 m16n8k256", "b1", "s32", "xor" },
  { "m16n8k128", "b1", "s32", "and" },
}) do
  for shape in family[1]:gmatch("%S+") do
    for factor in family[2]:gmatch("%S+") do add_mma(shape, factor, family[3], family[4]) end
  end
end

local module

local function run(name, count, threads)
  module = module or kiln.load {
    name = "matrices", cuda = table.concat(sources, "\n"), include_dirs = { support.source_dir .. "/tests/sim" },
  }
  return cases.run(module[name], { grid = 1, block = threads or 32 }, count)
end

describe("wmma on the simulator", function()
  it("multiplies in every shape, type and layout", function()
    for number, case in ipairs(wmma) do
      assert.same(case.expected, run("wmma" .. number, #case.expected), case.title)
    end
  end)

  it("multiplies elements of less than a byte", function()
    assert.same(product(8, 8, 32, 7, -3), { table.unpack(run("wmma_nibbles", 128), 1, 64) })
    assert.same(product(8, 8, 128, 2, 0, "xor"), { table.unpack(run("wmma_bits", 128), 1, 64) })
  end)

  -- The places are those of the loads that NVIDIA's assembler makes for sm_80.
  it("gives each lane the elements that sm_80 gives it", function()
    local function holds(name, count, place)
      assert.same(list(32 * count, function(index)
        local lane = index // count
        local row, column = place(lane // 4, lane % 4 * 2 + index % 2, index % count // 2)
        return row * 100 + column
      end), run(name, 32 * count), name)
    end
    local function square(group, pair, tile) return group + tile % 2 * 8, pair + tile // 2 % 2 * 8 end
    holds("holds_a", 16, square)
    holds("holds_b", 16, function(group, pair, tile) return pair + tile % 2 * 8, group + tile // 2 % 2 * 8 end)
    holds("holds_square", 8, square)
    holds("holds_tall", 8, function(group, pair, tile) return group + tile * 8, pair end)
    holds("holds_wide", 8, function(group, pair, tile) return pair, group + tile * 8 end)
  end)

  it("lets uninitialised rows be multiplied if their results are dropped", function()
    assert.same(list(80, function() return 32 end), run("masked_rows", 80))
  end)
end)

describe("mma on the simulator", function()
  it("multiplies in every shape and type", function()
    for number, case in ipairs(mma) do assert.same(case.expected, run("mma" .. number, #case.expected), case.title) end
  end)

  it("makes four products of m8n8k4 halves", function()
    local once = product(32, 8, 4, 7, -3)
    assert.same(table.move(once, 1, 256, 257, once), run("quad_products", 512))
  end)

  it("rounds to tf32, ignores a factor's other bits, and clamps only when told", function()
    local next_after_one = 0x3f802000
    assert.same({ next_after_one, next_after_one, 0x7fffffff, -0x80000001 + 16 * 255 }, run("edges", 4))
  end)

  it("loads and transposes tiles", function()
    assert.same(list(32 * 7, function(index)
      local lane, slot = index // 7, index % 7
      local group, pair = lane // 4, lane % 4 * 2
      local first = slot < 4 and slot * 64 + group * 8 + pair or slot % 2 * 64 + pair * 8 + group
      return first | (first + (slot < 4 and 1 or 8)) << 16
    end), run("loads_tiles", 32 * 7))
  end)
end)

describe("the simulator reports a tensor-core kernel's", function()
  for _, fault in ipairs({
    { "past_the_end", 32, "out-of-bounds write of 8 bytes at offset 16384" },
    { "odd_stride", 32, "misaligned wmma matrix", "its stride is 72 bytes" },
    { "own_addresses", 32, "needs one address and one stride, and lanes 0 and 1 differ" },
    { "one_tile_for_two", 64, "global-memory race" },
    { "half_a_warp", 64, "needs all 32 lanes of a warp, and lane 16 has ended" },
    { "uninitialised_row", 32, "uninitialised shared memory in the shared variable 'a'" },
    { "tile_without_barrier", 64, "shared-memory race" },
    { "misaligned_row", 32, "thread (1, 0, 0): misaligned row for ldmatrix" },
    { "sparse", 32, "does not support the instruction 'mma.sp." },
  }) do
    it(fault[1], function()
      local ran, report = pcall(run, fault[1], 4096, fault[2])
      assert.is_false(ran)
      helpers.has(report, table.unpack(fault, 3))
      local before = support.read(PATH):match("^(.*)// " .. fault[1] .. "\n")
      helpers.has(report, "matrices.cu:" .. helpers.count(before, "\n") + 1)
    end)
  end
end)
