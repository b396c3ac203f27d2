/* The release of PyTorch whose spellings Kiln's headers follow; older ones work too. Kernels see it as well. */
#ifndef TORCH_VERSION_MAJOR
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 5
#define TORCH_VERSION_PATCH 0
#endif
