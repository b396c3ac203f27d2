return {
  { "tokens that meet where a macro ends stay apart", 31, [[
    #define ID(x) x
    #define OVER /
    int f(int a) { int six = 6, *p = &six; return 18 OVER*p * 10 + (ID(-)-a); }]] },
  { "a pragma's words are not macros", 5, [[
    #define push 1
    #pragma pack(push, 1)
    struct s { char c; int n; };
    int f(int a) { return sizeof(struct s); }]] },
}
