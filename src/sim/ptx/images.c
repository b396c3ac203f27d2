// Expands the texture and surface instructions. A fetch or a query is one wide step. A surface's load or
// store finds its address in one, and is then a plain load or store.
#include "sim/instructions/texture.h"
#include "sim/ptx/statement.h"

typedef struct {
  const char *name;
  unsigned axes, written; // how many coordinates count, and how many stand in the braces
  bool layered;           // the first of those is a layer
} Geometry;

static const Geometry *geometry_of(const Statement *statement) {
  static const Geometry geometries[] = {
      {"2d", 2, 2, false},           {"3d", 3, 4, false},           {"a1d", 1, 2, true}, {"a2d", 2, 4, true},
      {"cube", AXES_CUBE, 4, false}, {"acube", AXES_CUBE, 4, true}, {"1d", 1, 1, false}};
  const Geometry *geometry = geometries;
  while (geometry + 1 < geometries + COUNT_OF(geometries) && !statement_has(statement, geometry->name))
    geometry++;
  return geometry;
}

// The position of the statement's modifier among `names`, or 0.
static unsigned choice_of(const Statement *statement, const char *const *names) {
  for (unsigned i = 0; names[i]; i++)
    if (statement_has(statement, names[i])) return i;
  return 0;
}

// [handle, {coordinates}]. Code may give more coordinates than the geometry has.
static CUresult read_place(Parser *parser, const Statement *statement, unsigned index, Type type,
                           WideOperands *wide) {
  const Geometry *geometry = geometry_of(statement);
  const Group *group = &statement->groups.items[index];
  if (statement->groups.count < 2 || group->shape != SHAPE_IMAGE || group->count <= geometry->written)
    return PARSE_MISFIT(parser, statement);
  const Argument *argument = group->arguments;
  Operand *place = wide->vectors[IMAGE_PLACE].items;
  TRY(argument_as_source(parser, argument++, TYPE_U64, &place[PLACE_HANDLE]));
  if (geometry->layered) TRY(argument_as_source(parser, argument++, TYPE_U32, &place[PLACE_LAYER]));
  for (unsigned axis = 0; axis < geometry->axes && axis < 3; axis++)
    TRY(argument_as_source(parser, argument++, type, &place[PLACE_X + axis]));
  return parser_constant(parser, geometry->axes, &wide->vectors[IMAGE_OPTIONS].items[OPTION_AXES]);
}

// tex texel[|resident], [handle, {coordinates}] [, level | , {gradient}, {gradient}]; and tld4.
static CUresult expand_fetch(Parser *parser, const Statement *statement, Instruction step) {
  static const char *const channels[] = {"r", "g", "b", "a", NULL};
  const Groups *groups = &statement->groups;
  WideOperands wide = {0};
  TRY(read_place(parser, statement, 1, step.source_type, &wide));
  bool has_level = statement_has(statement, "level"), has_gradients = statement_has(statement, "grad");
  unsigned expected = 2 + has_level + 2 * has_gradients;
  if (groups->count < expected ||
      (groups->items[0].shape != SHAPE_VECTOR_PAIR && !statement_has_vector(statement, 0, 4)))
    return PARSE_MISFIT(parser, statement);
  // Offsets and depth comparisons, which CUDA C++ has no way to ask for.
  if (groups->count > expected) parser->unsupported = groups->items[expected].arguments[0].token.text;
  TRY(group_as_results(parser, groups->items, &wide.vectors[IMAGE_RESULTS]));
  if (has_level)
    TRY(argument_as_source(parser, groups->items[2].arguments, TYPE_F32,
                           &wide.vectors[IMAGE_PLACE].items[PLACE_DETAIL]));
  TRY(parser_constant(parser, has_gradients ? 1 : choice_of(statement, channels),
                      &wide.vectors[IMAGE_OPTIONS].items[OPTION_MODE]));
  return emit_wide_step(parser, statement, &wide, step);
}

// suld values, [handle, {coordinates}]; and sust [handle, {coordinates}], values.
static CUresult expand_surface_access(Parser *parser, const Statement *statement, Instruction step) {
  static const char *const boundaries[] = {
      [BOUNDARY_TRAP] = "trap", [BOUNDARY_CLAMP] = "clamp", [BOUNDARY_ZERO] = "zero", NULL};
  bool stores = text_is(statement->search.opcode, "sust");
  Operand address = parser_new_register(parser), inside = parser_new_register(parser);
  WideOperands wide = {.vectors[IMAGE_RESULTS] = {{address, inside}, .count = 2}};
  Operand *options = wide.vectors[IMAGE_OPTIONS].items;
  TRY(read_place(parser, statement, !stores, TYPE_S32, &wide));
  if (statement->groups.count != 2 || !statement_has_vector(statement, stores, step.count))
    return PARSE_MISFIT(parser, statement);
  Vector values;
  const Group *group = &statement->groups.items[stores];
  TRY(stores ? group_as_sources(parser, group, step.type, &values)
             : group_as_results(parser, group, &values));
  TRY(parser_constant(parser, choice_of(statement, boundaries), &options[OPTION_MODE]));
  TRY(parser_constant(parser, (uint64_t)element_size(&step) * step.count, &options[OPTION_SIZE]));
  // Lanes that the statement's guard holds back are not inside, and lanes outside load zeros.
  TRY(parser_emit(parser, (Instruction){run_add, {inside}, .results = 1}));
  TRY(emit_wide_step(parser, statement, &wide, step));
  for (unsigned i = 0; !stores && i < values.count; i++)
    TRY(emit_step(parser, statement, (Instruction){run_add, {values.items[i]}, .results = 1}));
  Instruction access = {.operands = {address}, .guard = inside, .space = SPACE_GLOBAL, .flags = FLAG_TEXEL};
  return emit_transfer(parser, statement, stores, type_info[step.type].bits, values.count, values.items,
                       access);
}

// txq answer, [handle] [, level]; and suq.
static CUresult expand_query(Parser *parser, const Statement *statement, Instruction step) {
  static const char *const queries[] = {[QUERY_WIDTH] = "width",
                                        [QUERY_HEIGHT] = "height",
                                        [QUERY_DEPTH] = "depth",
                                        [QUERY_LAYERS] = "array_size",
                                        [QUERY_LEVELS] = "num_mipmap_levels",
                                        [QUERY_NORMALIZED] = "normalized_coords",
                                        [QUERY_FILTER] = "filter_mode",
                                        NULL};
  const Group *groups = statement->groups.items;
  bool has_level = statement_has(statement, "level");
  if (statement->groups.count != 2U + has_level || !statement_has_vector(statement, 0, 1) ||
      groups[1].shape != SHAPE_ADDRESS)
    return PARSE_MISFIT(parser, statement);
  WideOperands wide = {0};
  Operand *place = wide.vectors[IMAGE_PLACE].items;
  TRY(group_as_results(parser, &groups[0], &wide.vectors[IMAGE_RESULTS]));
  TRY(argument_as_source(parser, groups[1].arguments, TYPE_U64, &place[PLACE_HANDLE]));
  if (has_level) TRY(argument_as_source(parser, groups[2].arguments, TYPE_S32, &place[PLACE_DETAIL]));
  TRY(parser_constant(parser, choice_of(statement, queries),
                      &wide.vectors[IMAGE_OPTIONS].items[OPTION_MODE]));
  return emit_wide_step(parser, statement, &wide, step);
}

CUresult expand_image(Parser *parser, const Statement *statement) {
  Instruction step = {statement->form->run, .count = 1};
  form_apply_modifiers(&statement->search, &step);
  if (step.run == run_locate_texel) return expand_surface_access(parser, statement, step);
  if (step.run == run_sample || step.run == run_gather) return expand_fetch(parser, statement, step);
  return expand_query(parser, statement, step);
}
