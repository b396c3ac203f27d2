return {
  { "widens a signed char to unsigned short", 2 * 65535, [[
    long f(int a) { signed char s = -a; unsigned short u = s; return (unsigned short)s + u; }]] },
  { "narrows an assignment before ?: tests it", 7, "int f(int a) { unsigned char c; return (c = 256 * a) ?: 7; }" },
  { "divides the smallest integer by -1", -2147483648, [[
    int f(int a) { int least = -2147483647 - a; return least / -1 + least % -1; }]] },
  { "refuses a cast to a union", 5, "union u { int i; float x; }; int f(int a) { return ((union u)5).i; }",
    refused = "a cast to a struct or union is not supported" },
}
