// concat on CUDA: one launch for each input, with a thread for each 16 bytes. concat.c explains the
// arguments.
#include "../common/packs.cuh"

template <typename Unit>
__device__ inline void place_rows(const Unit *part, Unit *band, int64_t rows, int64_t width, int64_t stride) {
  share_range(0, rows * width, [=](int64_t i) { band[i + i / width * (stride - width)] = part[i]; });
}

__global__ void concat_place_cuda(const kiln_scalar *part KILN_LEN(rows * width),
                                  kiln_scalar *whole KILN_LEN((rows - 1) * stride + offset + width),
                                  int64_t rows, int64_t width, int64_t stride, int64_t offset) {
  kiln_scalar *band = whole + offset;
  bool aligned = starts_pack(part) && starts_pack(band);
  if (rows == 1) {
    int64_t packs = aligned ? width / PACK_SIZE : 0;
    share_range(0, packs, [=](int64_t i) { ((Pack *)band)[i] = ((const Pack *)part)[i]; });
    share_range(packs * PACK_SIZE, width, [=](int64_t i) { band[i] = part[i]; });
  } else if (aligned && width % PACK_SIZE == 0 && stride % PACK_SIZE == 0) {
    place_rows((const Pack *)part, (Pack *)band, rows, width / PACK_SIZE, stride / PACK_SIZE);
  } else {
    place_rows(part, band, rows, width, stride);
  }
}
