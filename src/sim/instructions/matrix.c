// The tensor cores: products of matrices that a warp holds, and the addresses that it loads them from.
//
// A product is summed in double precision and rounded once. A GPU keeps fewer bits and truncates, so last
// bits may differ; integer and double products are exact to the manual.
#include "sim/instructions/matrix.h"

#include <inttypes.h>
#include <math.h>

#include "sim/instructions/lanewise.h"

enum { MAX_ELEMENTS = 16 * 256, MAX_ACCUMULATED = 256, ROW_ALIGNMENT = 16, TF32_DROPPED = 0x1fff };

Flow run_require_whole_warp(Warp *warp, const Instruction *instruction, Lanes lanes) {
  if (lanes == ALL_LANES) return FLOW_NEXT;
  unsigned absent = first_lane(~lanes);
  return fault(warp, instruction, first_lane(lanes), CUDA_ERROR_ILLEGAL_INSTRUCTION,
               "a tensor-core instruction needs all 32 lanes of a warp, and lane %u %s", absent,
               warp->live >> absent & 1 ? "has taken another branch" : "has ended or does not exist");
}

static uint64_t given_address(const Warp *warp, const Instruction *form, unsigned slot, unsigned lane) {
  uint64_t address = row_of(warp, form, slot)[lane] + (uint64_t)form->offset;
  return form->flags & FLAG_SHORT_ADDRESS ? (uint32_t)address : address;
}

// origin, pitch, address, stride, bits. Gives a wmma matrix's address, and the bytes from one line to the
// next.
Flow run_matrix_origin(Warp *warp, const Instruction *form, Lanes lanes) {
  const uint64_t *strides = row_of(warp, form, 3);
  uint64_t origin = given_address(warp, form, 2, 0), stride = (uint32_t)strides[0];
  uint64_t pitch = stride * row_of(warp, form, 4)[0] / 8;
  FOR_ALL_LANES(lane) {
    if (given_address(warp, form, 2, lane) == origin && (uint32_t)strides[lane] == stride) continue;
    return fault(warp, form, lane, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                 "a wmma load or store needs one address and one stride, and lanes 0 and %u differ", lane);
  }
  // The programming guide asks for this, though a GPU often gets by with less.
  if (warp->block->races && (origin | pitch) % ROW_ALIGNMENT &&
      !FINDING(warp, form, form, 0,
               "misaligned wmma matrix: it starts %u bytes past a multiple of 16, and its stride is %" PRIu64
               " bytes; both must be multiples of 16",
               (unsigned)(origin % ROW_ALIGNMENT), pitch))
    return FLOW_LEFT;
  row_fill(row_of(warp, form, 0), origin, lanes);
  row_fill(row_of(warp, form, 1), pitch, lanes);
  return FLOW_NEXT;
}

// address, origin, pitch, line, bytes in a run. For a tile whose rows are lines in memory.
LANEWISE_HANDLER(run_locate_along, FOR_ALL_LANES(lane),
                 a + b * (c + lane / TILE_RUNS) + d * (lane % TILE_RUNS))

// address, origin, pitch, line, elements in a run. For a tile whose columns are.
LANEWISE_HANDLER(run_locate_across, FOR_ALL_LANES(lane),
                 a + b * (c + d * (lane % TILE_RUNS)) + (uint64_t)element_size(form) * (lane / TILE_RUNS))

static Undefined undefined_in(const Warp *warp, Operand operand) {
  return warp->tracks_undefined && operand_is_register(operand) ? *undefined_of(warp, operand)
                                                                : (Undefined){0};
}

// address, rows, first. In ldmatrix, eight lanes from `first` on give the addresses of a tile's rows.
Flow run_locate_row(Warp *warp, const Instruction *form, Lanes lanes) {
  (void)lanes;
  unsigned first = (unsigned)row_of(warp, form, 2)[0];
  if (warp->tracks_undefined) {
    if (!undefined_forbid(warp, form, form->operands[1], 0xffU << first)) return FLOW_LEFT;
    undefined_of(warp, form->operands[0])->lanes = 0;
  }
  uint64_t *addresses = row_of(warp, form, 0);
  for (unsigned row = 0; row < TILE_ROWS; row++) {
    uint64_t address = given_address(warp, form, 1, first + row);
    if (address % ROW_ALIGNMENT)
      return fault(warp, form, first + row, CUDA_ERROR_MISALIGNED_ADDRESS,
                   "misaligned row for ldmatrix: it starts %u bytes past a multiple of 16",
                   (unsigned)(address % ROW_ALIGNMENT));
    for (unsigned run = 0; run < TILE_RUNS; run++) addresses[row * TILE_RUNS + run] = address + 4UL * run;
  }
  return FLOW_NEXT;
}

// d, a. Transposes a tile of 16-bit elements.
Flow run_transpose(Warp *warp, const Instruction *form, Lanes lanes) {
  const uint64_t *from = row_of(warp, form, 1);
  Undefined source = undefined_in(warp, form->operands[1]), result = {0, source.origin};
  Row moved;
  FOR_ALL_LANES(lane) {
    unsigned row = lane / TILE_RUNS, shift = row % 2 * 16;
    unsigned low = lane % TILE_RUNS * 2 * TILE_RUNS + row / 2, high = low + TILE_RUNS;
    moved.lane[lane] = (from[low] >> shift & 0xffff) | (from[high] >> shift & 0xffff) << 16;
    result.lanes |= (source.lanes >> low & source.lanes >> high & 1) << lane;
  }
  row_assign(row_of(warp, form, 0), moved.lane, lanes);
  if (warp->tracks_undefined) *undefined_of(warp, form->operands[0]) = result;
  return FLOW_NEXT;
}

// Moving a half's bits into a float's fields leaves only the exponent's bias to mend.
ALWAYS_INLINE float half_as_float(uint64_t bits) {
  uint32_t magnitude = ((uint32_t)bits & 0x7fff) << 13;
  float value = magnitude >= 0x1fU << 23 ? as_f32(magnitude | 0xffU << 23) : as_f32(magnitude) * 0x1p112F;
  return bits & 0x8000 ? -value : value;
}

// The element at `shift` in each lane's register. A factor of type f32 is tf32, whose low bits are ignored.
ALWAYS_INLINE void read_elements(const Vector *fragment, bool is_factor, const uint64_t *row, unsigned shift,
                                 double *values) {
  uint64_t kept = is_factor ? ~(uint64_t)TF32_DROPPED : UINT64_MAX, mask = low_bits(fragment->bits);
  int64_t sign = type_info[fragment->type].is_signed ? (int64_t)(mask / 2 + 1) : 0;
  switch (fragment->type) {
  case TYPE_F16: FOR_ALL_LANES(lane) values[lane] = half_as_float(row[lane] >> shift); break;
  case TYPE_BF16: FOR_ALL_LANES(lane) values[lane] = as_f32(row[lane] >> shift << 16); break;
  case TYPE_F32: FOR_ALL_LANES(lane) values[lane] = as_f32(row[lane] & kept); break;
  case TYPE_F64: FOR_ALL_LANES(lane) values[lane] = as_f64(row[lane]); break;
  default: FOR_ALL_LANES(lane) values[lane] = (int32_t)(((int64_t)(row[lane] >> shift & mask) ^ sign) - sign);
  }
}

static unsigned run_of(const WideOperands *wide, unsigned which) {
  return which == FRAGMENT_A || which == FRAGMENT_B ? register_elements(&wide->vectors[which])
                                                    : ACCUMULATOR_RUN;
}

// Where lane 0's `element`th element lies.
ALWAYS_INLINE Place element_place(const Vector *fragment, unsigned run, unsigned element) {
  Place tile = tile_place(fragment, run, element / run);
  return (Place){tile.row, tile.column + element % run};
}

// Unpacks a fragment into a matrix, row after row. B is turned back, so that a product's inner loop is dense.
ALWAYS_INLINE void unpack(const Warp *warp, const WideOperands *wide, unsigned which, double *matrix) {
  const Vector *fragment = &wide->vectors[which];
  unsigned run = run_of(wide, which), packed = register_elements(fragment);
  unsigned down = which == FRAGMENT_B ? 1 : fragment->columns,
           right = which == FRAGMENT_B ? fragment->rows : 1;
  for (unsigned element = 0; element < fragment_registers(fragment) * packed; element++) {
    double values[WARP_SIZE];
    read_elements(fragment, which != FRAGMENT_C, operand_row(warp, fragment->items[element / packed]),
                  element % packed * fragment->bits, values);
    Place place = element_place(fragment, run, element);
    double *first = matrix + (place.row * down + place.column * right);
    _Pragma("GCC unroll 32") FOR_ALL_LANES(lane)
        first[lane / TILE_RUNS * down + lane % TILE_RUNS * run * right] = values[lane];
  }
}

ALWAYS_INLINE uint64_t result_bits(double value, Type type, uint32_t flags) {
  if (type == TYPE_F32) return f32_bits((float)value);
  if (type != TYPE_S32) return real_bits(value, type, ROUND_NEAREST);
  return (uint32_t)(int64_t)(flags & FLAG_FINITE ? fmax(INT32_MIN, fmin(value, INT32_MAX)) : value);
}

ALWAYS_INLINE void pack(const Warp *warp, const Instruction *form, const Vector *fragment,
                        const double *matrix) {
  unsigned packed = register_elements(fragment);
  for (unsigned element = 0; element < fragment->count * packed; element++) {
    uint64_t *row = operand_row(warp, fragment->items[element / packed]);
    Place place = element_place(fragment, ACCUMULATOR_RUN, element);
    const double *first = matrix + (place.row * fragment->columns + place.column);
    FOR_ALL_LANES(lane) {
      double value = first[lane / TILE_RUNS * fragment->columns + lane % TILE_RUNS * ACCUMULATOR_RUN];
      uint64_t bits = result_bits(value, fragment->type, form->flags);
      row[lane] = element % packed ? row[lane] | bits << fragment->bits : bits;
    }
  }
}

// One bit for each row of a factor that holds uninitialised data.
static uint32_t undefined_rows(const Warp *warp, const Vector *fragment, Origin *origin) {
  uint32_t rows = 0;
  for (unsigned i = 0; i < fragment_registers(fragment); i++) {
    Undefined undefined = undefined_in(warp, fragment->items[i]);
    unsigned first = tile_place(fragment, register_elements(fragment), i).row;
    FOR_LANES(lane, undefined.lanes) rows |= 1U << (first + lane / TILE_RUNS);
    if (undefined.lanes) *origin = undefined.origin;
  }
  return rows;
}

// An uninitialised element spoils only its own row or column of the result, which a kernel may then mask.
static void follow_undefined(Warp *warp, const WideOperands *wide) {
  const Vector *d = &wide->vectors[FRAGMENT_D], *c = &wide->vectors[FRAGMENT_C];
  Origin origin = {0};
  uint32_t rows = undefined_rows(warp, &wide->vectors[FRAGMENT_A], &origin),
           columns = undefined_rows(warp, &wide->vectors[FRAGMENT_B], &origin);
  Undefined results[MAX_VECTOR];
  for (unsigned i = 0; i < d->count; i++) {
    unsigned element = i * register_elements(d), all = (unsigned)low_bits(register_elements(d));
    Place place = element_place(d, ACCUMULATOR_RUN, element);
    results[i] = undefined_in(warp, c->items[element / register_elements(c)]);
    if (!results[i].lanes) results[i].origin = origin;
    FOR_ALL_LANES(lane) {
      bool spoilt = rows >> (place.row + lane / TILE_RUNS) & 1 ||
                    (columns >> (place.column + lane % TILE_RUNS * ACCUMULATOR_RUN) & all) == all;
      results[i].lanes |= (Lanes)spoilt << lane;
    }
  }
  for (unsigned i = 0; i < d->count; i++) *undefined_of(warp, d->items[i]) = results[i];
}

typedef enum { TERM_PRODUCT, TERM_FUSED, TERM_DIFFERENT } Term;

ALWAYS_INLINE void accumulate(const WideOperands *wide, Term term, const double *a, const double *b,
                              double *c) {
  size_t rows = wide->vectors[FRAGMENT_A].rows, depth = wide->vectors[FRAGMENT_A].columns,
         columns = wide->vectors[FRAGMENT_B].rows;
  for (size_t row = 0; row < rows; row++) {
    for (size_t column = 0; column < columns; column += TILE_ROWS) {
      double sums[TILE_ROWS];
      memcpy(sums, &c[row * columns + column], sizeof sums);
      for (size_t k = 0; k < depth; k++) {
        double left = a[row * depth + k];
        const double *right = &b[k * columns + column];
        for (int i = 0; i < TILE_ROWS; i++) {
          if (term == TERM_FUSED)
            sums[i] = fma(left, right[i], sums[i]);
          else
            sums[i] += term == TERM_PRODUCT ? left * right[i] : left != right[i];
        }
      }
      memcpy(&c[row * columns + column], sums, sizeof sums);
    }
  }
}

VECTORISED static void multiply(Warp *warp, const Instruction *form, const WideOperands *wide) {
  double a[MAX_ELEMENTS], b[MAX_ELEMENTS / 2], c[MAX_ACCUMULATED];
  unpack(warp, wide, FRAGMENT_A, a);
  unpack(warp, wide, FRAGMENT_B, b);
  unpack(warp, wide, FRAGMENT_C, c);
  if (form->variant == VARIANT_XOR)
    accumulate(wide, TERM_DIFFERENT, a, b, c);
  else if (wide->vectors[FRAGMENT_D].type == TYPE_F64)
    accumulate(wide, TERM_FUSED, a, b, c);
  else
    accumulate(wide, TERM_PRODUCT, a, b, c);
  pack(warp, form, &wide->vectors[FRAGMENT_D], c);
}

Flow run_product(Warp *warp, const Instruction *form, Lanes lanes) {
  (void)lanes;
  const WideOperands *wide = &warp->program->wide.items[form->offset];
  if (warp->tracks_undefined) follow_undefined(warp, wide);
  multiply(warp, form, wide);
  return FLOW_NEXT;
}

// mma.m8n8k4 of halves is Volta's, and unlike the rest. Lanes 4q to 4q + 3 and 4q + 16 to 4q + 19 are the
// eight members of product q. A factor's `rows_first` says that a member holds one row of it, and not half a
// column.
typedef struct {
  unsigned member, element;
} Holder;

static Holder quad_factor_holder(const Vector *fragment, unsigned row, unsigned k) {
  return fragment->rows_first ? (Holder){row, k} : (Holder){(row & 4) + k, row % 4};
}

static Holder quad_sum_holder(const Vector *fragment, unsigned row, unsigned column) {
  if (fragment->type == TYPE_F16) return (Holder){row, column};
  return (Holder){(row & 5) + (column & 2), (column & 5) + (row & 2)};
}

static unsigned quad_lane(unsigned quad, Holder holder) {
  return quad * 4 + holder.member % 4 + holder.member / 4 * 16;
}

// Sets `origin` if the element is uninitialised.
static double quad_read(const Warp *warp, const Vector *fragment, unsigned quad, Holder holder,
                        Origin *origin) {
  unsigned packed = register_elements(fragment), lane = quad_lane(quad, holder);
  Operand operand = fragment->items[holder.element / packed];
  if (undefined_in(warp, operand).lanes >> lane & 1) *origin = undefined_in(warp, operand).origin;
  return real_value(operand_row(warp, operand)[lane] >> holder.element % packed * 16, fragment->type);
}

Flow run_quad_products(Warp *warp, const Instruction *form, Lanes lanes) {
  const Vector *d = warp->program->wide.items[form->offset].vectors;
  const Vector *a = d + FRAGMENT_A, *b = d + FRAGMENT_B, *c = d + FRAGMENT_C;
  Row results[MAX_VECTOR] = {0};
  Undefined undefined[MAX_VECTOR] = {0};
  for (unsigned i = 0; i < 4 * 8 * 8; i++) {
    unsigned quad = i / 64, row = i / 8 % 8, column = i % 8;
    Origin origin = {0};
    double sum = quad_read(warp, c, quad, quad_sum_holder(c, row, column), &origin);
    for (unsigned k = 0; k < 4; k++)
      sum += quad_read(warp, a, quad, quad_factor_holder(a, row, k), &origin) *
             quad_read(warp, b, quad, quad_factor_holder(b, column, k), &origin);
    Holder holder = quad_sum_holder(d, row, column);
    unsigned packed = register_elements(d), at = holder.element / packed, lane = quad_lane(quad, holder);
    results[at].lane[lane] |= result_bits(sum, d->type, 0) << holder.element % packed * 16;
    if (origin.window) undefined[at] = (Undefined){undefined[at].lanes | 1U << lane, origin};
  }
  for (unsigned i = 0; i < d->count; i++) {
    row_assign(operand_row(warp, d->items[i]), results[i].lane, lanes);
    if (warp->tracks_undefined) *undefined_of(warp, d->items[i]) = undefined[i];
  }
  return FLOW_NEXT;
}

#define MATRIX(pattern, run) FORM(pattern, MATRIX_ROLES, run)
#define DEPTH_16 " m16n16k16|m32n8k16|m8n32k16"
#define IN_MEMORY " sync ?aligned ?global|shared|shared::cta"
#define ACCUMULATOR "wmma load|store c|d" IN_MEMORY " row|col"
#define WMMA "wmma mma sync ?aligned"
#define MMA "mma sync aligned row col"
#define BYTES " ?satfinite s32 s8|u8 s8|u8 s32"
#define NIBBLES " ?satfinite s32 s4|u4 s4|u4 s32"
#define SINGLE_BITS " xor|and popc s32 b1 b1 s32"

// A form's handler is that of its main step, and tells ptx/matrices.c which kind it is.
const Form matrix_forms[] = {
    MATRIX("ldmatrix sync aligned m8n8 x1|x2|x4 ?trans ?shared|shared::cta b16", run_locate_row),
    MATRIX("movmatrix sync aligned m8n8 trans b16", run_transpose),
    MATRIX("wmma load a|b" IN_MEMORY " row|col" DEPTH_16 " f16|bf16|s8|u8", run_matrix_origin),
    MATRIX("wmma load a|b" IN_MEMORY " row|col m16n16k8 tf32", run_matrix_origin),
    MATRIX("wmma load a|b" IN_MEMORY " row|col m8n8k4 f64", run_matrix_origin),
    MATRIX("wmma load a" IN_MEMORY " row m8n8k32 s4|u4", run_matrix_origin),
    MATRIX("wmma load b" IN_MEMORY " col m8n8k32 s4|u4", run_matrix_origin),
    MATRIX("wmma load a" IN_MEMORY " row m8n8k128 b1", run_matrix_origin),
    MATRIX("wmma load b" IN_MEMORY " col m8n8k128 b1", run_matrix_origin),
    MATRIX(ACCUMULATOR DEPTH_16 " f16|f32|s32", run_matrix_origin),
    MATRIX(ACCUMULATOR " m16n16k8 f32", run_matrix_origin),
    MATRIX(ACCUMULATOR " m8n8k4 f64", run_matrix_origin),
    MATRIX(ACCUMULATOR " m8n8k32|m8n8k128 s32", run_matrix_origin),
    MATRIX(WMMA " row|col row|col" DEPTH_16 " f16|f32 f16|f32", run_product),
    MATRIX(WMMA " row|col row|col" DEPTH_16 " f32 bf16 bf16 f32", run_product),
    MATRIX(WMMA " row|col row|col" DEPTH_16 BYTES, run_product),
    MATRIX(WMMA " row|col row|col m16n16k8 f32 tf32 tf32 f32", run_product),
    MATRIX(WMMA " row|col row|col m8n8k4 ?rn f64 f64 f64 f64", run_product),
    MATRIX(WMMA " row col m8n8k32" NIBBLES, run_product),
    MATRIX(WMMA " row col m8n8k128" SINGLE_BITS, run_product),
    MATRIX(MMA " m16n8k8|m16n8k16 f16|f32 f16 f16 f16|f32", run_product),
    MATRIX(MMA " m16n8k8|m16n8k16 f32 bf16 bf16 f32", run_product),
    MATRIX(MMA " m16n8k4|m16n8k8 f32 tf32 tf32 f32", run_product),
    MATRIX(MMA " m8n8k4 ?rn f64 f64 f64 f64", run_product),
    MATRIX(MMA " m8n8k16|m16n8k16|m16n8k32" BYTES, run_product),
    MATRIX(MMA " m8n8k32|m16n8k32|m16n8k64" NIBBLES, run_product),
    MATRIX(MMA " m8n8k128|m16n8k128|m16n8k256" SINGLE_BITS, run_product),
    MATRIX("mma sync aligned row|col row|col m8n8k4 f16|f32 f16 f16 f16|f32", run_quad_products),
    END_OF_FORMS,
};
