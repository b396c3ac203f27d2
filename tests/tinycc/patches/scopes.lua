return {
  { "ends a condition's declarations with its statement", 211, [[
    enum { N = 1 };
    int f(int a) {
      int n = 0;
      if (sizeof(enum { N = 2 })) n = 100 * N;
      while (!sizeof(enum { N = 3 })) ;
      if (!a) (void)sizeof(enum { N = 4 }); else n += 10 * N;
      return n + N;
    }]] },
  { "hides a tag with a bare declaration", 7, [[
    struct s { char c; };
    int f(int a) { struct s; struct s *p; struct s { char c[7]; }; return sizeof *p; }]] },
  { "hides a typedef with another", 21, [[
    int f(int a) { typedef char t; { typedef short t; a = sizeof(t); } return 10 * a + sizeof(t); }]] },
  { "reaches past locals for what is external", 56, [[
    int shared = 5;
    int six(void) { return 6; }
    int f(int a) {
      enum { shared = 1 };
      int six = 0;
      { extern int shared; int six(void); return 10 * shared + six(); }
    }]] },
  { "refuses a type that a local prototype defines", 1, [[
    enum { N = 1 };
    int f(int a) { void (*g)(enum { N = 3 } e); return N; }]], refused = "a local parameter list" },
}
