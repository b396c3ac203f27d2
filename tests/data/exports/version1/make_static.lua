local kiln = require "kiln"

kiln.op {
  name = "halves",
  cflags = "-g0 -fno-ident",
  c = [[
    #include <kiln/op.h>
    kiln_status halve(float *x KILN_LEN(n), int n) {
      if (n == 0) return kiln_fail("nothing to halve");
      while (n--) x[n] /= 2;
      return KILN_OK;
    }]],
  wrap = function(native)
    return { halved = function(x) native.halve(x, #x) return x end }
  end,
}:export("../version1.a")
