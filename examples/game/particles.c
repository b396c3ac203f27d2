/* Edit and save this while the game runs. Its variables keep their values, even if the struct gains a field.
 */
#include <kiln/op.h>

#include "particle.h"

#define GRAVITY 300.0f
#define BOUNCE 0.55f
#define SPREAD 260.0f

long score; /* particles launched */
struct {
  float x, wind;
} fountain = {WIDTH / 2.0f, 0};

static void launch(particle *p) {
  score++;
  float across = engine_random() + engine_random() - 1;
  *p = (particle){fountain.x, HEIGHT - 1, SPREAD * across,
                  -380 - 170 * engine_random() * (1 - across * across)};
}

void update(particle *particles KILN_LEN(count), int count, float seconds) {
  for (particle *p = particles; p < particles + count; p++) {
    p->vy += GRAVITY * seconds;
    p->vx += fountain.wind * seconds;
    p->x += p->vx * seconds;
    p->y += p->vy * seconds;
    if (p->y >= HEIGHT) p->y = HEIGHT - 1, p->vy *= -BOUNCE;
    if (p->x < 0 || p->x >= WIDTH || p->y < -HEIGHT || (p->y == HEIGHT - 1 && p->vy > -60)) launch(p);
  }
}
