/* A small engine: example-game SCRIPT [--report]
 *
 * It owns 100,000 particles and draws them. Moving them is left to a C op, which Kiln reloads on each save.
 * With --report it prints each frame's mean height, and stops when its input ends. */
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <SDL.h>
#include <kiln/kiln.h>
#include <lauxlib.h>

#include "particle.h"

enum { PARTICLES = 100000, FRAMES_A_SECOND = 60, PARTICLES_SLOT = 1 };

static particle particles[PARTICLES];
static uint32_t pixels[HEIGHT][WIDTH];

float engine_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (float)(state >> 40) / (1 << 24);
}

static uint32_t brighten(uint32_t pixel, int shift, uint32_t amount) {
  uint32_t room = 255 - (pixel >> shift & 255);
  return pixel + ((amount < room ? amount : room) << shift);
}

static void draw(SDL_Window *window, SDL_Surface *canvas) {
  SDL_FillRect(canvas, NULL, 0x0b0d17);
  for (const particle *p = particles; p < particles + PARTICLES; p++) {
    if (!(p->x >= 0 && p->x < WIDTH && p->y >= 0 && p->y < HEIGHT)) continue;
    uint32_t *pixel = &pixels[(int)p->y][(int)p->x];
    *pixel = brighten(brighten(brighten(*pixel, 16, 120), 8, p->vy < 0 ? 70 : 40), 0, 18);
  }
  SDL_BlitSurface(canvas, NULL, SDL_GetWindowSurface(window), NULL);
  SDL_UpdateWindowSurface(window);
}

/* Leaves the particles on the stack as a tensor, with no copy. */
static bool start_script(kiln_host *host, const char *script) {
  int64_t shape[] = {PARTICLES, sizeof(particle) / sizeof(float)};
  kiln_tensor memory = {
      .data = particles, .device = KILN_DEVICE_CPU, .ndim = 2, .dtype = KILN_FLOAT32, .shape = shape};
  return kiln_define_symbol(host, "engine_random", (void *)engine_random) == KILN_OK &&
         kiln_run_file(host, script) == KILN_OK &&
         kiln_push_tensor(host, NULL, &memory, NULL, NULL) == KILN_OK;
}

/* A mistake in the op is shown once, and the game goes on. */
static void step(kiln_host *host, bool *is_failing) {
  if (kiln_poll(host) != KILN_OK) fprintf(stderr, "%s\n", kiln_last_error(host));
  kiln_collect(host);
  lua_State *L = kiln_lua_state(host);
  lua_getglobal(L, "frame");
  lua_pushvalue(L, PARTICLES_SLOT);
  lua_pushnumber(L, 1.0 / FRAMES_A_SECOND);
  bool has_failed = lua_pcall(L, 2, 0, 0) != LUA_OK;
  if (has_failed && !*is_failing) fprintf(stderr, "%s\n", lua_tostring(L, -1));
  *is_failing = has_failed;
  lua_settop(L, PARTICLES_SLOT);
}

static bool report(void) {
  double sum = 0;
  for (int i = 0; i < PARTICLES; i++) sum += HEIGHT - particles[i].y;
  printf("height %.1f\n", sum / PARTICLES);
  return fflush(stdout) == 0 && poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) == 0;
}

static void play(kiln_host *host, SDL_Window *window, SDL_Surface *canvas, bool reports) {
  bool is_failing = false;
  while (!SDL_QuitRequested() && (!reports || report())) {
    uint32_t started = SDL_GetTicks();
    SDL_FlushEvents(SDL_QUIT + 1, SDL_LASTEVENT);
    step(host, &is_failing);
    draw(window, canvas);
    uint32_t spent = SDL_GetTicks() - started;
    if (spent < 1000 / FRAMES_A_SECOND) SDL_Delay(1000 / FRAMES_A_SECOND - spent);
  }
}

int main(int count, char **arguments) {
  for (particle *p = particles; p < particles + PARTICLES; p++)
    *p = (particle){WIDTH * engine_random(), HEIGHT * engine_random(), 0, 600 * engine_random() - 300};
  SDL_Window *window =
      SDL_CreateWindow("Kiln", SDL_WINDOWPOS_CENTERED, SDL_WINDOWPOS_CENTERED, WIDTH, HEIGHT, 0);
  SDL_Surface *canvas =
      SDL_CreateRGBSurfaceWithFormatFrom(pixels, WIDTH, HEIGHT, 32, sizeof *pixels, SDL_PIXELFORMAT_RGB888);
  kiln_host *host = kiln_open(&(kiln_options){.size = sizeof(kiln_options), .capture_faults = 1});
  bool is_ready = window && canvas && start_script(host, count > 1 ? arguments[1] : "game.lua");
  if (is_ready)
    play(host, window, canvas, count > 2 && strcmp(arguments[2], "--report") == 0);
  else
    fprintf(stderr, "%s\n", window && canvas ? kiln_last_error(host) : SDL_GetError());
  kiln_close(host);
  SDL_FreeSurface(canvas);
  SDL_Quit();
  return !is_ready;
}
