return {
  { "universal names are UTF-8, and have a fixed length", 1, [[
    #include <string.h>
    int f(int a) { return !strcmp("\u00e9a\u20ac\U0001F600", "éa€😀") && L"\u00e9a"[1] == 'a'; }]] },
  { "a constant of several characters", 0x61e9, [[int f(int a) { return 'a\xe9'; }]] },
}
