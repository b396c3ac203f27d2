#include "cc/dead_end.h"

#include <string.h>

enum { LARGEST_IN_REGISTERS = 16 };

/* A larger result is written where the first argument points. */
__attribute__((used)) void *dead_end_reached(void *first_argument) {
  dead_end *self = trampoline_entered()->user;
  if (!self) return NULL;
  self->report(self);
  return self->result_size > LARGEST_IN_REGISTERS ? memset(first_argument, 0, self->result_size) : NULL;
}

/* C cannot zero every result register at once. */
void dead_end_enter(void);
__asm__(".pushsection .text\n"
        ".hidden dead_end_enter\n"
        ".globl dead_end_enter\n"
        ".type dead_end_enter, @function\n"
        "dead_end_enter:\n"
        "  .cfi_startproc\n"
        "  pushq %rax\n"
        "  .cfi_adjust_cfa_offset 8\n"
        "  call dead_end_reached\n"
        "  popq %rdx\n"
        "  .cfi_adjust_cfa_offset -8\n"
        "  xorl %edx, %edx\n"
        "  xorps %xmm0, %xmm0\n"
        "  xorps %xmm1, %xmm1\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".popsection\n");

bool dead_end_open(dead_end *self) {
  self->entry = trampoline_new(NULL);
  if (self->entry) trampoline_make_callback(self->entry, (void *)dead_end_enter, self);
  return self->entry != NULL;
}

void dead_end_close(dead_end *self) {
  if (self->entry) trampoline_free(self->entry, NULL);
  self->entry = NULL;
}
