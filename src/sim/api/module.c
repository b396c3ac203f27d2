// Loading PTX, and finding and describing what it holds.
#include <stdio.h>
#include <stdlib.h>

#include "sim/api/driver.h"

// Registers are not allocated here, so every kernel claims a number that limits no launch.
enum { CLAIMED_REGISTERS = 32 };

// The names of the device runtime, which a driver might supply, are only refused at launch.
static bool is_unresolved(const Function *function) {
  return !function->defined && !function->builtin && strncmp(function->name, "__", 2) != 0 &&
         strncmp(function->name, "cuda", 4) != 0;
}

static CUresult check_kernel(const Program *program, const Function *function) {
  Kernel kernel;
  TRY(kernel_link(&kernel, program, function));
  kernel_free(&kernel);
  if (kernel.refused && is_unresolved(kernel.refused))
    return REPORT(CUDA_ERROR_INVALID_PTX, "kernel '%s' calls '%s', which its module does not define",
                  symbol_name(function->name).text, symbol_name(kernel.refused->name).text);
  if (kernel.static_shared > LIMIT_SHARED)
    return REPORT(CUDA_ERROR_INVALID_PTX,
                  "kernel '%s' uses %u bytes of static shared memory, and the limit is %d",
                  symbol_name(function->name).text, kernel.static_shared, LIMIT_SHARED);
  return CUDA_SUCCESS;
}

// One bad kernel fails its whole module, as it does in ptxas. Most modules plainly have none.
static CUresult check_kernels(const Program *program) {
  const Function *functions = program->functions.items;
  uint64_t declared = 0;
  for (uint32_t i = SHARED_FIRST_VARIABLE; i < program->shared.count; i++)
    declared += program->shared.items[i].size + program->shared.items[i].alignment;
  bool doubtful = declared > LIMIT_SHARED;
  for (uint32_t i = 0; i < program->functions.count; i++) doubtful |= is_unresolved(&functions[i]);
  for (uint32_t i = 0; doubtful && i < program->functions.count; i++)
    if (functions[i].is_kernel && functions[i].defined) TRY(check_kernel(program, &functions[i]));
  return CUDA_SUCCESS;
}

static CUresult register_module(Context *context, const Program *program, CUmodule *handle) {
  TRY(check_kernels(program));
  Module *module = malloc(sizeof *module);
  if (!module) return REPORT_NO_MEMORY();
  CUfunction *functions = calloc(program->functions.count + 1, sizeof(CUfunction));
  *module = (Module){*program, functions};
  if (!functions) free(module);
  CUresult result =
      functions ? object_create(OBJECT_MODULE, context, module, (void *)handle) : REPORT_NO_MEMORY();
  if (result)
    free((void *)functions);
  else
    module->program.handle = (uintptr_t)*handle;
  return result;
}

CUresult cuModuleLoadData(CUmodule *handle, const void *image) {
  CONTEXT_CALL(HOLD_MEMORY);
  REQUIRE_POINTER(handle);
  REQUIRE_POINTER(image);
  if (!strncmp(image, "\177ELF", 4) || !strncmp(image, "\x50\xed\x55\xba", 4))
    return REPORT(CUDA_ERROR_NO_BINARY_FOR_GPU, "the simulator runs PTX, not a cubin or a fat binary");
  if (!strstr(image, ".version"))
    return REPORT(CUDA_ERROR_INVALID_IMAGE, "the image is not PTX: it has no .version");
  Program program;
  TRY(program_parse(&program, image, &context->memory));
  CUresult result = register_module(context, &program, handle);
  if (result) program_free(&program);
  return result;
}

// A log's size option is both the room in its buffer and, afterwards, the length written.
static void write_log(unsigned count, const CUjit_option *options, void **values, CUjit_option buffer_option,
                      const char *text) {
  char *buffer = NULL;
  for (unsigned i = 0; i < count; i++)
    if (options[i] == buffer_option) buffer = values[i];
  for (unsigned i = 0; buffer && i < count; i++) {
    if (options[i] != buffer_option + 1 || !(unsigned)(uintptr_t)values[i]) continue;
    snprintf(buffer, (unsigned)(uintptr_t)values[i], "%s", text);
    values[i] = (void *)(uintptr_t)strlen(buffer);
  }
}

CUresult cuModuleLoadDataEx(CUmodule *handle, const void *image, unsigned count, CUjit_option *options,
                            void **values) {
  REQUIRE(!count || (options && values), "cuModuleLoadDataEx: %u options, but a null pointer to them", count);
  CUresult result = cuModuleLoadData(handle, image);
  write_log(count, options, values, CU_JIT_INFO_LOG_BUFFER, "");
  write_log(count, options, values, CU_JIT_ERROR_LOG_BUFFER, result ? report_text() : "");
  return result;
}

CUresult cuModuleUnload(CUmodule handle) {
  CONTEXT_CALL(HOLD_EVERYTHING);
  Object *object;
  TRY(object_find_in(context, handle, OBJECT_MODULE, &object));
  history_drain(&context->order.all); // as a driver waits; and work in flight points into the module
  object_destroy(object);
  return CUDA_SUCCESS;
}

static CUresult load_kernel(Context *context, Module *module, uint32_t index) {
  Kernel kernel;
  TRY(kernel_link(&kernel, &module->program, &module->program.functions.items[index]));
  LoadedKernel *loaded = malloc(sizeof *loaded);
  if (loaded) *loaded = (LoadedKernel){kernel, LIMIT_SHARED - (int)kernel.static_shared, -1};
  CUresult result = loaded
                        ? object_create(OBJECT_FUNCTION, context, loaded, (void *)&module->functions[index])
                        : REPORT_NO_MEMORY();
  if (result) kernel_free(&kernel);
  return result;
}

static CUresult find_module(const Context *context, CUmodule handle, const char *name, Module **module) {
  REQUIRE(name, "the name to look up is a null pointer");
  Object *object;
  TRY(object_find_in(context, handle, OBJECT_MODULE, &object));
  *module = object->data;
  return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
  CONTEXT_CALL(HOLD_TABLES);
  REQUIRE_POINTER(function);
  Module *module;
  TRY(find_module(context, handle, name, &module));
  for (uint32_t i = 0; i < module->program.functions.count; i++) {
    const Function *candidate = &module->program.functions.items[i];
    if (!candidate->is_kernel || !candidate->defined || strcmp(candidate->name, name) != 0) continue;
    if (!module->functions[i]) TRY(load_kernel(context, module, i));
    *function = module->functions[i];
    return CUDA_SUCCESS;
  }
  return REPORT(CUDA_ERROR_NOT_FOUND, "the module has no kernel '%s'", name);
}

CUresult cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *size, CUmodule handle, const char *name) {
  CONTEXT_CALL(HOLD_TABLES);
  Module *module;
  TRY(find_module(context, handle, name, &module));
  for (uint32_t i = 0; i < module->program.globals.count; i++) {
    const GlobalVariable *variable = &module->program.globals.items[i];
    if (strcmp(variable->name, name) != 0) continue;
    if (address) *address = variable->allocation->address;
    if (size) *size = variable->allocation->size;
    return CUDA_SUCCESS;
  }
  return REPORT(CUDA_ERROR_NOT_FOUND, "the module has no variable '%s'", name);
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  DRIVER_CALL(HOLD_TABLES);
  REQUIRE_POINTER(value);
  Object *object;
  TRY(object_find(function, OBJECT_FUNCTION, &object));
  const LoadedKernel *loaded = object->data;
  const Kernel *kernel = &loaded->kernel;
  const int answers[] = {
      [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = (int)kernel->function->max_threads,
      [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)kernel->static_shared,
      [CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES] = (int)kernel->program->constant_size,
      [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)kernel->function->frame_size,
      [CU_FUNC_ATTRIBUTE_NUM_REGS] = CLAIMED_REGISTERS,
      [CU_FUNC_ATTRIBUTE_PTX_VERSION] = (int)kernel->program->target,
      [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = LIMIT_ARCHITECTURE,
      [CU_FUNC_ATTRIBUTE_CACHE_MODE_CA] = 0,
      [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = loaded->max_dynamic_shared,
      [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = loaded->carveout,
  };
  REQUIRE(attribute < COUNT_OF(answers), "there is no function attribute %u", attribute);
  *value = answers[attribute];
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  DRIVER_CALL(HOLD_TABLES);
  Object *object;
  TRY(object_find(function, OBJECT_FUNCTION, &object));
  LoadedKernel *loaded = object->data;
  if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    REQUIRE(value >= -1 && value <= 100, "a carve-out of %d is no percentage", value);
    loaded->carveout = value;
    return CUDA_SUCCESS;
  }
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "function attribute %u cannot be set",
          attribute);
  int most = LIMIT_SHARED_OPT_IN - (int)loaded->kernel.static_shared;
  REQUIRE(value >= 0 && value <= most,
          "kernel '%s' can have at most %d bytes of dynamic shared memory, not %d",
          symbol_name(loaded->kernel.function->name).text, most, value);
  loaded->max_dynamic_shared = value;
  return CUDA_SUCCESS;
}
