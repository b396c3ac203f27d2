return {
  { "two pushes of one definition", 11, [[
    #define N 1
    #pragma push_macro("N")
    #pragma push_macro("N")
    #undef N
    #pragma pop_macro("N")
    enum { FIRST = N };
    #undef N
    #define N 2
    #pragma pop_macro("N")
    int f(int a) { return 10 * FIRST + N; }]] },
}
