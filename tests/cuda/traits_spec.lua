-- What NVRTC's description of a type leaves out: an enum's underlying type, and a declared alignment.
local kiln = require "kiln"
local support = require "support"
local cuda = require "cuda.helpers"

local it = cuda.with_device(it, pending)
local raises, zeros, values = support.raises, cuda.zeros, cuda.values
local ONE = { grid = 1, block = 1 }

describe("an enum in CUDA", function()
  local op = kiln.op { cuda = [[
    #include <stdint.h>
    enum class Byte : unsigned char { A };
    enum class Small : signed char { A };
    namespace ns { enum Word : uint32_t { W }; }
    template <class T> struct Box { enum class Kind : T { A } kinds[2][1]; };
    struct Base { enum : unsigned short { N } flags; };
    struct Derived : Base { Box<uint8_t> box; };
    class Closed { enum Hidden : uint8_t { H }; };
    __device__ Byte byte = (Byte)200;
    __device__ Small small = (Small)-100;
    __device__ Derived whole;
    __global__ void pass(long long *out, const Byte a, ns::Word b) { out[0] = (long long)a, out[1] = b; }
    __global__ void members(long long *out, Derived d) { out[0] = d.flags, out[1] = (long long)d.box.kinds[1][0]; }
    enum class Pixel : uint8_t {};
    __global__ void first(long long *out, const Pixel *p) { *out = (long long)*p; }
    __global__ void first(long long *out, const float *p) {}
  ]] }

  it("is read with its underlying type", function()
    assert.same({ 200, -100 }, { op:load().byte, op:load().small })
  end)

  it("takes that type's values, and no others", function()
    local m, out = op:load(), zeros(2, "int64")
    m.pass(ONE)(out, 255, 4000000000)
    assert.same({ 255, 4000000000 }, values(out))
    raises(function() m.pass(ONE)(out, -1, 0) end, "argument 2 'a'")
    raises(function() m.pass(ONE)(out, 0, -1) end, "argument 3 'b'")
    m.members(ONE)(out, { flags = 65535, box = { kinds = { { 0 }, { 250 } } } })
    assert.same({ 65535, 250 }, values(out))
    m.first(ONE)(out, cuda.device({ 222 }, "uint8"))
    assert.equal(222, values(out)[1])
  end)
end)

describe("a pointer to an aligned struct", function()
  local op = kiln.op { cuda = [[
    struct __align__(16) Quad { float a, b, c, d; };
    struct Member { alignas(8) float a; float b; };
    typedef struct { float a, b; } __attribute__((aligned(8))) Trailing;
    struct Plain { float a, b, c, d; };
    typedef float real __attribute__((aligned(4)));
    namespace ns { template <class T, int N> struct alignas(sizeof(T) * N) Pack { T v[N]; }; }
    struct Arguments { Quad *quads; };
    __global__ void quad(Quad *p) { p[0] = p[1]; }
    __global__ void unused(const Member *p) {}
    __global__ void trailing(Trailing *p) { p[0] = p[1]; }
    __global__ void plain(Plain *p, real *) { p[0] = p[1]; }
    __global__ void inside(Arguments a) { a.quads[0] = a.quads[1]; }
    template <int N> __global__ void packed(ns::Pack<float, N> *p) { p[0] = p[1]; }
    template <class P> __global__ void any(P *p) { p[0] = p[1]; }
    template <class P> __global__ void twin(P *p) { p[0] = p[1]; }
    template <class P> __global__ void twin(P *p, int) {}
    __global__ void overloaded(Quad *p) { p[0] = p[1]; }
    __global__ void overloaded(int *p, int) {}
  ]] }

  local function from(offset)
    return kiln.arange(16, "float32"):to("cuda"):slice(0, offset, offset + 8)
  end

  it("is checked before the launch", function()
    local m = op:load()
    for name, align in pairs({
      quad = 16, unused = 8, trailing = 8, overloaded = 16, ["packed<2>"] = 8, ["any<ns::Pack<float, 4>>"] = 16,
      ["twin<ns::Pack<float, 2>>(ns::Pack<float, 2> *)"] = 8,
    }) do
      raises(function() m[name](ONE)(from(align // 8)) end, "argument 1 'p'", ("not aligned to %d bytes"):format(align))
      m[name](ONE)(from(align // 4))
    end
    raises(function() m.inside(ONE) { quads = from(1) } end, "not aligned to 16 bytes")
    raises(function() m.quad(ONE)(kiln.cast(m, "Quad *", kiln.ptr(from(1)))) end, "not aligned to 16 bytes")
  end)

  it("asks no more than was declared", function()
    local x = from(1)
    op:load().plain(ONE)(x, x)
    assert.same({ 5, 6, 7, 8, 5, 6, 7, 8 }, values(x))
  end)
end)
