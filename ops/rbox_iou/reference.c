/* The plain definition that the tuned code is tested against: one rectangle, clipped by the other's sides. */
#include <kiln/op.h>
#include <math.h>

typedef struct polygon {
  double x[64], y[64];
  int count;
} polygon;

static void outline(const double *box, const double *origin, polygon *corners) {
  corners->count = 4;
  for (int i = 0; i < 4; i++) {
    double u = (i == 0 || i == 3 ? -box[2] : box[2]) / 2, v = (i < 2 ? -box[3] : box[3]) / 2;
    corners->x[i] = box[0] - origin[0] + u * cos(box[4]) - v * sin(box[4]);
    corners->y[i] = box[1] - origin[1] + u * sin(box[4]) + v * cos(box[4]);
  }
}

/* Keeps the part of `shape` on the left of one side of `window`. */
static void clip(polygon *shape, const polygon *window, int side) {
  double x = window->x[side], y = window->y[side];
  double dx = window->x[(side + 1) % 4] - x, dy = window->y[(side + 1) % 4] - y;
  polygon whole = *shape;
  shape->count = 0;
  for (int i = 0; i < whole.count; i++) {
    int j = (i + 1) % whole.count;
    double here = dx * (whole.y[i] - y) - dy * (whole.x[i] - x);
    double next = dx * (whole.y[j] - y) - dy * (whole.x[j] - x);
    if (here >= 0) {
      shape->x[shape->count] = whole.x[i];
      shape->y[shape->count++] = whole.y[i];
    }
    if ((here >= 0) != (next >= 0)) {
      shape->x[shape->count] = whole.x[i] + (whole.x[j] - whole.x[i]) * here / (here - next);
      shape->y[shape->count++] = whole.y[i] + (whole.y[j] - whole.y[i]) * here / (here - next);
    }
  }
}

/* The IoU, or else the shared area, of two boxes given as centre x, centre y, width, height, angle. */
double rbox_overlap(const double *a KILN_LEN(5), const double *b KILN_LEN(5), int as_iou) {
  for (int i = 0; i < 5; i++) {
    if (a[i] * 0 != 0 || b[i] * 0 != 0) return NAN;
  }
  if (a[2] <= 0 || b[2] <= 0 || a[2] * a[3] < 1e-14 || b[2] * b[3] < 1e-14) return 0;
  polygon shape, window;
  outline(a, a, &shape);
  outline(b, a, &window);
  for (int side = 0; side < 4; side++) clip(&shape, &window, side);
  double shared = 0;
  for (int i = 0; i < shape.count; i++) {
    int j = (i + 1) % shape.count;
    shared += (shape.x[i] * shape.y[j] - shape.x[j] * shape.y[i]) / 2;
  }
  return as_iou ? shared / (a[2] * a[3] + b[2] * b[3] - shared) : shared;
}

void rbox_iou(const double *a KILN_LEN(n * 5), int n, const double *b KILN_LEN(m * 5), int m,
              double *iou KILN_LEN(n * m)) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < m; j++) iou[i * m + j] = rbox_overlap(a + 5 * i, b + 5 * j, 1);
}
