// A launcher that chooses a template's instance, and shares a variable with its kernel.
__device__ int start = 100;

template <int step> __global__ void count(int *x) {
  x[threadIdx.x] = start + step * threadIdx.x;
}

void launch(int *x, int n, bool by_tens) {
  if (by_tens)
    count<10><<<1, n>>>(x);
  else
    count<1><<<1, n>>>(x);
}
