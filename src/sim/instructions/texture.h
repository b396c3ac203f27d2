// What ptx/images.c and the handlers of texture and surface instructions agree on.
#ifndef KILN_SIM_INSTRUCTIONS_TEXTURE_H
#define KILN_SIM_INSTRUCTIONS_TEXTURE_H

#include "sim/program.h"

// The vectors of their WideOperands. An absent operand reads as zero.
enum { IMAGE_RESULTS, IMAGE_PLACE, IMAGE_OPTIONS };

// The items of IMAGE_PLACE, and the constants in IMAGE_OPTIONS.
enum { PLACE_HANDLE, PLACE_LAYER, PLACE_X, PLACE_DETAIL = PLACE_X + 3, PLACE_ITEMS };
enum { OPTION_AXES, OPTION_MODE, OPTION_SIZE };

// OPTION_AXES is 1, 2 or 3 coordinates, or this for a direction into a cube.
enum { AXES_CUBE = 4 };

// OPTION_MODE: for tex, whether it has gradients; for tld4, a channel; and for the others, one of these.
enum { BOUNDARY_TRAP, BOUNDARY_CLAMP, BOUNDARY_ZERO };
enum { QUERY_WIDTH, QUERY_HEIGHT, QUERY_DEPTH, QUERY_LAYERS, QUERY_LEVELS, QUERY_NORMALIZED, QUERY_FILTER };

Handler run_sample, run_gather, run_locate_texel, run_query_texture, run_query_surface;

#endif
