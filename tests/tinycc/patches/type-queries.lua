return {
  { "ignores the qualifiers of an array", 10, [[
    typedef const int row[3];
    int f(int a) {
      return 10 * __builtin_types_compatible_p(row, int[3]) + __builtin_types_compatible_p(row *, int (*)[3]);
    }]] },
  { "refuses _Generic on a bit-field", 2, [[
    int f(int a) { struct { int n : 3; } s = { 0 }; return _Generic(s.n, long: 1, default: 2); }]],
    refused = "_Generic on a bit-field" },
}
