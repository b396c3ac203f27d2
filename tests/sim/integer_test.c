// Integer and bit instructions against the host's arithmetic, or a loop over bits as the PTX manual defines
// them.
#include "sim/arithmetic.h"

static const uint64_t edges[] = {0,
                                 1,
                                 2,
                                 7,
                                 16,
                                 31,
                                 32,
                                 33,
                                 63,
                                 64,
                                 0x80,
                                 0x7fff,
                                 0x8000,
                                 0x800000,
                                 0x7fffffff,
                                 0x80000000,
                                 0xffffffff,
                                 0x100000001,
                                 0x89abcdef12345678,
                                 INT64_MAX,
                                 (uint64_t)INT64_MIN,
                                 (uint64_t)-5,
                                 UINT64_MAX};

typedef __int128 Wide;

#define S16(x) ((int64_t)(int16_t)(x))
#define S32(x) ((int64_t)(int32_t)(x))
#define S64(x) ((int64_t)(x))
#define U16(x) ((uint64_t)(uint16_t)(x))
#define U32(x) ((uint64_t)(uint32_t)(x))
#define S24(x) (S32((x) << 8) >> 8)
#define IS(code, expected) CHECK(edges, code, expected)

static Wide clamp(Wide value, Wide least, Wide most) {
  return value < least ? least : value > most ? most : value;
}

TEST(arithmetic) {
  IS("add.s16 %h0, %h1, %h2", a + b);
  IS("add.s64 %d0, %d1, %d2", a + b);
  IS("sub.s32 %r0, %r1, %r2", a - b);
  IS("add.sat.s32 %r0, %r1, %r2", clamp(S32(a) + S32(b), INT32_MIN, INT32_MAX));
  IS("sub.sat.s32 %r0, %r1, %r2", clamp(S32(a) - S32(b), INT32_MIN, INT32_MAX));
  IS("add.s16x2 %r0, %r1, %r2", U16(a + b) | ((a >> 16) + (b >> 16)) << 16);
  IS("neg.s64 %d0, %d1", 0 - a);
  IS("abs.s32 %r0, %r1", llabs(S32(a)));
  IS("mul.lo.s32 %r0, %r1, %r2", S32(a) * S32(b));
  IS("mul.lo.s64 %d0, %d1, %d2", (a * b));
  IS("mul.hi.s32 %r0, %r1, %r2", S32(a) * S32(b) >> 32);
  IS("mul.hi.u32 %r0, %r1, %r2", U32(a) * U32(b) >> 32);
  IS("mul.hi.s64 %d0, %d1, %d2", (Wide)S64(a) * S64(b) >> 64);
  IS("mul.hi.u64 %d0, %d1, %d2", (unsigned __int128)a * b >> 64);
  IS("mul.wide.s32 %d0, %r1, %r2", S32(a) * S32(b));
  IS("mul.wide.u32 %d0, %r1, %r2", U32(a) * U32(b));
  IS("mul.wide.u16 %r0, %h1, %h2", U16(a) * U16(b));
  IS("mad.lo.s32 %r0, %r1, %r2, %r3", (a * b) + c);
  IS("mad.wide.s32 %d0, %r1, %r2, %d3", (uint64_t)(S32(a) * S32(b)) + c);
  IS("mad.hi.sat.s32 %r0, %r1, %r2, %r3", clamp((S32(a) * S32(b) >> 32) + S32(c), INT32_MIN, INT32_MAX));
  IS("mul24.lo.s32 %r0, %r1, %r2", S24(a) * S24(b));
  IS("mad24.hi.u32 %r0, %r1, %r2, %r3", ((a & 0xffffff) * (b & 0xffffff) >> 16) + c);
  IS("sad.s32 %r0, %r1, %r2, %r3", (uint64_t)llabs(S32(a) - S32(b)) + c);
  IS("min.s32 %r0, %r1, %r2", S32(a) < S32(b) ? a : b);
  IS("max.s32 %r0, %r1, %r2", S32(a) > S32(b) ? a : b);
  IS("min.u16 %h0, %h1, %h2", U16(a) < U16(b) ? a : b);
  IS("max.u64 %d0, %d1, %d2", a > b ? a : b);
  IS("max.relu.s32 %r0, %r1, %r2", clamp(S32(a) > S32(b) ? S32(a) : S32(b), 0, INT32_MAX));
  IS("dp2a.hi.s32.u32 %r0, %r1, %r2, %r3",
     c + (uint64_t)(S16(a) * (uint8_t)(b >> 16) + S16(a >> 16) * (uint8_t)(b >> 24)));
}

TEST(division_never_traps) {
  IS("div.s32 %r0, %r1, %r2", S32(b) ? S32(a) / S32(b) : -1);
  IS("rem.s32 %r0, %r1, %r2", S32(b) ? S32(a) % S32(b) : -1);
  IS("div.u32 %r0, %r1, %r2", U32(b) ? U32(a) / U32(b) : UINT64_MAX);
  IS("div.u16 %h0, %h1, %h2", U16(b) ? U16(a) / U16(b) : UINT64_MAX);
  IS("div.s64 %d0, %d1, %d2", b ? (Wide)S64(a) / S64(b) : -1);
  IS("rem.s64 %d0, %d1, %d2", b ? (Wide)S64(a) % S64(b) : -1);
  IS("div.u64 %d0, %d1, %d2", b ? a / b : UINT64_MAX);
  IS("rem.u32 %r0, %r1, %r2", U32(b) ? U32(a) % U32(b) : UINT64_MAX);
  IS("rem.u64 %d0, %d1, %d2", b ? a % b : UINT64_MAX);
}

#define HALVES "mov.b64 {%r4, %r5}, %d1; mov.b64 {%r6, %r7}, %d2;"

TEST(carry_chains) {
  IS(HALVES "add.cc.u32 %r4, %r4, %r6; addc.u32 %r5, %r5, %r7; mov.b64 %d0, {%r4, %r5}", a + b);
  IS(HALVES "sub.cc.u32 %r4, %r4, %r6; subc.u32 %r5, %r5, %r7; mov.b64 %d0, {%r4, %r5}", a - b);
  IS("add.cc.u64 %d4, %d1, %d2; addc.cc.u64 %d4, %d3, 0; addc.u64 %d0, 0, 0", a + b < a && c == UINT64_MAX);
  IS("mov.b64 {%r4, %r5}, %d3; mad.lo.cc.u32 %r4, %r1, %r2, %r4; madc.hi.u32 %r5, %r1, %r2, %r5; mov.b64 "
     "%d0, {%r4, %r5}",
     U32(a) * U32(b) + c);
}

static uint64_t bit(uint64_t value, uint64_t index) {
  return value >> index & 1;
}

static uint64_t extracted(uint64_t value, uint64_t position, uint64_t length, unsigned top, bool is_signed) {
  uint64_t sign = is_signed && length ? bit(value, position + length - 1 < top ? position + length - 1 : top)
                                      : 0,
           result = 0;
  for (unsigned i = 0; i <= top; i++)
    result |= (i < length && position + i <= top ? bit(value, position + i) : sign) << i;
  return result;
}

static uint64_t inserted(uint64_t field, uint64_t value, uint64_t position, uint64_t length) {
  for (unsigned i = 0; i < length && position + i < 64; i++)
    value ^= (bit(value, position + i) ^ bit(field, i)) << (position + i);
  return value;
}

static uint64_t reversed(uint64_t value, unsigned bits) {
  uint64_t result = 0;
  for (unsigned i = 0; i < bits; i++) result = result << 1 | bit(value, i);
  return result;
}

static int top_bit(uint64_t value) {
  int index = -1;
  for (; value; value >>= 1) index++;
  return index;
}

// Result byte i is source byte (first + i * step) mod 8, kept between `least` and `most`.
static uint64_t bytes_from(uint64_t a, uint64_t b, int first, int step, int least, int most) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++)
    result |= ((b << 32 | U32(a)) >> 8 * (int)clamp((first + i * step) & 7, least, most) & 255) << 8 * i;
  return result;
}

static uint64_t permuted(uint64_t a, uint64_t b, uint64_t selectors) {
  uint64_t result = 0;
  for (int i = 0; i < 4; i++, selectors >>= 4) {
    uint64_t byte = bytes_from(a, b, selectors & 7, 0, 0, 7) & 255;
    result |= (bit(selectors, 3) ? (bit(byte, 7) ? 255 : 0) : byte) << 8 * i;
  }
  return result;
}

TEST(bits) {
  IS("and.b64 %d0, %d1, %d2", (a & b));
  IS("or.b16 %h0, %h1, %h2", a | b);
  IS("xor.b32 %r0, %r1, %r2", a ^ b);
  IS("not.b32 %r0, %r1", ~a);
  IS("cnot.b32 %r0, %r1", !U32(a));
  IS("lop3.b32 %r0, %r1, %r2, %r3, 0x1A", ((a & b) | c) ^ a);
  IS("shl.b32 %r0, %r1, %r2", U32(b) < 32 ? a << U32(b) : 0);
  IS("shl.b64 %d0, %d1, %r2", U32(b) < 64 ? a << U32(b) : 0);
  IS("shr.u16 %h0, %h1, %r2", U32(b) < 16 ? U16(a) >> U32(b) : 0);
  IS("shr.u32 %r0, %r1, %r2", U32(b) < 32 ? U32(a) >> U32(b) : 0);
  IS("shr.s16 %h0, %h1, %r2", S16(a) >> (int)clamp(U32(b), 0, 15));
  IS("shr.s32 %r0, %r1, %r2", S32(a) >> (int)clamp(U32(b), 0, 31));
  IS("shr.s64 %d0, %d1, %r2", S64(a) >> (int)clamp(U32(b), 0, 63));
  IS("shf.l.wrap.b32 %r0, %r1, %r2, %r3", U32(b) << (c & 31) | U32(a) >> (32 - (c & 31)));
  IS("shf.r.clamp.b32 %r0, %r1, %r2, %r3", U32(c) >= 32 ? b : U32(b) << (32 - U32(c)) | U32(a) >> U32(c));
  IS("popc.b32 %r0, %r1", __builtin_popcount((unsigned)a));
  IS("clz.b32 %r0, %r1", 31 - top_bit(U32(a)));
  IS("clz.b64 %r0, %d1", 63 - top_bit(a));
  IS("brev.b32 %r0, %r1", reversed(a, 32));
  IS("brev.b64 %d0, %d1", reversed(a, 64));
  IS("bfind.s32 %r0, %r1", top_bit(U32(S32(a) < 0 ? ~a : a)));
  IS("bfind.shiftamt.u32 %r0, %r1", U32(a) ? 31 - top_bit(U32(a)) : -1);
  IS("fns.b32 %r0, %r1, 0, 1", __builtin_ffs((int)a) - 1);
  IS("fns.b32 %r0, %r1, 31, -1", top_bit(U32(a)));
  IS("bfe.u32 %r0, %r1, %r2, %r3", extracted(a, b & 255, c & 255, 31, false));
  IS("bfe.s32 %r0, %r1, %r2, %r3", extracted(a, b & 255, c & 255, 31, true));
  IS("bfe.s64 %d0, %d1, %r2, %r3", extracted(a, b & 255, c & 255, 63, true));
  IS("bfi.b64 %d0, %d1, 0x0f0f0f0f0f0f0f0f, %r2, %r3", inserted(a, 0x0f0f0f0f0f0f0f0f, b & 255, c & 255));
  IS("bmsk.clamp.b32 %r0, %r1, %r2", inserted(UINT64_MAX, 0, U32(a), U32(b)));
  IS("szext.wrap.s32 %r0, %r1, %r2", extracted(a, 0, b & 31, 31, true));
  IS("prmt.b32 %r0, %r1, %r2, %r3", permuted(a, b, c));
  IS("prmt.b32.f4e %r0, %r1, %r2, %r3", bytes_from(a, b, c & 3, 1, 0, 7));
  IS("prmt.b32.b4e %r0, %r1, %r2, %r3", bytes_from(a, b, c & 3, -1, 0, 7));
  IS("prmt.b32.rc8 %r0, %r1, %r2, %r3", bytes_from(a, b, c & 3, 0, 0, 7));
  IS("prmt.b32.ecl %r0, %r1, %r2, %r3", bytes_from(a, b, 0, 1, c & 3, 3));
  IS("prmt.b32.ecr %r0, %r1, %r2, %r3", bytes_from(a, b, 0, 1, 0, c & 3));
  IS("mov.b64 %d0, {%h1, %h2, %h3, %h1}", U16(a) | U16(b) << 16 | U16(c) << 32 | a << 48);
}

TEST(comparisons_and_conversions) {
  IS("setp.lt.s32 %p0, %r1, %r2", S32(a) < S32(b));
  IS("setp.ge.u32 %p0, %r1, %r2", U32(a) >= U32(b));
  IS("setp.ne.s16 %p0, %h1, %h2", S16(a) != S16(b));
  IS("setp.le.s64 %p0, %d1, %d2", S64(a) <= S64(b));
  IS("setp.hi.u64 %p0, %d1, %d2", a > b);
  IS("setp.eq.b32 %p1, %r3, 0; setp.gt.and.s32 %p2|%p0, %r1, %r2, !%p1", S32(a) <= S32(b) && U32(c));
  IS("set.lt.u32.s32 %r0, %r1, %r2", S32(a) < S32(b) ? -1 : 0);
  IS("setp.eq.b32 %p1, %r3, 0; selp.b64 %d0, %d1, %d2, %p1", U32(c) ? b : a);
  IS("slct.b32.s32 %r0, %r1, %r2, %r3", S32(c) >= 0 ? a : b);
  IS("cvt.s64.s32 %d0, %r1", S32(a));
  IS("cvt.u64.u32 %d0, %r1", U32(a));
  IS("cvt.u32.s16 %r0, %h1", S16(a));
  IS("cvt.s8.u32 %r0, %r1", (int8_t)a);
  IS("cvt.sat.u8.s32 %r0, %r1", clamp(S32(a), 0, 255));
  IS("cvt.sat.s32.u64 %r0, %d1", clamp(a, 0, INT32_MAX));
  IS("cvt.sat.s16.s64 %h0, %d1", clamp(S64(a), INT16_MIN, INT16_MAX));
  IS("cvt.pack.sat.u16.s32 %r0, %r1, %r2", clamp(S32(a), 0, 65535) << 16 | clamp(S32(b), 0, 65535));
}

// Leaves what an atomic stored in register 0.
#define ATOMIC32(operation) "st.b32 [%data], %r1; " operation "; ld.b32 %r0, [%data]; st.b32 [%data], %r1"

TEST(atomics) {
  IS(ATOMIC32("red.global.add.u32 [%data], %r2"), a + b);
  IS(ATOMIC32("atom.global.sys.min.s32 %r4, [%data], %r2"), S32(a) < S32(b) ? a : b);
  IS(ATOMIC32("atom.max.u32 %r4, [%data], %r2"), U32(a) > U32(b) ? a : b);
  IS(ATOMIC32("atom.inc.u32 %r4, [%data], %r2"), U32(a) >= U32(b) ? 0 : a + 1);
  IS(ATOMIC32("atom.dec.u32 %r4, [%data], %r2"), !U32(a) || U32(a) > U32(b) ? b : a - 1);
  IS(ATOMIC32("atom.xor.acq_rel.cta.b32 %r4, [%data], %r2"), a ^ b);
  IS(ATOMIC32("atom.global.sys.and.b32 %r4, [%data], %r2"), (a & b));
  IS(ATOMIC32("atom.global.sys.or.b32 %r4, [%data], %r2"), a | b);
  IS(ATOMIC32("atom.global.sys.max.s32 %r4, [%data], %r2"), S32(a) > S32(b) ? a : b);
  IS(ATOMIC32("atom.global.sys.exch.b32 %r4, [%data], %r2"), b);
  IS(ATOMIC32("atom.cas.b32 %r4, [%data], %r2, %r3"), U32(a) == U32(b) ? c : a);
  IS("atom.exch.b64 %d0, [%data], %d2; st.b64 [%data], %d1", a);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      SIM_TEST(arithmetic), SIM_TEST(division_never_traps),        SIM_TEST(carry_chains),
      SIM_TEST(bits),       SIM_TEST(comparisons_and_conversions), SIM_TEST(atomics)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
