/* Four shapes of a long call, each with one size. */
#ifdef MATMUL /* counted loops */
void run(const float *a, const float *b, float *c, int n) {
  for (int i = 0; i < n; i++)
    for (int k = 0; k < n; k++)
      for (int j = 0; j < n; j++) c[i * n + j] += a[i * n + k] * b[k * n + j];
}

#elif defined MANDELBROT /* an inner loop that depends on the data */
void run(const float *a, const float *b, float *c, int n) {
  for (int i = 0; i < n; i++) {
    for (int j = 0; j < n; j++) {
      float real = 3.0f * (float)j / (float)n - 2 * a[0], imaginary = 2.0f * (float)i / (float)n - b[0];
      float x = 0, y = 0;
      int k = 0;
      for (; k < 256 && x * x + y * y < 4; k++) {
        float next = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next;
      }
      c[i * n + j] = (float)k;
    }
  }
}

#elif defined QUEENS /* recursion */
static int place(int all, int columns, int left, int right) {
  int count = columns == all;
  for (int open = all & ~(columns | left | right); open; open &= open - 1) {
    int bit = open & -open;
    count += place(all, columns | bit, (left | bit) << 1, (right | bit) >> 1);
  }
  return count;
}

void run(const float *a, const float *b, float *c, int n) {
  c[0] = a[0] * b[0] * (float)place((1 << n) - 1, 0, 0, 0);
}

#else /* a step that is repeated until the result settles */
static int relax(const float *restrict from, float *restrict to, int n) {
  int moved = 0;
  for (int i = 1; i < n - 1; i++) {
    for (int j = 1; j < n - 1; j++) {
      int at = i * n + j;
      to[at] = (from[at - 1] + from[at + 1] + from[at - n] + from[at + n]) / 4;
      moved += from[at] - to[at] > 1e-4f;
    }
  }
  return moved;
}

void run(float *a, const float *b, float *c, int n) {
  for (int i = 0; i < n * n; i++) a[i] = c[i] = i < n ? 0 : b[i]; /* one cold edge */
  while (relax(a, c, n) + relax(c, a, n) > 0) continue;
}
#endif
