/* Shared by the engine and the op. Positions are in pixels, and speeds in pixels a second. */
#ifndef PARTICLE_H
#define PARTICLE_H

#define WIDTH 960
#define HEIGHT 540

typedef struct particle {
  float x, y, vx, vy;
} particle;

/* The engine's own: a number from 0 to 1. */
float engine_random(void);

#endif
