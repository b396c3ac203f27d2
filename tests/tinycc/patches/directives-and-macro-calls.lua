return {
  { "#if and #define among the arguments", 4321, [[
    #define BIG 1
    #define SUM(a, b, c) (a + b + c)
    #define START 4000 + SUM
    int f(int a) { return START(a,
    #if BIG
    #define TENS 20
      TENS,
    #else
      40,
    #endif
      300); }]] },
  { "a macro's name at the end of a line, or before a slash", 23, [[
    #define half(x) ((x) / 2)
    #if !half
    #define BASE 20
    #endif
    int f(int a) {
      int half = 12;
      half /= 2;
      return half
    #ifdef BASE
        / 2 + BASE
    #endif
      ;
    }]] },
}
