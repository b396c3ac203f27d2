-- Every released name; abi_test.c has the types and values of those in C. A name may be added here, but never removed
-- or changed: programs depend on it.
return {
  -- With their parameters, in order.
  functions = [[
    kiln.op(spec) kiln.load(spec) kiln.info(module) kiln.optimize(module,options) kiln.has(module,name)
    kiln.native(module) kiln.cache_dir() kiln.reload(module,options) kiln.poll()
    Builder:extend(spec) Builder:load() Builder:load_jit() Builder:export(path,options) Builder:clear()
    kiln.sizeof(module,type_name,count) kiln.alignof(module,type_name) kiln.offsetof(module,type_name,field)
    kiln.address(pointer) kiln.metatype(module,type_name,metatable)
    kiln.new(module,type_name,initial,counted_initial) kiln.cast(module,type_name,pointer)
    kiln.callback(module,type_name,action)
    kiln.gc(pointer,finalizer) kiln.close(pointer) kiln.string(pointer,size) kiln.view(pointer,shape,dtype)
    kiln.ptr(tensor) kiln.errno(value)
    kiln.tensor(values,dtype,device) kiln.empty(shape,dtype,device) kiln.zeros(shape,dtype,device)
    kiln.ones(shape,dtype,device) kiln.rand(shape,dtype,device) kiln.randn(shape,dtype,device)
    kiln.empty_like(like,dtype,device) kiln.zeros_like(like,dtype,device) kiln.arange(count,dtype,device)
    kiln.seed(seed) kiln.is_tensor(value) kiln.set_device(device) kiln.allclose(a,b,options)
    kiln.assert_close(got,want,options) kiln.full(shape,value,dtype,device) kiln.randint(low,high,shape,dtype,device)
    kiln.where(condition,a,b) kiln.maximum(a,b) kiln.minimum(a,b) kiln.cat(tensors,axis) kiln.stack(tensors,axis)
    kiln.read(path,options) kiln.write(path,value,options)
    kiln.differentiable(spec) kiln.no_grad(fn,...) kiln.gradcheck(fn,inputs,options) kiln.pullback(results,inputs)
    kiln.checker(name) kiln.by_device(native,name,options) kiln.graph(fn,...)
    kiln.cuda.available() kiln.cuda.devices() kiln.cuda.synchronize(device) kiln.cuda.stream(device)
    kiln.cuda.current_stream(device) kiln.cuda.event(device) kiln.cuda.pin(tensor) kiln.cuda.memory(device)
    kiln.cuda.empty_cache() kiln.cuda.compile(spec,options) kiln.cuda.profile(fn,...)
    kiln.time_evaluator(fn,options) kiln.tune(spec,options) kiln.remote(host,options)
    kiln.export(module,path,options) kiln.load_module(path) kiln.load_static_library(path,names) kiln.system_lib(name)
    kiln.enabled(target) kiln.now() kiln.num_threads()
  ]],
  values = "kiln.cuda kiln.null kiln.version",

  -- The fields and methods of what Kiln returns.
  members = {
    Info = "name tier origin pinned functions imports ptx machine parameters operators",
    Tensor = [[shape strides ndim dtype device requires_grad grad get set item totable each size numel is_contiguous to
      clone contiguous reshape transpose slice fill copy sum mean min max detach backward free
      any all argmax argmin abs sign exp log sqrt rsqrt sin cos tanh sigmoid erf floor ceil round lt le gt ge eq ne pow
      clamp cumsum softmax log_softmax sort argsort topk matmul permute squeeze unsqueeze expand index_select gather
      masked_select read_only writes]],
    Context = "needs_grad save saved",
    CudaDevice = "device name arch driver simulated memory multiprocessors max_threads max_shared",
    Profile = "kernels",
    KernelProfile = [[name launches lines registers spills occupancy occupancy_limit instructions global_requests
      global_sectors wasted_sectors shared_passes bank_conflicts divergent_branches]],
    LineProfile = [[file line text instructions global_requests global_sectors wasted_sectors shared_passes
      bank_conflicts divergent_branches]],
    CudaMemory = "used cached free total",
    CudaStream = "run copy wait record synchronize done handle close",
    CudaEvent = "record synchronize done elapsed close",
    Timing = "results min mean median max std number device machine simulated unoptimized",
    Machine = "name version load load_module tensor device run close",
    TuneConfig = "defines launch",
    Trial = "time simulated machine skipped",
    Tuned = "time simulated builder module trials remembered",
  },

  -- The keys of the tables that Kiln takes.
  keys = {
    ["kiln.op"] = [[name sources c cuda root headers include_dirs defines cflags cxxflags cuda_flags ldflags libraries
      library_dirs objects imports with_cuda dtypes compiler prebuilt lua_files check keep_state verbose cache_dir
      wrap pkg_config cxx]],
    launch = "n grid block shared stream cooperative cluster",
    ["kiln.optimize"] = "reset",
    ["kiln.reload"] = "reset",
    ["kiln.allclose"] = "rtol atol equal_nan",
    ["kiln.gradcheck"] = "eps rtol atol",
    ["kiln.by_device"] = "elementwise",
    Differentiable = "forward backward name inputs",
    RemoteOptions = "host ssh kiln command name connect_timeout timeout",
    ReadOptions = "names metadata",
    WriteOptions = "compress metadata",
    CudaCompileOptions = "arch dtype kernel",
    TimingOptions = [[number repeats repeat min_repeat_ms limit_zero_time_iterations cooldown_interval_ms
      repeats_to_cooldown cache_flush_bytes f_preproc device here]],
    TuneOptions = "defines launch where setup run reference rtol atol timing time_limit key force progress on",
    ExportOptions = [[cpu cuda_archs kernels addons name header wrap depfile workspace_dir fcompile fpack_imports
      processor]],
  },

  dtypes = [[bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64 complex64
    complex128]],

  c_names = [[KILN_API KILN_BFLOAT16 KILN_BOOL KILN_CODE_BFLOAT KILN_CODE_BOOL KILN_CODE_COMPLEX KILN_CODE_FLOAT
    KILN_CODE_INT KILN_CODE_UINT KILN_COMPLEX128 KILN_COMPLEX64 KILN_CPU KILN_CUDA KILN_DEVICE_CPU KILN_ERROR
    KILN_FLOAT16 KILN_FLOAT32 KILN_FLOAT64 KILN_INLINE KILN_INT16 KILN_INT32 KILN_INT64 KILN_INT8 KILN_LEN KILN_OK
    KILN_SCALAR_DTYPE KILN_SCALAR_IS_BFLOAT16 KILN_SCALAR_IS_BOOL KILN_SCALAR_IS_COMPLEX KILN_SCALAR_IS_COMPLEX128
    KILN_SCALAR_IS_COMPLEX64 KILN_SCALAR_IS_FLOAT16 KILN_SCALAR_IS_FLOAT32 KILN_SCALAR_IS_FLOAT64 KILN_SCALAR_IS_INT16
    KILN_SCALAR_IS_INT32 KILN_SCALAR_IS_INT64 KILN_SCALAR_IS_INT8 KILN_SCALAR_IS_UINT16 KILN_SCALAR_IS_UINT32
    KILN_SCALAR_IS_UINT64 KILN_SCALAR_IS_UINT8 KILN_UINT16 KILN_UINT32 KILN_UINT64 KILN_UINT8 KILN_VERSION
    KILN_VERSION_MAJOR KILN_VERSION_MINOR KILN_VERSION_PATCH kiln_acc kiln_bfloat16 kiln_close kiln_collect
    kiln_complex128 kiln_complex64 kiln_define_symbol kiln_device kiln_dtype kiln_dtype_equal kiln_fail kiln_float16
    kiln_from_bfloat16 kiln_from_float16 kiln_function kiln_get kiln_host kiln_last_error kiln_launch kiln_launch_config
    kiln_lua_state kiln_make_device kiln_make_dtype kiln_notify_changed kiln_num_threads kiln_numel kiln_open
    kiln_options kiln_output kiln_parallel_for kiln_poll kiln_push_dlpack kiln_push_dlpack_versioned kiln_push_tensor
    kiln_put kiln_revoke kiln_run_file kiln_run_string kiln_scalar kiln_status kiln_tensor kiln_to_bfloat16
    kiln_to_dlpack kiln_to_dlpack_versioned kiln_to_float16 kiln_to_tensor
    kiln_call kiln_value kiln_boolean kiln_integer kiln_number kiln_pointer kiln_lend kiln_bytes kiln_string
    KILN_VALUE_NIL KILN_VALUE_NONE KILN_VALUE_BOOLEAN KILN_VALUE_INTEGER KILN_VALUE_NUMBER KILN_VALUE_STRING
    KILN_VALUE_POINTER KILN_VALUE_TENSOR KILN_VALUE_DLPACK KILN_VALUE_DLPACK_VERSIONED kiln_result_to_dlpack
    kiln_result_to_dlpack_versioned kiln_set_stream kiln_console_feed kiln_console_output kiln_console_prompt
    kiln_console_cancel kiln_console_complete
    kiln_object kiln_compile kiln_invoke kiln_discard kiln_release kiln_object_flags kiln_interrupt kiln_renew_capture
    kiln_set_device kiln_written KILN_VALUE_READ_ONLY_TENSOR KILN_VALUE_OBJECT KILN_VALUE_LIST KILN_VALUE_MAP
    KILN_VALUE_SEVERAL KILN_VALUE_UNSIGNED KILN_VALUE_WATCHED
    KILN_OBJECT_FUNCTION KILN_OBJECT_KERNEL KILN_OBJECT_ONLY_BORROWS
    KILN_MAX_DIMS kiln_reference kiln_reference_error kiln_reference_retain kiln_reference_release kiln_reference_data
    kiln_reference_begin_write kiln_reference_new kiln_reference_borrow kiln_reference_adopt kiln_reference_view
    kiln_reference_assign kiln_reference_argument kiln_reference_output kiln_abandon kiln_apply kiln_operand
    kiln_operand_kind KILN_OPERAND_NIL KILN_OPERAND_BOOLEAN KILN_OPERAND_INTEGER KILN_OPERAND_REAL KILN_OPERAND_TEXT
    KILN_OPERAND_DTYPE KILN_OPERAND_DEVICE KILN_OPERAND_TENSOR KILN_OPERAND_INTEGERS KILN_OPERAND_TENSORS
    KILN_OPERAND_TABLE kiln_current_stream]],

  -- In `kiln::`, from <kiln/tensor.hpp>.
  cxx = {
    names = [[Tensor Device Dtype Shape List Operand Error Half BFloat16 Complex DtypeOf ElementOf apply dispatch fail
      name_of size_of to_c operator+ operator- operator* operator/]],
    dtypes = [[Bool Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64 Float16 BFloat16 Float32 Float64 Complex64
      Complex128]],
    members = {
      Tensor = [[adopt share release get empty zeros full empty_like zeros_like borrow own defined ndim numel shape
        strides size stride dtype device is_contiguous requires_grad raw_data written_data data item as_strided view_as
        select operator[] slice transpose permute unsqueeze expand try_view reshape clone contiguous to copy fill zero
        assign]],
      Device = "type index cpu cuda is_cpu is_cuda operator== operator!=",
      Shape = "data size begin end operator[] operator== operator!=",
      Operand = "table field",
    },
  },

  -- What each file of python/kiln offers, with the functions' parameters.
  python = {
    ["__init__.py"] = [[Array Error MissingName Module Object load(**fields) load_op(op,**fields) load_module(path)
      export(module,path,**options) info(module) native(module) optimize(module,*,reset) reload(module,*,reset)
      cache_dir() new(module,type_name,*initial) cast(module,type_name,pointer) sizeof(module,type_name)
      string(pointer,size) to(array,device)]],
    ["cuda.py"] = "available() devices() staged(function) synchronize()",
    ["torch/__init__.py"] = [[register(name,function,fake,*,schema,mutates_args)
      load(name,sources,extra_cflags,extra_cuda_cflags,extra_sycl_cflags,extra_ldflags,extra_include_paths,
        build_directory,verbose,with_cuda,with_sycl,is_python_module,is_standalone,keep_intermediates)
      load_inline(name,cpp_sources,cuda_sources,sycl_sources,functions,extra_cflags,extra_cuda_cflags,extra_sycl_cflags,
        extra_ldflags,extra_include_paths,build_directory,verbose,with_cuda,with_sycl,is_python_module,
        with_pytorch_error_handling,keep_intermediates,use_pch,no_implicit_headers,gil_not_used)]],
  },

  -- Under an install's prefix, besides the manual and the private files.
  files = [[bin/kiln include/kiln/kiln.h include/kiln/op.h include/kiln/reference.h include/kiln/scalars.hpp
    include/kiln/stream.h include/kiln/tensor.hpp lib/cmake/Kiln/KilnConfig.cmake lib/libkiln.a lib/libkiln.so
    lib/libkiln.so.1 lib/lua/5.4/kiln.so lib/pkgconfig/kiln.pc share/kiln/types/kiln.lua]],

  ops = {
    cocoeval = "evaluate",
    concat = "concat",
    conj = "conj",
    interpolate = "three_interpolate three_nn",
    iou3d = "boxes_iou_bev boxes_overlap_bev nms nms_normal",
    knn = "knn",
    nms = "batched_nms box_iou nms",
    points = "ball_query furthest_point_sample furthest_point_sample_with_dist gather_points group_points",
    rbox_iou = "rbox_iou",
    relu = "relu",
    roi = "roi_align roi_pool",
  },

  options = "-e -l -i -E -W --sim --check --verbose --watch -v --version -h --help --with -I -D -L --library --flag",
  subcommands = {
    new = "",
    build = "-o --output --cpu --cuda-arch --kernel --name --header --depfile --no-wrap --processor",
    bench = "--json --device --repeats --min-ms --on --remote-kiln",
    serve = "",
    cache = "",
    doctor = "--json",
  },
  cache_actions = "list size clear dir",
  repl_commands = ".c .cxx .cuda .time .profile .ptx .asm .load .save .help .exit",
  saved_script_calls = "c cxx cuda load show", -- of `require "kiln.repl"`

  variables = [[KILN_CACHE_DIR KILN_CACHE_MB KILN_CC KILN_CUDA KILN_CUDA_POOL KILN_HISTORY KILN_NUM_THREADS
    KILN_SIM_CHECKS KILN_SIM_DEVICES KILN_SIM_THREADS KILN_SYMBOLS KILN_WASM_CC]],
  cmake_options = [[KILN_BUILD_CC KILN_EXAMPLES KILN_HOST_LUA KILN_INSTALL KILN_PREBUILT KILN_PREBUILT_CC
    KILN_PREBUILT_CPU KILN_PREBUILT_CUDA KILN_PYTHON KILN_TCC_SOURCE KILN_TESTS]],
}
