// How a warp holds a matrix in its registers, for the tensor-core instructions.
//
// A fragment is cut into tiles of 8 rows. Lane L holds row L / 4 of every tile, and in it the (L % 4)th run
// of neighbouring elements. In D = A B + C, a run of A or B is one register, and a run of C or D is two
// elements. B is held transposed, so that its rows, like A's, lie along the dimension that is summed over.
//
// A Vector describes a fragment: `rows` by `columns` elements of `type`, each `bits` wide. With `rows_first`
// its tiles go in pairs, one above the other, and otherwise row by row. These are the PTX manual's layouts
// for mma. The manual leaves wmma's open, and they are those that NVIDIA's assembler uses on sm_80.
#ifndef KILN_SIM_INSTRUCTIONS_MATRIX_H
#define KILN_SIM_INSTRUCTIONS_MATRIX_H

#include "sim/program.h"

// The vectors of a product's WideOperands.
enum { FRAGMENT_D, FRAGMENT_A, FRAGMENT_B, FRAGMENT_C };

enum { TILE_ROWS = 8, TILE_RUNS = 4, ACCUMULATOR_RUN = 2 };

typedef struct {
  unsigned row, column;
} Place;

// The elements that one of a fragment's registers holds.
static inline unsigned register_elements(const Vector *fragment) {
  return fragment->bits < 32 ? 32U / fragment->bits : 1;
}

// The registers that it takes to hold every element once.
static inline unsigned fragment_registers(const Vector *fragment) {
  return (unsigned)fragment->rows * fragment->columns / WARP_SIZE / register_elements(fragment);
}

// Where a tile starts, given the elements in a run.
static inline Place tile_place(const Vector *fragment, unsigned run, unsigned tile) {
  unsigned width = run * TILE_RUNS, across = fragment->columns / width;
  unsigned stacked = fragment->rows_first && fragment->rows > TILE_ROWS ? 2 : 1;
  return (Place){(tile / (stacked * across) * stacked + tile % stacked) * TILE_ROWS,
                 tile / stacked % across * width};
}

// The steps that ptx/matrices.c emits. Each one's operands are given where it is defined.
Handler run_require_whole_warp, run_matrix_origin, run_locate_along, run_locate_across, run_locate_row,
    run_transpose, run_product, run_quad_products;

#endif
