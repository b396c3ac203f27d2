return {
  { "gives a const struct's array const elements", 2, [[
    int f(int a) { const struct { int v[2]; } s = { 0 }; return _Generic(s.v, int *: 1, const int *: 2); }]] },
}
