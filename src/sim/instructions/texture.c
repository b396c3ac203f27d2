// Texture fetches, by the programming guide's rules for addressing and filtering, and the addresses of a
// surface's texels. A weight has 8 bits of fraction, as a GPU's has; the blend is then in double precision.
#include "sim/instructions/texture.h"

#include <inttypes.h>
#include <math.h>

#include "sim/images.h"
#include "sim/instructions/forms.h"
#include "sim/machine/access.h"

enum { CHANNELS = 4, WEIGHT_STEPS = 256, OUTSIDE = -1 };

// One lane's part in one instruction.
typedef struct {
  Warp *warp;
  const Instruction *form;
  const Vector *vectors;
  unsigned lane;
  const Image *image;
} Fetch;

static uint64_t source(const Fetch *fetch, unsigned vector, unsigned item) {
  return operand_row(fetch->warp, fetch->vectors[vector].items[item])[fetch->lane];
}

static void set_result(const Fetch *fetch, unsigned item, uint64_t value) {
  const Vector *results = &fetch->vectors[IMAGE_RESULTS];
  if (item < results->count) operand_row(fetch->warp, results->items[item])[fetch->lane] = value;
}

#define FETCH_FAULT(fetch, ...) (fault((fetch)->warp, (fetch)->form, (fetch)->lane, __VA_ARGS__), false)

// Runs `step` for each lane, until one faults and gives false.
static Flow for_each_fetch(Warp *warp, const Instruction *form, Lanes lanes, ImageKind kind,
                           bool (*step)(const Fetch *)) {
  Fetch fetch = {warp, form, warp->program->wide.items[form->offset].vectors, 0, NULL};
  for (unsigned i = 0; warp->tracks_undefined && i < PLACE_ITEMS; i++)
    if (!undefined_forbid(warp, form, fetch.vectors[IMAGE_PLACE].items[i], lanes)) return FLOW_LEFT;
  for (unsigned i = 0; warp->tracks_undefined && i < fetch.vectors[IMAGE_RESULTS].count; i++)
    undefined_of(warp, fetch.vectors[IMAGE_RESULTS].items[i])->lanes &= ~lanes;
  FOR_LANES(lane, lanes) {
    fetch.lane = lane;
    uint64_t handle = source(&fetch, IMAGE_PLACE, PLACE_HANDLE);
    fetch.image = image_find(warp->block->launch->request.owner, handle, kind);
    if (!fetch.image)
      return fault(warp, form, lane, CUDA_ERROR_ILLEGAL_ADDRESS,
                   "0x%" PRIx64 " is no %s object of this context, or one that is destroyed", handle,
                   kind == IMAGE_TEXTURE ? "texture" : "surface");
    if (!step(&fetch)) return FLOW_LEFT;
  }
  return FLOW_NEXT;
}

static int64_t clamp_index(int64_t index, int64_t size) {
  if (index < 0) return 0;
  return index < size ? index : size - 1;
}

static double channel_value(const Image *image, unsigned channel, uint64_t bits) {
  const TypeInfo *info = &type_info[image->type];
  if (info->fraction_bits) return real_value(bits, image->type);
  double value = (double)(int64_t)type_extend(bits, image->type);
  if (image_gives_integers(image)) return value;
  value = fmax(value / (double)low_bits(info->bits - info->is_signed), -1);
  if (!(image->sampling.flags & CU_TRSF_SRGB) || image->type != TYPE_U8 || channel == 3) return value;
  return value <= 0.04045 ? value / 12.92 : pow((value + 0.055) / 1.055, 2.4);
}

// A texel's channels, both as numbers and as an unfiltered fetch returns them. Missing channels are zero.
typedef struct {
  double values[CHANNELS];
  uint32_t bits[CHANNELS];
} Texel;

static Texel border_texel(const Image *image) {
  Texel texel = {0};
  for (unsigned i = 0; i < image->shape.NumChannels; i++) {
    texel.values[i] = image->sampling.borderColor[i];
    memcpy(&texel.bits[i], &image->sampling.borderColor[i], sizeof texel.bits[i]);
  }
  return texel;
}

static bool read_texel(const Fetch *fetch, const Level *level, const int64_t *at, Texel *texel) {
  const Image *image = fetch->image;
  bool outside = at[0] == OUTSIDE || at[1] == OUTSIDE || at[2] == OUTSIDE;
  *texel = outside ? border_texel(image) : (Texel){0};
  if (outside) return true;
  unsigned size = image_texel_size(image), channel_size = size / image->shape.NumChannels;
  uint64_t address = level_address(level, (uint64_t)at[0] * size, (uint64_t)at[1], (uint64_t)at[2]);
  Region region;
  if (!access_region(&(Request){fetch->warp, fetch->form, SPACE_GLOBAL, ACCESS_READ, size, size}, fetch->lane,
                     address, &region))
    return false;
  const uint8_t *host = region.host + (address - region.start);
  for (unsigned i = 0; i < image->shape.NumChannels; i++, host += channel_size) {
    uint64_t bits = element_load(host, channel_size, __ATOMIC_RELAXED);
    texel->values[i] = channel_value(image, i, bits);
    bool as_stored = image->type == TYPE_F32 || image_gives_integers(image);
    texel->bits[i] = as_stored ? (uint32_t)type_extend(bits, image->type) : f32_bits((float)texel->values[i]);
  }
  return true;
}

// Where a fetch looks, before a level is chosen. Axes from `axes` on have no coordinate.
typedef struct {
  double coordinates[3];
  unsigned axes;
  bool normalized;
  uint32_t slice;
} Point;

// The longest component of a direction picks the face: +x, -x, +y, -y, +z, -z.
static void project_on_cube(Point *point) {
  double x = point->coordinates[0], y = point->coordinates[1], z = point->coordinates[2];
  unsigned axis = fabs(y) >= fabs(x) ? 1 : 0;
  if (fabs(z) >= fabs(point->coordinates[axis])) axis = 2;
  double longest = point->coordinates[axis];
  unsigned face = axis * 2 + (longest < 0);
  const double across[CUBE_FACES][2] = {{-z, -y}, {z, -y}, {x, z}, {x, -z}, {x, -y}, {-x, -y}};
  *point = (Point){{(across[face][0] / fabs(longest) + 1) / 2, (across[face][1] / fabs(longest) + 1) / 2},
                   2,
                   true,
                   point->slice * CUBE_FACES + face};
}

static Point point_of(const Fetch *fetch) {
  const Image *image = fetch->image;
  bool integers = fetch->form->source_type == TYPE_S32;
  Point point = {.axes = (unsigned)source(fetch, IMAGE_OPTIONS, OPTION_AXES),
                 .normalized = !integers && image->sampling.flags & CU_TRSF_NORMALIZED_COORDINATES};
  for (unsigned axis = 0; axis < 3; axis++) {
    uint64_t bits = source(fetch, IMAGE_PLACE, PLACE_X + axis);
    point.coordinates[axis] = integers ? (int32_t)bits + 0.5 : as_f32(bits);
  }
  uint32_t slices = image->levels[0].size[2], layers = point.axes == AXES_CUBE ? slices / CUBE_FACES : slices;
  point.slice = (uint32_t)clamp_index((uint32_t)source(fetch, IMAGE_PLACE, PLACE_LAYER), layers ? layers : 1);
  if (point.axes == AXES_CUBE) project_on_cube(&point);
  if (!image->shape.Depth || image_is_stack(image)) point.axes = point.axes < 2 ? point.axes : 2;
  if (!image->shape.Height) point.axes = 1;
  return point;
}

// Wrapping and mirroring need normalized coordinates, and without them clamp.
static int64_t addressed(unsigned mode, bool normalized, int64_t index, int64_t size) {
  if (mode == CU_TR_ADDRESS_MODE_BORDER) return index >= 0 && index < size ? index : OUTSIDE;
  if (mode == CU_TR_ADDRESS_MODE_CLAMP || !normalized) return clamp_index(index, size);
  int64_t period = mode == CU_TR_ADDRESS_MODE_WRAP ? size : 2 * size,
          phase = (index % period + period) % period;
  return phase < size ? phase : period - 1 - phase;
}

// The two texels on each axis that a point lies between, and the weight of the second.
typedef struct {
  int64_t texels[3][2];
  double weights[3];
} Neighbours;

static Neighbours neighbours_of(const Image *image, const Level *level, const Point *point, bool blends) {
  Neighbours near = {.texels[2][0] = clamp_index(point->slice, level->size[2])};
  for (unsigned axis = 0; axis < point->axes; axis++) {
    double x = isnan(point->coordinates[axis]) ? 0 : fmax(-0x1p32, fmin(point->coordinates[axis], 0x1p32));
    if (point->normalized) x = (float)(x * level->size[axis]);
    if (blends) x = floor((x - 0.5) * WEIGHT_STEPS + 0.5) / WEIGHT_STEPS;
    near.weights[axis] = blends ? x - floor(x) : 0;
    for (int side = 0; side < 2; side++)
      near.texels[axis][side] = addressed(image->sampling.addressMode[axis], point->normalized,
                                          (int64_t)floor(x) + side, level->size[axis]);
  }
  return near;
}

// Adds `share` of a level's value at the point to `sum`, whose `bits` become those of the last texel read.
static bool sample_level(const Fetch *fetch, const Level *level, const Point *point, bool blends,
                         double share, Texel *sum) {
  Neighbours near = neighbours_of(fetch->image, level, point, blends);
  for (unsigned corner = 0; corner < (blends ? 1U << point->axes : 1); corner++) {
    int64_t at[3];
    double weight = share;
    for (unsigned axis = 0; axis < 3; axis++) {
      at[axis] = near.texels[axis][corner >> axis & 1];
      weight *= corner >> axis & 1 ? near.weights[axis] : 1 - near.weights[axis];
    }
    if (weight == 0) continue;
    Texel texel;
    if (!read_texel(fetch, level, at, &texel)) return false;
    for (unsigned i = 0; i < CHANNELS; i++) sum->values[i] += weight * texel.values[i];
    memcpy(sum->bits, texel.bits, sizeof texel.bits);
  }
  return true;
}

// The level to read. Its fraction is the weight of the next one.
static double level_of_detail(const Fetch *fetch) {
  const Image *image = fetch->image;
  const CUDA_TEXTURE_DESC *sampling = &image->sampling;
  double detail = as_f32(source(fetch, IMAGE_PLACE, PLACE_DETAIL)) + sampling->mipmapLevelBias;
  detail = fmin(fmax(detail, sampling->minMipmapLevelClamp), sampling->maxMipmapLevelClamp);
  detail = fmin(fmax(detail, 0), image->level_count - 1);
  double steps = sampling->mipmapFilterMode == CU_TR_FILTER_MODE_LINEAR ? WEIGHT_STEPS : 1;
  return floor(detail * steps + 0.5) / steps;
}

static bool sample_array(const Fetch *fetch, Texel *result) {
  const Image *image = fetch->image;
  if (image->level_count > 1 && source(fetch, IMAGE_OPTIONS, OPTION_MODE))
    return FETCH_FAULT(fetch, CUDA_ERROR_NOT_SUPPORTED,
                       "the simulator does not support tex.grad on a mipmapped texture");
  Point point = point_of(fetch);
  bool blends =
      image->sampling.filterMode == CU_TR_FILTER_MODE_LINEAR && fetch->form->source_type == TYPE_F32;
  double detail = level_of_detail(fetch), next_share = detail - floor(detail);
  const Level *level = &image->levels[(unsigned)detail];
  if (!sample_level(fetch, level, &point, blends, 1 - next_share, result)) return false;
  if (next_share > 0 && !sample_level(fetch, level + 1, &point, blends, next_share, result)) return false;
  for (unsigned i = 0; (blends || next_share > 0) && i < CHANNELS; i++)
    result->bits[i] = f32_bits((float)result->values[i]);
  return true;
}

// Linear memory has no addressing and no filter, and is zero beyond its ends.
static bool sample_linear(const Fetch *fetch, Texel *result) {
  if (fetch->form->source_type != TYPE_S32)
    return FETCH_FAULT(fetch, CUDA_ERROR_ILLEGAL_INSTRUCTION,
                       "a texture over linear memory is read only with tex1Dfetch");
  const Level *level = fetch->image->levels;
  uint32_t index = (uint32_t)source(fetch, IMAGE_PLACE, PLACE_X);
  return index >= level->size[0] || read_texel(fetch, level, (int64_t[]){index, 0, 0}, result);
}

// A fifth result says that the texels were resident, which they always are.
static bool give_texel(const Fetch *fetch, const Texel *texel) {
  for (unsigned i = 0; i < CHANNELS; i++) set_result(fetch, i, texel->bits[i]);
  set_result(fetch, CHANNELS, true);
  return true;
}

static bool sample(const Fetch *fetch) {
  Texel result = {0};
  bool is_linear = fetch->image->resource.resType == CU_RESOURCE_TYPE_LINEAR;
  return (is_linear ? sample_linear(fetch, &result) : sample_array(fetch, &result)) &&
         give_texel(fetch, &result);
}

// One channel of the four texels that a linear filter would blend, anticlockwise from the lower left.
static bool gather(const Fetch *fetch) {
  static const unsigned sides[CHANNELS][2] = {{0, 1}, {1, 1}, {1, 0}, {0, 0}};
  Point point = point_of(fetch);
  Neighbours near = neighbours_of(fetch->image, fetch->image->levels, &point, true);
  Texel result, texel;
  for (unsigned i = 0; i < CHANNELS; i++) {
    int64_t at[] = {near.texels[0][sides[i][0]], near.texels[1][sides[i][1]], near.texels[2][0]};
    if (!read_texel(fetch, fetch->image->levels, at, &texel)) return false;
    result.bits[i] = texel.bits[source(fetch, IMAGE_OPTIONS, OPTION_MODE)];
  }
  return give_texel(fetch, &result);
}

// Gives the address for a surface's load or store, and whether to make it. Along x, a surface counts bytes.
static bool locate_texel(const Fetch *fetch) {
  const Level *level = fetch->image->levels;
  int64_t size = (int64_t)source(fetch, IMAGE_OPTIONS, OPTION_SIZE), row_size = (int64_t)level->pitch;
  uint64_t boundary = source(fetch, IMAGE_OPTIONS, OPTION_MODE);
  bool solid = source(fetch, IMAGE_OPTIONS, OPTION_AXES) == 3;
  int32_t x = (int32_t)source(fetch, IMAGE_PLACE, PLACE_X),
          y = (int32_t)source(fetch, IMAGE_PLACE, PLACE_X + 1),
          z = (int32_t)source(fetch, IMAGE_PLACE, solid ? PLACE_X + 2 : PLACE_LAYER);
  if (x % size)
    return FETCH_FAULT(fetch, CUDA_ERROR_MISALIGNED_ADDRESS,
                       "misaligned surface access of %d bytes at x = %d; x counts bytes", (int)size, x);
  int64_t column = clamp_index(x / size, row_size / size), row = clamp_index(y, level->size[1]),
          slice = clamp_index(z, level->size[2]);
  bool inside = size <= row_size && column * size == x && row == y && slice == z;
  if (!inside && boundary == BOUNDARY_TRAP)
    return FETCH_FAULT(fetch, CUDA_ERROR_ILLEGAL_ADDRESS,
                       "out-of-bounds surface access of %d bytes at (%d, %d, %d), in a surface of (%" PRId64
                       " bytes, %u, %u)",
                       (int)size, x, y, z, row_size, level->size[1], level->size[2]);
  set_result(fetch, 0, level_address(level, (uint64_t)(column * size), (uint64_t)row, (uint64_t)slice));
  set_result(fetch, 1, inside || (boundary == BOUNDARY_CLAMP && size <= row_size));
  return true;
}

static bool query(const Fetch *fetch) {
  const Image *image = fetch->image;
  const Level *level =
      &image->levels[clamp_index((int32_t)source(fetch, IMAGE_PLACE, PLACE_DETAIL), image->level_count)];
  uint32_t layers = level->size[2] / (image->shape.Flags & CUDA_ARRAY3D_CUBEMAP ? CUBE_FACES : 1);
  const uint32_t answers[] = {
      [QUERY_WIDTH] = level->size[0],
      [QUERY_HEIGHT] = level->size[1],
      [QUERY_DEPTH] = level->size[2],
      [QUERY_LAYERS] = image->shape.Flags & CUDA_ARRAY3D_LAYERED ? layers : 0,
      [QUERY_LEVELS] = image->resource.resType == CU_RESOURCE_TYPE_MIPMAPPED_ARRAY ? image->level_count : 0,
      [QUERY_NORMALIZED] = (image->sampling.flags & CU_TRSF_NORMALIZED_COORDINATES) != 0,
      [QUERY_FILTER] = image->sampling.filterMode,
  };
  set_result(fetch, 0, answers[source(fetch, IMAGE_OPTIONS, OPTION_MODE)]);
  return true;
}

#define IMAGE_HANDLER(name, kind, step)                                                                      \
  Flow name(Warp *warp, const Instruction *form, Lanes lanes) {                                              \
    return for_each_fetch(warp, form, lanes, kind, step);                                                    \
  }

IMAGE_HANDLER(run_sample, IMAGE_TEXTURE, sample)
IMAGE_HANDLER(run_gather, IMAGE_TEXTURE, gather)
IMAGE_HANDLER(run_locate_texel, IMAGE_SURFACE, locate_texel)
IMAGE_HANDLER(run_query_texture, IMAGE_TEXTURE, query)
IMAGE_HANDLER(run_query_surface, IMAGE_SURFACE, query)

#define IMAGE(pattern, run) FORM(pattern, IMAGE_ROLES, run)
#define GEOMETRIES " 1d|2d|3d|a1d|a2d"
#define TEXELS " v4 u32|s32|f32"
#define SURFACE_ACCESS " b" GEOMETRIES " ?v2|v4 b8|b16|b32|b64 ?trap|clamp|zero"

const Form texture_forms[] = {
    IMAGE("tex ?base|level|grad" GEOMETRIES TEXELS " s32|f32", run_sample),
    IMAGE("tex ?base|level|grad cube|acube" TEXELS " f32", run_sample),
    IMAGE("tld4 r|g|b|a 2d|a2d|cube|acube" TEXELS " f32", run_gather),
    IMAGE("suld ?ca|cg|cs|cv" SURFACE_ACCESS, run_locate_texel),
    IMAGE("sust ?wb|cg|cs|wt" SURFACE_ACCESS, run_locate_texel),
    IMAGE("txq ?level width|height|depth b32", run_query_texture),
    IMAGE("txq array_size|num_mipmap_levels|normalized_coords|filter_mode b32", run_query_texture),
    IMAGE("suq width|height|depth|array_size b32", run_query_surface),
    END_OF_FORMS,
};
