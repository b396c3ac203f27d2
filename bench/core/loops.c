/* Two loops, to compare the optimised tier with the same code built ahead of time. */
void saxpy(float a, const float *x, float *y, int n, int repeats) {
  while (repeats--) {
    for (int i = 0; i < n; i++) y[i] += a * x[i];
  }
}

int mandelbrot(int size) {
  int total = 0;
  for (int point = 0; point < size * size; point++) {
    int row = point / size, steps = 0;
    double re = 3.0 * (point % size) / size - 2, im = 3.0 * row / size - 1.5, x = 0, y = 0;
    for (; steps < 100 && x * x + y * y <= 4; steps++) {
      double next = x * x - y * y + re;
      y = 2 * x * y + im;
      x = next;
    }
    total += steps;
  }
  return total;
}
