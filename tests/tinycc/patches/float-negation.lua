return {
  { "the sign of NaN and zero", 63, [[
    #include <math.h>
    #define FLIPS(T, value) ({ volatile T x = value; T y = -x; !signbit(x) != !signbit(y); })
    int f(int a) {
      static const float constant = -NAN;
      return FLIPS(float, NAN) + 2 * FLIPS(double, NAN) + 4 * FLIPS(long double, NAN)
        + 8 * FLIPS(double, 0.0) + 16 * FLIPS(float, -0.0f) + 32 * !!signbit(constant);
    }]] },
}
