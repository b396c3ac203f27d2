return {
  { "a comparison outlives a block with branches", 11, [[
    static int other(void) { return 7; }
    int f(int a) { return (a > 0) + ({ int n = 10; if (a > 5) n = other(); n; }); }]] },
}
