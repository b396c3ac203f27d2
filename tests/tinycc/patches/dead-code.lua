return {
  { "keeps what follows constants in || and &&", 111, [[
    int f(int a) {
      int r = 0;
      if ((a > 5 || 1) || ((a > 2 && 1) || 1)) r += 1;
      if (!(0 && ((a || 0) && a))) r += 10;
      r += 1 || ((a && 1) || a) ? 100 : 0;
      return r;
    }]] },
  { "keeps the branch after a condition that always jumps", 7, [[
    static int same(int x) { return x; }
    int f(int a) { return (a ? 0 : 0) ? same(3) : same(7); }]] },
  { "keeps what follows an operand that does not return", 8, [[
    _Noreturn void abort(void);
    static int same(int x) { return x; }
    int f(int a) { return (a || (abort(), a > 1)) + same(7); }]] },
}
