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

/* The engine calls the handler from its own loop. */
typedef void click_handler(int x, int y);
void engine_on_click(click_handler *handler);

#endif
