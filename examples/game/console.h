/* A drop-down console over kiln_console_*. The key under Escape opens and closes it. */
#ifndef CONSOLE_H
#define CONSOLE_H

#include <stdbool.h>

#include <SDL.h>
#include <kiln/kiln.h>

enum { WHITE = 0xe8e8e8, GREY = 0x8890a8, YELLOW = 0xffd060, RED = 0xff7060 };

/* Adds lines to the console, and to the standard output. */
void console_say(const char *text, uint32_t colour);

/* Whether it has used the event. */
bool console_take(kiln_host *host, const SDL_Event *event);

void console_draw(const kiln_host *host, SDL_Surface *canvas);

/* Returns where the text ends. */
int draw_text(SDL_Surface *canvas, int x, int y, const char *text, uint32_t colour);

#endif
