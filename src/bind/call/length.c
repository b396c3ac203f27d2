#include "bind/call/length.h"

/* In the order that kiln.ctypes.length numbers them. */
enum {
  CHOOSE = LENGTH_PARAMETER + 1,
  TIMES,
  DIVIDE,
  REMAINDER,
  PLUS,
  MINUS,
  SHIFT_LEFT,
  SHIFT_RIGHT,
  LESS,
  GREATER,
  AT_MOST,
  AT_LEAST,
  EQUAL,
  UNEQUAL,
  BIT_AND,
  BIT_XOR,
  BIT_OR,
  AND,
  OR
};

enum { STACK_SIZE = 80 };

/* A bad operand matters only if the result depends on it, as in `k ? n / k : 0`. */
typedef struct operand {
  int64_t value;
  bool is_bad;
} operand;

static operand combine(int64_t step, int64_t a, int64_t b) {
  operand r = {0, false};
  switch (step) {
  case TIMES: r.is_bad = __builtin_mul_overflow(a, b, &r.value); return r;
  case PLUS: r.is_bad = __builtin_add_overflow(a, b, &r.value); return r;
  case MINUS: r.is_bad = __builtin_sub_overflow(a, b, &r.value); return r;
  case DIVIDE:
  case REMAINDER:
    if (b == 0 || (b == -1 && a == INT64_MIN)) return (operand){0, true};
    return (operand){step == DIVIDE ? a / b : a % b, false};
  case SHIFT_LEFT:
    r.is_bad = b < 0 || b > 62 || __builtin_mul_overflow(a, (int64_t)1 << b, &r.value);
    return r;
  case SHIFT_RIGHT: return (operand){a >> (b & 63), b < 0 || b > 63};
  case LESS: return (operand){a < b, false};
  case GREATER: return (operand){a > b, false};
  case AT_MOST: return (operand){a <= b, false};
  case AT_LEAST: return (operand){a >= b, false};
  case EQUAL: return (operand){a == b, false};
  case UNEQUAL: return (operand){a != b, false};
  case BIT_AND: return (operand){a & b, false};
  case BIT_XOR: return (operand){a ^ b, false};
  case BIT_OR: return (operand){a | b, false};
  case AND: return (operand){a && b, false};
  case OR: return (operand){a || b, false};
  default: return (operand){0, true};
  }
}

bool length_run(const cmember *parameter, const slot *slots, int64_t *length) {
  operand stack[STACK_SIZE];
  int top = 0;
  const int64_t *steps = parameter->length_steps;
  for (int i = 0; i < parameter->length_size; i++) {
    int64_t step = steps[i];
    if (top == STACK_SIZE || (step >= CHOOSE && top < (step == CHOOSE ? 3 : 2))) return false;
    if (step < CHOOSE) {
      i++;
      stack[top++] = (operand){step == LENGTH_PARAMETER ? slots[steps[i]].i : steps[i], false};
    } else if (step == CHOOSE) {
      top -= 2;
      if (!stack[top - 1].is_bad) stack[top - 1] = stack[stack[top - 1].value ? top : top + 1];
    } else {
      operand b = stack[--top], a = stack[top - 1];
      bool is_decided = (step == AND && !a.value) || (step == OR && a.value);
      stack[top - 1] = combine(step, a.value, b.value);
      stack[top - 1].is_bad |= a.is_bad || (b.is_bad && !is_decided);
    }
  }
  if (top != 1) return false;
  *length = stack[0].value;
  return !stack[0].is_bad;
}
