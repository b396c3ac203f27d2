/* A module with state of every kind: external and static variables, and a static local. */
enum { COUNT = 2048 };

long bounces;
static float position[COUNT], speed[COUNT];

static float next_random(void) {
  static unsigned seed = 1;
  seed = seed * 1664525u + 1013904223u;
  return (float)(seed >> 8) / (1 << 24);
}

void simulate(int steps) {
  for (int step = 0; step < steps; step++) {
    for (int i = 0; i < COUNT; i++) position[i] += speed[i] -= 0.001F;
    for (int i = step % 8; i < COUNT; i += 8) {
      if (position[i] >= 0) continue;
      position[i] = 0;
      speed[i] = next_random();
      bounces++;
    }
  }
}
