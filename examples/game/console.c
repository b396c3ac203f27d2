/* The console's keys, scrollback and drawing. Kiln does the rest. */
#include "console.h"

#include <stdio.h>
#include <string.h>

#include "font.h"

enum { SCALE = 2, MARGIN = 8, ROW_HEIGHT = 20, ROWS = 13, COLUMNS = 78, SLIDE = 40, BLOCK = 127 };
enum { FULL_HEIGHT = (ROWS + 1) * ROW_HEIGHT + MARGIN, LINE_SIZE = 512, HISTORY = 32 };

static struct row {
  char text[COLUMNS + 1];
  uint32_t colour;
} rows[ROWS];

static char line[LINE_SIZE], history[HISTORY][LINE_SIZE]; /* the newest is first */
static int recalled = -1, height;
static bool is_open;

int draw_text(SDL_Surface *canvas, int x, int y, const char *text, uint32_t colour) {
  for (; *text; text++, x += GLYPH_WIDTH * SCALE) {
    unsigned char letter = (unsigned char)*text;
    int glyph = (letter > BLOCK ? '?' : SDL_max(letter, ' ')) - ' ';
    int left = glyph % GLYPHS_ACROSS * GLYPH_WIDTH, top = glyph / GLYPHS_ACROSS * GLYPH_HEIGHT;
    for (int down = 0; down < GLYPH_HEIGHT; down++) {
      for (int across = 0; across < GLYPH_WIDTH; across++) {
        SDL_Rect dot = {x + across * SCALE, y + down * SCALE, SCALE, SCALE};
        if (font[top + down][left + across] == '#') SDL_FillRect(canvas, &dot, colour);
      }
    }
  }
  return x;
}

void console_say(const char *text, uint32_t colour) {
  while (*text) {
    int length = (int)SDL_min(strcspn(text, "\n"), (size_t)COLUMNS);
    memmove(rows, rows + 1, sizeof rows - sizeof *rows);
    snprintf(rows[ROWS - 1].text, COLUMNS + 1, "%.*s", length, text);
    rows[ROWS - 1].colour = colour;
    bool ends_line = !text[length] || text[length] == '\n';
    printf("%.*s%s", length, text, ends_line ? "\n" : "");
    text += length + (text[length] == '\n');
  }
  fflush(stdout);
}

static void submit(kiln_host *host) {
  char echo[LINE_SIZE + 16];
  snprintf(echo, sizeof echo, "%s %s", kiln_console_prompt(host), line);
  console_say(echo, GREY);
  kiln_status status = kiln_console_feed(host, line);
  console_say(kiln_console_output(host), status == KILN_OK ? WHITE : RED);
  if (*line) {
    memmove(history + 1, history, sizeof history - sizeof *history);
    memcpy(history[0], line, LINE_SIZE);
  }
  line[0] = '\0';
  recalled = -1;
}

static void complete(kiln_host *host) {
  const char *choices, *addition = kiln_console_complete(host, line, &choices);
  if (addition && *addition) {
    SDL_strlcat(line, addition, LINE_SIZE);
    return;
  }
  char listed[4 * COLUMNS];
  SDL_strlcpy(listed, choices, sizeof listed);
  for (char *end; (end = strchr(listed, '\n'));) *end = ' ';
  console_say(listed, GREY);
}

static void recall(int index) {
  if (index < -1 || index >= HISTORY || (index >= 0 && !*history[index])) return;
  recalled = index;
  SDL_strlcpy(line, index < 0 ? "" : history[index], LINE_SIZE);
}

/* A character of UTF-8 may take several bytes. */
static void erase(void) {
  size_t length = strlen(line);
  while (length && (line[--length] & 0xc0) == 0x80) continue;
  line[length] = '\0';
}

static void press(kiln_host *host, SDL_Keycode key) {
  if (key == SDLK_RETURN) submit(host);
  if (key == SDLK_TAB) complete(host);
  if (key == SDLK_UP) recall(recalled + 1);
  if (key == SDLK_DOWN) recall(recalled - 1);
  if (key == SDLK_BACKSPACE) erase();
  if (key == SDLK_ESCAPE) {
    kiln_console_cancel(host);
    recall(-1);
  }
}

bool console_take(kiln_host *host, const SDL_Event *event) {
  static bool has_just_toggled; /* that key's own character is not for the line */
  if (event->type == SDL_KEYDOWN) {
    has_just_toggled = event->key.keysym.scancode == SDL_SCANCODE_GRAVE;
    is_open ^= has_just_toggled;
    if (is_open) press(host, event->key.keysym.sym);
  }
  if (is_open && event->type == SDL_TEXTINPUT && !has_just_toggled)
    SDL_strlcat(line, event->text.text, LINE_SIZE);
  return is_open && (event->type == SDL_KEYDOWN || event->type == SDL_TEXTINPUT);
}

void console_draw(const kiln_host *host, SDL_Surface *canvas) {
  height = is_open ? SDL_min(height + SLIDE, FULL_HEIGHT) : SDL_max(height - SLIDE, 0);
  if (!height) return;
  uint32_t *pixels = canvas->pixels;
  for (int i = 0; i < height * canvas->w; i++) pixels[i] = (pixels[i] >> 2 & 0x3f3f3f) + 0x12162a;
  SDL_FillRect(canvas, &(SDL_Rect){0, height, canvas->w, SCALE}, YELLOW);
  int y = height - FULL_HEIGHT + MARGIN;
  for (int i = 0; i < ROWS; i++, y += ROW_HEIGHT) draw_text(canvas, MARGIN, y, rows[i].text, rows[i].colour);
  const char *prompt = kiln_console_prompt(host);
  size_t room = COLUMNS - strlen(prompt) - 2, length = strlen(line);
  int x = draw_text(canvas, MARGIN, y, prompt, YELLOW) + GLYPH_WIDTH * SCALE;
  x = draw_text(canvas, x, y, line + (length > room ? length - room : 0), WHITE);
  draw_text(canvas, x, y, (char[]){BLOCK, '\0'}, YELLOW);
}
