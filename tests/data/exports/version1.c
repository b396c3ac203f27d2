#include <kiln/op.h>

#define THREE 3

struct pair {
  int x;
  double y;
};

double apply(double (*function)(struct pair)) {
  return function((struct pair){THREE, 2.5});
}

kiln_scalar sum(const kiln_scalar *values KILN_LEN(n), int n) {
  kiln_scalar total = 0;
  if (n == 0) kiln_fail("empty");
  for (int i = 0; i < n; i++) total += values[i];
  return total;
}
