/* The release of PyTorch whose spellings Kiln's headers follow; older ones work too. Kernels see it as well.
 */
#ifndef TORCH_VERSION_MAJOR
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 5
#define TORCH_VERSION_PATCH 0
#endif

/* PyTorch's build defines it, and some sources ask whether it has. The name itself means nothing to Kiln. */
#ifndef TORCH_EXTENSION_NAME
#define TORCH_EXTENSION_NAME kiln_extension
#endif
