// Expands wmma, mma, ldmatrix and movmatrix. Each first waits for its warp, as __syncwarp does, and checks
// that the warp is whole. A load or a store then moves one tile at a time, as a GPU's own code does.
#include <stdlib.h>

#include "sim/instructions/matrix.h"
#include "sim/ptx/statement.h"

// What a statement's name says of its matrices.
typedef struct {
  unsigned m, n, k;
  Vector elements[WIDE_VECTORS]; // the types in the order written
  unsigned element_count;
  bool by_rows[2]; // each .row or .col
} Description;

static bool element_named(Text word, Vector *element) {
  static const struct {
    const char *name;
    uint8_t type, bits;
  } narrow[] = {{"tf32", TYPE_F32, 32}, {"s4", TYPE_S8, 4}, {"u4", TYPE_U8, 4}, {"b1", TYPE_U8, 1}};
  Type type = type_named(word.start, word.length);
  *element = (Vector){.type = (uint8_t)type, .bits = type_info[type].bits};
  for (size_t i = 0; i < COUNT_OF(narrow); i++)
    if (text_is(word, narrow[i].name)) *element = (Vector){.type = narrow[i].type, .bits = narrow[i].bits};
  return element->type != TYPE_NONE;
}

// The name has matched a form, so it holds one shape, at most four types and at most two layouts.
static Description describe(const Statement *statement) {
  Description description = {0};
  unsigned layouts = 0;
  for (unsigned i = 0; i < statement->search.count; i++) {
    Text word = statement->search.modifiers[i];
    Vector element;
    if (element_named(word, &element)) {
      description.elements[description.element_count++] = element;
    } else if (text_is(word, "row") || text_is(word, "col")) {
      description.by_rows[layouts++] = text_is(word, "row");
    } else if (word.start[0] == 'm' && !text_is(word, "mma")) {
      char *end;
      description.m = (unsigned)strtoul(word.start + 1, &end, 10);
      description.n = (unsigned)strtoul(end + 1, &end, 10);
      description.k = *end == 'k' ? (unsigned)strtoul(end + 1, NULL, 10) : 0;
    }
  }
  return description;
}

// The hardware has no product that is wider than it is tall, so for m8n32k16 it computes the transpose.
static bool is_swapped(const Description *description) {
  return description->m < description->n;
}

static Vector fragment_of(const Description *description, unsigned which, Vector element) {
  bool swapped = is_swapped(description);
  unsigned rows = swapped ? description->n : description->m,
           columns = swapped ? description->m : description->n;
  if (which == FRAGMENT_A || which == FRAGMENT_B) {
    rows = which == FRAGMENT_A ? description->m : description->n;
    columns = description->k;
  }
  element.rows = (uint16_t)rows;
  element.columns = (uint16_t)columns;
  element.rows_first = which != FRAGMENT_B || swapped;
  return element;
}

// A wmma factor of halves always has eight registers, in which its elements repeat.
static unsigned written_registers(const Statement *statement, unsigned which, const Vector *fragment) {
  bool repeats = text_is(statement->search.opcode, "wmma") && fragment->type == TYPE_F16 &&
                 (which == FRAGMENT_A || which == FRAGMENT_B);
  return repeats ? MAX_VECTOR : fragment_registers(fragment);
}

static CUresult emit_warp_wait(Parser *parser, const Statement *statement) {
  Instruction wait = {0};
  TRY(parser_constant(parser, ALL_LANES, &wait.operands[0]));
  return emit_named_step(parser, statement, "bar.warp.sync", "s", wait);
}

static CUresult emit_transpose(Parser *parser, const Statement *statement, Operand to, Operand from) {
  return emit_step(parser, statement,
                   (Instruction){run_transpose, {to, from}, .use = USE_EXCHANGE, .results = 1});
}

static CUresult expand_product(Parser *parser, const Statement *statement) {
  Description description = describe(statement);
  Vector *elements = description.elements;
  if (description.element_count == 2) {
    elements[FRAGMENT_C] = elements[1];
    elements[FRAGMENT_A] = elements[FRAGMENT_B] = (Vector){.type = TYPE_F16, .bits = 16};
  }
  bool in_quads = statement->form->run == run_quad_products;
  WideOperands wide;
  if (statement->groups.count != WIDE_VECTORS) return PARSE_MISFIT(parser, statement);
  for (unsigned which = 0; which < WIDE_VECTORS; which++) {
    Vector *fragment = &wide.vectors[which];
    *fragment = fragment_of(&description, which, elements[which]);
    if (in_quads) fragment->rows *= 4;
    if (!statement_has_vector(statement, which, written_registers(statement, which, fragment)))
      return PARSE_MISFIT(parser, statement);
    const Group *group = &statement->groups.items[which];
    TRY(which == FRAGMENT_D
            ? group_as_results(parser, group, fragment)
            : group_as_sources(parser, group, fragment->bits < 32 ? TYPE_B32 : fragment->type, fragment));
  }
  Vector a = wide.vectors[FRAGMENT_A];
  if (is_swapped(&description)) {
    wide.vectors[FRAGMENT_A] = wide.vectors[FRAGMENT_B];
    wide.vectors[FRAGMENT_B] = a;
  } else if (in_quads) {
    wide.vectors[FRAGMENT_A].rows_first = description.by_rows[0];
    wide.vectors[FRAGMENT_B].rows_first = !description.by_rows[1];
  }
  Instruction product = {statement->form->run,
                         .flags = statement_has(statement, "satfinite") ? FLAG_FINITE : 0,
                         .variant = statement_has(statement, "xor") ? VARIANT_XOR : VARIANT_NONE};
  return emit_wide_step(parser, statement, &wide, product);
}

// Gives operand 0, the offset, the space and the flags that a plain load from the group's address would have.
static CUresult read_address(Parser *parser, const Statement *statement, unsigned index,
                             Instruction *address) {
  const Group *group = &statement->groups.items[index];
  if (index >= statement->groups.count || group->shape != SHAPE_ADDRESS)
    return PARSE_MISFIT(parser, statement);
  Instruction named = {0};
  form_apply_modifiers(&statement->search, &named);
  *address = (Instruction){.offset = (int64_t)group->offset, .space = named.space};
  return argument_as_address(parser, &group->arguments[0], address);
}

// A wmma load or store.
typedef struct {
  Parser *parser;
  const Statement *statement;
  Vector fragment;
  unsigned run;
  bool stores;
  uint8_t space;
  Operand origin, pitch;
} Transfer;

// Moves `count` registers' worth from or to `at`, whose row is a line of memory and whose column is in it.
static CUresult move_piece(const Transfer *transfer, Handler *locate, Place at, const Operand *values,
                           unsigned count) {
  Parser *parser = transfer->parser;
  const Vector *fragment = &transfer->fragment;
  bool along = locate == run_locate_along;
  Instruction step = {locate,
                      {parser_new_register(parser), transfer->origin, transfer->pitch},
                      .type = fragment->type,
                      .results = 1};
  TRY(parser_constant(parser, at.row, &step.operands[3]));
  TRY(parser_constant(parser, along ? transfer->run * fragment->bits / 8 : transfer->run, &step.operands[4]));
  TRY(emit_step(parser, transfer->statement, step));
  Instruction access = {
      .operands = {step.operands[0]}, .offset = at.column * fragment->bits / 8, .space = transfer->space};
  unsigned bits = along ? fragment->bits * register_elements(fragment) : fragment->bits;
  return emit_transfer(parser, transfer->statement, transfer->stores, bits, count, values, access);
}

// Moves a tile whose columns are lines in memory. `at` is its place there.
static CUresult move_turned_tile(const Transfer *transfer, Place at, const Operand *values) {
  Parser *parser = transfer->parser;
  if (transfer->fragment.bits == 16) {
    Operand turned = parser_new_register(parser);
    if (transfer->stores) TRY(emit_transpose(parser, transfer->statement, turned, values[0]));
    TRY(move_piece(transfer, run_locate_along, at, &turned, 1));
    return transfer->stores ? CUDA_SUCCESS : emit_transpose(parser, transfer->statement, values[0], turned);
  }
  bool bytes = transfer->fragment.bits == 8;
  Instruction join = {.operands = {values[0]}, .count = 4, .results = 1};
  for (unsigned i = 0; i < transfer->run; i++) {
    Operand value = join.operands[1 + i] = bytes ? parser_new_register(parser) : values[i];
    TRY(move_piece(transfer, run_locate_across, (Place){at.row + i, at.column}, &value, 1));
  }
  return bytes ? emit_named_step(parser, transfer->statement, "mov.b32", "d>", join) : CUDA_SUCCESS;
}

static CUresult move_tiles(const Transfer *transfer, bool turned) {
  const Vector *fragment = &transfer->fragment;
  unsigned distinct = fragment_registers(fragment), per_tile = transfer->run / register_elements(fragment);
  for (unsigned i = 0; i < distinct; i += per_tile) {
    Place at = tile_place(fragment, transfer->run, i / per_tile);
    TRY(turned ? move_turned_tile(transfer, (Place){at.column, at.row}, &fragment->items[i])
               : move_piece(transfer, run_locate_along, at, &fragment->items[i], per_tile));
  }
  for (unsigned i = distinct; i < fragment->count; i++)
    TRY(emit_step(transfer->parser, transfer->statement,
                  (Instruction){run_add, {fragment->items[i], fragment->items[i - distinct]}, .results = 1}));
  return CUDA_SUCCESS;
}

// Without a stride, lines of `dense` elements follow each other.
static CUresult emit_origin(Transfer *transfer, unsigned dense) {
  Parser *parser = transfer->parser;
  const Statement *statement = transfer->statement;
  Instruction address;
  TRY(read_address(parser, statement, transfer->stores ? 0 : 1, &address));
  transfer->space = address.space;
  transfer->origin = parser_new_register(parser);
  transfer->pitch = parser_new_register(parser);
  Instruction step = {run_matrix_origin,
                      {transfer->origin, transfer->pitch, address.operands[0]},
                      .flags = address.flags,
                      .offset = address.offset,
                      .results = 3};
  if (statement->groups.count == 2)
    TRY(parser_constant(parser, dense, &step.operands[3]));
  else if (statement->groups.count == 3 && statement_has_vector(statement, 2, 1))
    TRY(argument_as_source(parser, statement->groups.items[2].arguments, TYPE_U32, &step.operands[3]));
  else
    return PARSE_MISFIT(parser, statement);
  TRY(parser_constant(parser, transfer->fragment.bits, &step.operands[4]));
  return emit_step(parser, statement, step);
}

// wmma.load fragment, [address], stride; and wmma.store [address], fragment, stride.
static CUresult expand_transfer(Parser *parser, const Statement *statement) {
  Description description = describe(statement);
  unsigned which = FRAGMENT_C;
  if (statement_has(statement, "a")) which = FRAGMENT_A;
  if (statement_has(statement, "b")) which = FRAGMENT_B;
  Transfer transfer = {parser, statement, fragment_of(&description, which, description.elements[0]),
                       .stores = statement_has(statement, "store")};
  Vector *fragment = &transfer.fragment;
  transfer.run = which == FRAGMENT_C ? ACCUMULATOR_RUN : register_elements(fragment);
  if (!statement_has_vector(statement, transfer.stores, written_registers(statement, which, fragment)))
    return PARSE_MISFIT(parser, statement);
  const Group *group = &statement->groups.items[transfer.stores];
  TRY(transfer.stores ? group_as_sources(parser, group, fragment->type, fragment)
                      : group_as_results(parser, group, fragment));
  bool held_transposed = which == FRAGMENT_B || (which == FRAGMENT_C && is_swapped(&description));
  bool turned = description.by_rows[0] == held_transposed;
  TRY(emit_origin(&transfer, turned ? fragment->rows : fragment->columns));
  TRY(move_tiles(&transfer, turned));
  return emit_warp_wait(parser, statement);
}

// ldmatrix tiles, [row]. All addresses are found first, since a result may replace the register of the row.
static CUresult expand_tile_load(Parser *parser, const Statement *statement) {
  unsigned count = 1;
  if (statement_has(statement, "x2")) count = 2;
  if (statement_has(statement, "x4")) count = 4;
  if (statement->groups.count != 2 || !statement_has_vector(statement, 0, count))
    return PARSE_MISFIT(parser, statement);
  Vector tiles;
  Instruction rows;
  Operand addresses[4];
  TRY(group_as_results(parser, statement->groups.items, &tiles));
  TRY(read_address(parser, statement, 1, &rows));
  for (unsigned i = 0; i < count; i++) {
    addresses[i] = parser_new_register(parser);
    Instruction step = {run_locate_row,      {addresses[i], rows.operands[0]},
                        .flags = rows.flags, .offset = rows.offset,
                        .use = USE_EXCHANGE, .results = 1};
    TRY(parser_constant(parser, (uint64_t)i * TILE_ROWS, &step.operands[2]));
    TRY(emit_step(parser, statement, step));
  }
  for (unsigned i = 0; i < count; i++) {
    Instruction load = {.operands = {addresses[i]}, .space = rows.space};
    TRY(emit_transfer(parser, statement, false, 32, 1, &tiles.items[i], load));
    if (statement_has(statement, "trans"))
      TRY(emit_transpose(parser, statement, tiles.items[i], tiles.items[i]));
  }
  return emit_warp_wait(parser, statement);
}

static CUresult expand_tile_move(Parser *parser, const Statement *statement) {
  if (statement->groups.count != 2 || !statement_has_vector(statement, 0, 1) ||
      !statement_has_vector(statement, 1, 1))
    return PARSE_MISFIT(parser, statement);
  Operand to, from;
  TRY(argument_as_result(parser, statement->groups.items[0].arguments, &to));
  TRY(argument_as_source(parser, statement->groups.items[1].arguments, TYPE_B32, &from));
  return emit_transpose(parser, statement, to, from);
}

CUresult expand_matrix(Parser *parser, const Statement *statement) {
  TRY(emit_warp_wait(parser, statement));
  TRY(emit_step(parser, statement, (Instruction){.run = run_require_whole_warp}));
  Handler *main_step = statement->form->run;
  if (main_step == run_matrix_origin) return expand_transfer(parser, statement);
  if (main_step == run_locate_row) return expand_tile_load(parser, statement);
  if (main_step == run_transpose) return expand_tile_move(parser, statement);
  return expand_product(parser, statement);
}
