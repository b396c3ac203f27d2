return {
  { "hexadecimal floats are rounded once", 1, [[
    int f(int a) {
      return 0x1.00000000000000000000p1 == 2 && 0x1.0000010000000001p0f == 0x1.000002p0f
        && 0x1.000000000000001p0L > 1 && 0x1p-16000L > 0;
    }]] },
  { "a decimal constant past long long", 16, "int f(int a) { return 16 * (9223372036854775808 > 0); }",
    refused = "an integer constant this large is not supported" },
}
