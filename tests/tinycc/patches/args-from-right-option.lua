return {
  { "arguments keep their places", 123, [[
    static int digits(int a, int b, int c) { return 100 * a + 10 * b + c; }
    int f(int a) { return digits(a, a + 1, a + 2); }]] },
}
