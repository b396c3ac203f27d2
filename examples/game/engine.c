/* A small engine: example-game SCRIPT [--report]
 *
 * It owns 100,000 particles and draws them. Moving them is left to a C op, which Kiln reloads on each save.
 * With --report it prints each frame's mean height, takes its input as keys, and stops when that ends. */
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "console.h"
#include "particle.h"

enum { PARTICLES = 100000, FRAMES_A_SECOND = 60 };

static particle particles[PARTICLES];
static uint32_t pixels[HEIGHT][WIDTH];
static char caption[80];
static click_handler *on_click;

void engine_on_click(click_handler *handler) {
  on_click = handler;
}

float engine_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005u + 1442695040888963407u;
  return (float)(state >> 40) / (1 << 24);
}

static uint32_t brighten(uint32_t pixel, int shift, uint32_t amount) {
  uint32_t room = 255 - (pixel >> shift & 255);
  return pixel + ((amount < room ? amount : room) << shift);
}

static void draw(kiln_host *host, SDL_Window *window, SDL_Surface *canvas) {
  SDL_FillRect(canvas, NULL, 0x0b0d17);
  for (const particle *p = particles; p < particles + PARTICLES; p++) {
    if (!(p->x >= 0 && p->x < WIDTH && p->y >= 0 && p->y < HEIGHT)) continue;
    uint32_t *pixel = &pixels[(int)p->y][(int)p->x];
    *pixel = brighten(brighten(brighten(*pixel, 16, 120), 8, p->vy < 0 ? 70 : 40), 0, 18);
  }
  draw_text(canvas, 8, HEIGHT - 120, caption, WHITE);
  console_draw(host, canvas);
  SDL_BlitSurface(canvas, NULL, SDL_GetWindowSurface(window), NULL);
  SDL_UpdateWindowSurface(window);
}

static void tell(void *user, const char *message) {
  (void)user;
  console_say(message, WHITE);
}

static bool start_script(kiln_host *host, const char *script) {
  return kiln_define_symbol(host, "engine_random", (void *)engine_random) == KILN_OK &&
         kiln_define_symbol(host, "engine_on_click", (void *)engine_on_click) == KILN_OK &&
         kiln_run_file(host, script) == KILN_OK;
}

/* Lends the particles to the script, with no copy. A mistake in the op is shown once, and the game goes on.
 */
static void step(kiln_host *host, bool *is_failing) {
  if (kiln_poll(host) != KILN_OK) console_say(kiln_last_error(host), RED);
  kiln_collect(host);
  int64_t shape[] = {PARTICLES, sizeof(particle) / sizeof(float)};
  kiln_tensor memory = {
      .data = particles, .device = KILN_DEVICE_CPU, .ndim = 2, .dtype = KILN_FLOAT32, .shape = shape};
  kiln_value arguments[] = {kiln_lend(&memory), kiln_number(1.0 / FRAMES_A_SECOND)}, result;
  bool has_failed = kiln_call(host, NULL, "frame", arguments, 2, &result, 1) != KILN_OK;
  if (has_failed && !*is_failing) console_say(kiln_last_error(host), RED);
  *is_failing = has_failed;
  if (result.kind == KILN_VALUE_STRING) SDL_strlcpy(caption, result.as.string, sizeof caption);
}

static void type_key(kiln_host *host, char key) {
  SDL_Keysym pressed = {.scancode = key == '`' ? SDL_SCANCODE_GRAVE : SDL_SCANCODE_UNKNOWN,
                        .sym = key == '\n' ? SDLK_RETURN : key};
  console_take(host, &(SDL_Event){.key = {.type = SDL_KEYDOWN, .keysym = pressed}});
  if (key >= ' ') console_take(host, &(SDL_Event){.text = {.type = SDL_TEXTINPUT, .text = {key}}});
}

static bool report(kiln_host *host) {
  double sum = 0;
  for (int i = 0; i < PARTICLES; i++) sum += HEIGHT - particles[i].y;
  printf("height %.1f\n", sum / PARTICLES);
  for (char key; poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 0) > 0; type_key(host, key)) {
    if (read(0, &key, 1) != 1) return false;
  }
  return fflush(stdout) == 0;
}

static bool take_events(kiln_host *host) {
  for (SDL_Event event; SDL_PollEvent(&event);) {
    if (event.type == SDL_QUIT) return false;
    if (console_take(host, &event)) continue;
    if (event.type == SDL_MOUSEBUTTONDOWN && on_click) on_click(event.button.x, event.button.y);
  }
  return true;
}

static void play(kiln_host *host, SDL_Window *window, SDL_Surface *canvas, bool reports) {
  bool is_failing = false;
  while (take_events(host) && (!reports || report(host))) {
    uint32_t started = SDL_GetTicks();
    step(host, &is_failing);
    draw(host, window, canvas);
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
  kiln_host *host =
      kiln_open(&(kiln_options){.size = sizeof(kiln_options), .log = tell, .capture_faults = 1});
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
