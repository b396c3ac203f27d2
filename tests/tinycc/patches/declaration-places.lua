return {
  { "takes a typedef in an unnamed bit-field, and an assertion among members", 2, [[
    typedef unsigned char byte;
    struct s { byte : 7; _Static_assert(sizeof(byte) << 32, "a byte"); byte b : 2; };
    int f(int a) { return sizeof(struct s); }]] },
  { "takes a declaration or an attribute after a label", 6, [[
    int f(int a) {
      switch (a) {
      case 0: __attribute__((fallthrough));
      case 1: int twice = 2 * a; a = twice;
      }
      if (!a) skipped: a = 9;
      last: int three = 3;
      return a * ({ inner: three; });
    }]] },
}
