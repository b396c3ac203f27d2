// Defines the handlers of instructions that compute each lane's result from that lane's sources.
//
// The expression sees the sources as `a`, `b`, `c` and `d`, and the instruction as `form`. It must be
// defined for any bits at all, because it also runs on lanes that are switched off.
#ifndef KILN_SIM_INSTRUCTIONS_LANEWISE_H
#define KILN_SIM_INSTRUCTIONS_LANEWISE_H

#include "sim/instructions/forms.h"
#include "sim/machine/machine.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `loop` is the head of a statement.
#define LANEWISE_HANDLER(name, loop, expression)                                                             \
  Flow name(Warp *warp, const Instruction *instruction, Lanes lanes) {                                       \
    const Instruction copy = *instruction, *form = &copy;                                                    \
    const uint64_t *row_a = row_of(warp, form, 1), *row_b = row_of(warp, form, 2);                           \
    const uint64_t *row_c = row_of(warp, form, 3), *row_d = row_of(warp, form, 4);                           \
    Row spare;                                                                                               \
    uint64_t *results = lanes == ALL_LANES ? row_of(warp, form, 0) : spare.lane;                             \
    loop {                                                                                                   \
      __attribute__((unused)) uint64_t a = row_a[lane], b = row_b[lane], c = row_c[lane], d = row_d[lane];   \
      results[lane] = (uint64_t)(expression);                                                                \
    }                                                                                                        \
    if (lanes != ALL_LANES) row_assign(row_of(warp, form, 0), spare.lane, lanes);                            \
    return FLOW_NEXT;                                                                                        \
  }
// NOLINTEND(bugprone-macro-parentheses)

// For what the host's vector instructions can do.
#define LANEWISE(name, expression)                                                                           \
  VECTORISED static LANEWISE_HANDLER(name, INDEPENDENT FOR_ALL_LANES(lane), expression)

// For what is costly enough to skip idle lanes.
#define EACH_LANE(name, expression) static LANEWISE_HANDLER(name, FOR_LANES(lane, lanes), expression)

#endif
