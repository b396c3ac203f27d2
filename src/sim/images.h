// What an array, a texture object or a surface object is: a description of texels that lie in device memory.
//
// The description is itself kept in an allocation, and its handle is that allocation's window. So a kernel
// finds it without a lock, a stale handle is recognised, and it goes with its context.
#ifndef KILN_SIM_IMAGES_H
#define KILN_SIM_IMAGES_H

#include "sim/api/image_types.h"
#include "sim/memory.h"
#include "sim/types.h"

typedef enum { IMAGE_ARRAY, IMAGE_MIPMAPPED_ARRAY, IMAGE_TEXTURE, IMAGE_SURFACE } ImageKind;

enum { MAX_LEVELS = 18, CUBE_FACES = 6 };

// Slices follow each other with no gap. Layers and a cube's faces count as slices.
typedef struct {
  uint64_t address, pitch;
  uint32_t size[3]; // texels, rows and slices; none is 0
  uint64_t array;   // the handle of the array that holds it, if any
} Level;

typedef struct {
  ImageKind kind;
  CUDA_ARRAY3D_DESCRIPTOR shape;
  Type type;     // of one channel
  bool is_level; // an array that belongs to a mipmapped one
  unsigned level_count;
  Level levels[MAX_LEVELS];
  CUDA_RESOURCE_DESC resource; // of a texture or a surface
  CUDA_TEXTURE_DESC sampling;  // of a texture
} Image;

static inline unsigned image_texel_size(const Image *image) {
  return type_info[image->type].bits / 8U * image->shape.NumChannels;
}

// Whether its slices are layers or faces, which are never blended or halved.
static inline bool image_is_stack(const Image *image) {
  return image->shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
}

// Whether a texture gives its integers as they are, and not as floats from 0 or -1 to 1.
static inline bool image_gives_integers(const Image *image) {
  const TypeInfo *info = &type_info[image->type];
  return !info->fraction_bits && (info->bits == 32 || image->sampling.flags & CU_TRSF_READ_AS_INTEGER);
}

static inline uint64_t level_address(const Level *level, uint64_t byte, uint64_t row, uint64_t slice) {
  return level->address + (slice * level->size[1] + row) * level->pitch + byte;
}

static inline uint64_t image_handle(const Allocation *description) {
  return (description->address - GLOBAL_BASE) >> GLOBAL_WINDOW_BITS;
}

static inline Allocation *image_allocation(uint64_t handle) {
  return handle < GLOBAL_WINDOWS ? memory_find(GLOBAL_BASE + (handle << GLOBAL_WINDOW_BITS)) : NULL;
}

// NULL unless the handle is of a live image of this kind and owner.
static inline const Image *image_find(const MemoryOwner *owner, uint64_t handle, ImageKind kind) {
  const Allocation *found = image_allocation(handle);
  if (!found || !found->live || found->kind != ALLOCATION_IMAGE || found->owner != owner) return NULL;
  const Image *image = (const Image *)found->data;
  return image->kind == kind ? image : NULL;
}

#endif
