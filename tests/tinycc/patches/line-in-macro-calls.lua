return {
  -- clang gives another line for the __LINE__ in the macro's body.
  { "__LINE__ as an argument is its own line", 1112, [[
    #define BOTH(a, b) (100 * a + b)
    #line 10
    int f(int a) { return BOTH(
      __LINE__,
      __LINE__
    ); }]] },
}
