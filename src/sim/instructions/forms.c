// Matches instruction names against the families' tables, and gives modifiers their meaning.
#include "sim/instructions/forms.h"

static const Form *const families[] = {special_forms,    integer_forms,  bit_forms,     float_forms,
                                       memory_forms,     compare_forms,  control_forms, convert_forms,
                                       warp_forms,       barrier_forms,  atomic_forms,  matrix_forms,
                                       async_copy_forms, mbarrier_forms, texture_forms};

typedef struct {
  const char *name;
  uint32_t flags;
  uint8_t rounding, relation, space, variant, count;
} Modifier;

enum { LT = RELATION_LESS, EQ = RELATION_EQUAL, GT = RELATION_GREATER, UN = RELATION_UNORDERED };

// A modifier that is not here, such as most cache hints, only selects a form.
static const Modifier modifiers[] = {
    {"global", .space = SPACE_GLOBAL},
    {"shared", .space = SPACE_SHARED},
    {"shared::cta", .space = SPACE_SHARED},
    {"local", .space = SPACE_LOCAL},
    {"const", .space = SPACE_CONSTANT},
    {"param", .space = SPACE_PARAMETER},
    {"param::entry", .space = SPACE_PARAMETER},
    {"param::func", .space = SPACE_PARAMETER},
    {"v2", .count = 2},
    {"v4", .count = 4},
    {"rz", .rounding = ROUND_ZERO},
    {"rm", .rounding = ROUND_DOWN},
    {"rp", .rounding = ROUND_UP},
    {"rni", .flags = FLAG_INTEGRAL},
    {"rzi", FLAG_INTEGRAL, .rounding = ROUND_ZERO},
    {"rmi", FLAG_INTEGRAL, .rounding = ROUND_DOWN},
    {"rpi", FLAG_INTEGRAL, .rounding = ROUND_UP},
    {"ftz", .flags = FLAG_FLUSH},
    {"sat", .flags = FLAG_SATURATE},
    {"relu", .flags = FLAG_RELU},
    {"satfinite", .flags = FLAG_FINITE},
    {"NaN", .flags = FLAG_NAN},
    {"xorsign", .flags = FLAG_XOR_SIGN},
    {"cc", .flags = FLAG_CARRY_OUT},
    {"clamp", .flags = FLAG_CLAMP},
    {"volatile", .flags = FLAG_STRONG},
    {"relaxed", .flags = FLAG_STRONG},
    {"acquire", .flags = FLAG_STRONG},
    {"release", .flags = FLAG_STRONG | FLAG_RELEASE},
    {"acq_rel", .flags = FLAG_STRONG | FLAG_RELEASE},
    {"cg", .flags = FLAG_UNCACHED},
    {"cv", .flags = FLAG_UNCACHED},
    {"wt", .flags = FLAG_UNCACHED},
    {"aligned", .flags = FLAG_ALIGNED},
    {"arrive", .flags = FLAG_ARRIVE},
    {"eq", .relation = EQ},
    {"ne", .relation = LT | GT},
    {"lt", .relation = LT},
    {"le", .relation = LT | EQ},
    {"gt", .relation = GT},
    {"ge", .relation = GT | EQ},
    {"lo", .relation = LT},
    {"ls", .relation = LT | EQ},
    {"hi", FLAG_HIGH, .relation = GT},
    {"hs", .relation = GT | EQ},
    {"equ", .relation = UN | EQ},
    {"neu", .relation = UN | LT | GT},
    {"ltu", .relation = UN | LT},
    {"leu", .relation = UN | LT | EQ},
    {"gtu", .relation = UN | GT},
    {"geu", .relation = UN | GT | EQ},
    {"num", .relation = LT | EQ | GT},
    {"nan", .relation = UN},
    {"and", .variant = VARIANT_AND},
    {"or", .variant = VARIANT_OR},
    {"xor", .variant = VARIANT_XOR},
    {"add", .variant = VARIANT_ADD},
    {"min", .variant = VARIANT_MIN},
    {"max", .variant = VARIANT_MAX},
    {"inc", .variant = VARIANT_INC},
    {"dec", .variant = VARIANT_DEC},
    {"exch", .variant = VARIANT_EXCH},
    {"cas", .variant = VARIANT_CAS},
    {"popc", .variant = VARIANT_POPC},
    {"up", .variant = VARIANT_UP},
    {"down", .variant = VARIANT_DOWN},
    {"bfly", .variant = VARIANT_BFLY},
    {"idx", .variant = VARIANT_IDX},
    {"all", .variant = VARIANT_ALL},
    {"any", .variant = VARIANT_ANY},
    {"uni", .variant = VARIANT_UNI},
    {"ballot", .variant = VARIANT_BALLOT},
    {"f4e", .variant = VARIANT_F4E},
    {"b4e", .variant = VARIANT_B4E},
    {"rc8", .variant = VARIANT_RC8},
    {"ecl", .variant = VARIANT_ECL},
    {"ecr", .variant = VARIANT_ECR},
    {"rc16", .variant = VARIANT_RC16},
};

// Whether `word` is one of the choices that `choices` starts with.
static bool is_choice(const char *choices, Text word) {
  for (;; choices++) {
    uint32_t same = 0;
    while (same < word.length && choices[same] == word.start[same]) same++;
    const char *end = choices + same;
    while (*end && *end != '|' && *end != ' ') end++;
    if (same == word.length && end == choices + same) return true;
    if (*end != '|') return false;
    choices = end;
  }
}

// Marks the first unused modifier among `choices`. A type is available only once those before it are used.
static bool take_modifier(const FormSearch *search, const char *choices, unsigned *used) {
  bool type_waits = false;
  for (unsigned i = 0; i < search->count; i++) {
    if (*used >> i & 1) continue;
    if (!(search->types[i] && type_waits) && is_choice(choices, search->modifiers[i])) {
      *used |= 1U << i;
      return true;
    }
    type_waits |= search->types[i] != TYPE_NONE;
  }
  return false;
}

static bool pattern_fits(const char *pattern, const FormSearch *search) {
  if (!is_choice(pattern, search->opcode)) return false;
  unsigned used = 0;
  while ((pattern = strchr(pattern, ' '))) {
    bool optional = *++pattern == '?';
    if (!take_modifier(search, pattern + optional, &used) && !optional) return false;
  }
  return used == low_bits(search->count);
}

const Form *form_search_next(FormSearch *search) {
  for (; search->family < COUNT_OF(families); search->family++, search->next = 0)
    while (families[search->family][search->next].pattern) {
      const Form *form = &families[search->family][search->next++];
      if (pattern_fits(form->pattern, search)) return form;
    }
  return NULL;
}

static Text split_at_dot(Text *rest) {
  const char *dot = memchr(rest->start, '.', rest->length);
  Text word = {rest->start, dot ? (uint32_t)(dot - rest->start) : rest->length};
  uint32_t taken = word.length + (dot != NULL);
  *rest = (Text){rest->start + taken, rest->length - taken};
  return word;
}

const Form *form_search(FormSearch *search, Text name) {
  *search = (FormSearch){.opcode = split_at_dot(&name)};
  for (; name.length; search->count++) {
    if (search->count == MAX_MODIFIERS) return NULL;
    Text word = search->modifiers[search->count] = split_at_dot(&name);
    search->types[search->count] = type_named(word.start, word.length);
  }
  return form_search_next(search);
}

static void apply_modifier(Text word, Instruction *instruction) {
  for (const Modifier *modifier = modifiers; modifier < modifiers + COUNT_OF(modifiers); modifier++) {
    if (*modifier->name != *word.start || !text_is(word, modifier->name)) continue;
    instruction->flags |= modifier->flags;
    instruction->rounding |= modifier->rounding;
    instruction->relation |= modifier->relation;
    instruction->variant |= modifier->variant;
    if (!instruction->space) instruction->space = modifier->space;
    if (modifier->count) instruction->count = modifier->count;
  }
}

void form_apply_modifiers(const FormSearch *search, Instruction *instruction) {
  for (unsigned i = 0; i < search->count; i++) {
    uint8_t type = (uint8_t)search->types[i];
    if (!type) {
      apply_modifier(search->modifiers[i], instruction);
      continue;
    }
    if (!instruction->type)
      instruction->type = type;
    else if (!instruction->middle_type)
      instruction->middle_type = type;
    instruction->source_type = type;
  }
}
