return {
  { "applies what follows brackets to the base type", 121208, [[
    int f(int a) { int (m[2])[3], ((*p))[3], (*(q))[2]; return 10000 * sizeof m[0] + 100 * sizeof *p + sizeof *q; }]] },
  { "keeps the prototype of a function that returns a function", 3, [[
    static int three(void) { return 3; }
    static int (*pick(float which))();
    int f(int a) { return pick(a)(); }
    static int (*pick(float which))() { return which == 1 ? three : 0; }]] },
  { "keeps noreturn to one declaration", 2, [[
    typedef void action(void);
    static action step;
    action abort __attribute__((noreturn));
    static int n;
    int f(int a) { step(); return n + a; }
    static void step(void) { n = 1; }]] },
  { "refuses brackets inside a variable array", 12, "int f(int a) { int (m[a])[3]; return sizeof m; }",
    refused = "brackets inside a variable-length array" },
}
