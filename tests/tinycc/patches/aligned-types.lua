return {
  { "aligns the type, and not a pointer to it", 163216, [[
    typedef int wide __attribute__((aligned(16)));
    struct with_pointer { char c; wide *p; };
    struct with_value { char c; wide v; };
    int f(int a) { return 10000 * sizeof(struct with_pointer) + 100 * sizeof(struct with_value) + _Alignof(wide); }]] },
  { "lowers an alignment", 97, [[
    typedef double loose __attribute__((aligned(1)));
    struct s { char c; loose v; };
    int f(int a) { struct s s = { 1, 3.5 }; loose twice = s.v * 2; return 10 * sizeof s + twice; }]] },
  { "gives the alignment of a variable or a member", 320104, [[
    static struct { int n; } whole __attribute__((aligned(64)));
    int f(int a) {
      _Alignas(32) char local;
      struct __attribute__((packed)) { char c; int n; } tight;
      return 10000 * __alignof__(local) + 100 * __alignof__(tight.n) + __alignof__(whole.n);
    }]] },
  { "passes an argument as its plain type", 7, [[
    typedef struct { long v[3]; } triple;
    typedef triple aligned_triple __attribute__((aligned(32)));
    long last(triple a, aligned_triple b);
    long f(int a) { aligned_triple t = { { 5, 6, 7 } }; return last(t, t); }]],
    other = "typedef struct { long v[3]; } triple; long last(triple a, triple b) { return b.v[2]; }" },
}
