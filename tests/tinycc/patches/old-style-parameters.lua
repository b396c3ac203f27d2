return {
  { "float and narrow parameters", 1.5 + 44 + 65535 + 1, [[
    static double g(x, c, s, b) float x; char c; unsigned short s; _Bool b; { return x + c + s + b; }
    double f(int a) { return g(1.5f, 300, -a, 1); }]] },
  { "a prototype comes first", 4.5, [[
    static double promoted(double, int), exact(float, long);
    static double promoted(x, c) float x; char c; { return x + c; }
    static double exact(x, n) float x; long n; { return x + n; }
    double f(int a) { return promoted(2, 257) + exact(2.5, -a); }]] },
}
