// concat on CUDA: one launch for each input, with one thread per element. concat.c explains the arguments.
#include <kiln/op.h>

__global__ void concat_place_cuda(const kiln_scalar *part KILN_LEN(rows * width),
                                  kiln_scalar *whole KILN_LEN((rows - 1) * stride + offset + width),
                                  int64_t rows, int64_t width, int64_t stride, int64_t offset) {
  int64_t i = blockIdx.x * (int64_t)blockDim.x + threadIdx.x;
  if (i < rows * width) whole[i / width * stride + offset + i % width] = part[i];
}
