return {
  { "packing and warnings from a macro", 58, [[
    #define PRAGMA(text) _Pragma(#text)
    #define TIGHT(declaration) PRAGMA(pack(push, 1)) declaration; PRAGMA(pack(pop))
    _Pragma("GCC diagnostic ignored \"-Wunused\"")
    TIGHT(struct tight { char c; int n; }) struct loose { char c; int n; };
    int f(int a) { return 10 * sizeof(struct tight) + sizeof(struct loose); }]] },
  { "push_macro", 1, [[
    #define N 1
    _Pragma("push_macro(\"N\")")
    #undef N
    _Pragma("pop_macro(\"N\")")
    int f(int a) { return N; }]], refused = "is not supported" },
}
