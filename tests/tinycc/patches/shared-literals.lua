local many = {}
for index = 1, 300 do many[index] = ('"s%d"'):format(index) end
many = table.concat(many, ", ")

return {
  { "equal strings have one address", 1110, [[
    static const char *volatile kept = "idle";
    static const char *state(void) { return "id" "le"; }
    static const char *name(void) { return __func__; }
    int f(int a) {
      return (kept == state()) * 1000 + (kept == "idle") * 100 + (name() == name()) * 10 + (kept == "idly"); }]] },
  { "arrays that start from equal strings do not", 195, [[
    static char a[] = "a", b[] = "a";
    int f(int n) { char c[] = "a"; a[0] += n; c[0] += n; return b[0] + *"a" + (a[0] == c[0]); }]] },
  { "many strings", 300, ([[
    static const char *volatile first[] = { %s }, *volatile second[] = { %s };
    int f(int a) { int n = 0;
      for (int i = 0; i < 300; i++) n += first[i] == second[i] && first[i] != first[(i + a) %% 300]; return n; }
  ]]):format(many, many) },
}
