local ROW = "struct row { int cells[40]; };\n"

return {
  { "locals of the same names", 8, ROW .. [[
    int f(int a) {
      int memmove = 2, memset = 3;
      struct row x = { { a, 2, 3 } }, y;
      y = x;
      return y.cells[2] + y.cells[39] + memmove + memset;
    }]] },
  { "a static of the same name, defined later", 7, ROW .. [[
    static int third(int a) { struct row x = { { a, 2, 3 } }, y = x; return y.cells[2] + y.cells[39]; }
    static int memmove = 4;
    int f(int a) { return third(a) + memmove; }]] },
  { "an undeclared call after the compiler's own", 1, [[
    int f(int a) { char text[64] = { 0 }; return (char *)memset(text, a, 8) == text; }]] },
}
