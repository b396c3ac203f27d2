return {
  { "lengths that name other parameters", 246, [[
    enum { n = 100 };
    static int corner(int, int, int[*][*]);
    static inline int corner(int n, int m, int a[n][m]) { m = 0; return a[n - 1][2]; }
    static int row_size(int n, char (*rows)[2][n + 1], int a[static 1], int b[const n]) {
      return sizeof *rows * *a * *b; }
    static int outer_n(char a[][n], int n) { return sizeof *a * n; }
    int f(int a) {
      int grid[2][3] = { { 1, 2, 3 }, { 4, 5, 6 } }, ten[] = { 10 };
      int (*call)(int n, int m, int a[][m]) = corner;
      return call(2, 3, grid) + row_size(a, 0, ten, &a) + outer_n(0, 2);
    }]] },
  { "a side effect in a length", 2, refused = "side effect", [[
    static int g(int n, int a[n++]) { return n; }
    int f(int a) { return g(a, &a); }]] },
}
