// conj on CUDA, with a thread for each 16 bytes.
#include "../common/packs.cuh"
#include "conj.h"

__global__ void conjugate_cuda(const kiln_scalar *x KILN_LEN(n), kiln_scalar *y KILN_LEN(n), int64_t n) {
  int64_t packs = starts_pack(x) && starts_pack(y) ? n / PACK_SIZE : 0;
  share_range(0, packs, [=](int64_t i) {
    Pack pack = ((const Pack *)x)[i];
    for (kiln_scalar &element : pack.at) element = conjugate_element(element);
    ((Pack *)y)[i] = pack;
  });
  share_range(packs * PACK_SIZE, n, [=](int64_t i) { y[i] = conjugate_element(x[i]); });
}
