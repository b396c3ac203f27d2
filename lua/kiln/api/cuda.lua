-- Public: devices, streams, events and device memory.
local core = require "kiln.core.cuda"

---@class kiln
local M = {}

---@class kiln.CudaDevice
---@field device string such as "cuda:0"
---@field name string
---@field arch string such as "sm_86"
---@field driver string the CUDA version that the driver supports, such as "13.0"
---@field simulated boolean true for the simulator, whose timings say nothing about a GPU
---@field memory integer in bytes
---@field multiprocessors integer
---@field max_threads integer in a block
---@field max_shared integer bytes of shared memory that a block can have

---@class kiln.CudaMemory
---@field used integer bytes that live tensors hold
---@field cached integer bytes kept for the next tensors
---@field free integer bytes that the driver has left
---@field total integer

---A queue of work on one device. It keeps order with the default stream, but not with other streams.
---@class kiln.CudaStream
---@field run fun(self, fn: function, ...): ... calls `fn` with this as its device's current stream
---@field copy fun(self, to: kiln.Tensor, from: kiln.Tensor): kiln.Tensor queues a copy between contiguous tensors
---@field wait fun(self, other: kiln.CudaEvent|kiln.CudaStream) makes later work wait for the event or stream
---@field record fun(self): kiln.CudaEvent a new event, after the work so far
---@field synchronize fun(self) waits for the work so far
---@field done fun(self): boolean whether that work has finished
---@field handle fun(self): lightuserdata the CUstream, for C code and libraries
---@field close fun(self) waits, then frees it; `<close>` does too

---A point in a stream's work.
---@class kiln.CudaEvent
---@field record fun(self, stream: kiln.CudaStream?): kiln.CudaEvent by default on the current stream
---@field synchronize fun(self) waits until the point is reached
---@field done fun(self): boolean
---@field elapsed fun(self, later: kiln.CudaEvent): number waits for both, and gives the seconds between them
---@field close fun(self)

---CUDA beyond kernels. A `device` is "cuda:1" or the like, and by default the current one.
M.cuda = {}

---@param device any
---@param caller string
---@return integer?
local function device_number(device, caller)
  if device == nil or device == "cuda" then return nil end
  local number = type(device) == "string" and math.tointeger(tonumber(device:match("^cuda:(%d%d?%d?)$")))
  return number or error(("kiln.cuda.%s: expected a device such as 'cuda:0', got '%s'"):format(caller, device), 0)
end

---Whether there is a driver with a device, or the simulator has been chosen. It creates no context.
---@return boolean
---@return string? reason
function M.cuda.available()
  local count, reason = core.start()
  return count ~= nil, reason
end

---The devices; none when CUDA is not available.
---@return kiln.CudaDevice[]
function M.cuda.devices()
  local devices = {}
  for index = 1, core.start() or 0 do devices[index] = core.describe(index - 1) end
  return devices
end

---Waits for all work on a device, or by default on every device, and raises a kernel's fault.
---@param device string?
function M.cuda.synchronize(device)
  core.synchronize(device == "cuda" and core.current_device() or device_number(device, "synchronize"))
end

---A new stream.
---@param device string?
---@return kiln.CudaStream
function M.cuda.stream(device)
  return require("kiln.core.cuda_stream").stream(device_number(device, "stream"))
end

---The stream that launches and copies go to: the default one, except during `stream:run`.
---@param device string?
---@return kiln.CudaStream
function M.cuda.current_stream(device)
  return require("kiln.core.cuda_stream").current(device_number(device, "current_stream"))
end

---A new event, not yet recorded.
---@param device string?
---@return kiln.CudaEvent
function M.cuda.event(device)
  return require("kiln.core.cuda_stream").event(device_number(device, "event"))
end

---A copy of a CPU tensor in page-locked memory, which `stream:copy` can use without waiting.
---@param tensor kiln.Tensor
---@return kiln.Tensor
function M.cuda.pin(tensor)
  local is_tensor = require("kiln.core.kernel").dtype_of(tensor)
  return core.pin(is_tensor and tensor:contiguous() or tensor)
end

---How a device's memory is being used.
---@param device string?
---@return kiln.CudaMemory
function M.cuda.memory(device)
  return core.memory(device_number(device, "memory"))
end

---Gives the memory that is cached for future tensors back to the driver.
function M.cuda.empty_cache()
  core.empty_cache()
end

---It prints as annotated source.
---@class kiln.Profile
---@field kernels kiln.KernelProfile[] in the order of their first launches

---Counts are summed over all warps and launches. The assembler's figures are absent if the module has no source.
---@class kiln.KernelProfile
---@field name string
---@field launches integer
---@field lines kiln.LineProfile[] those that ran, by file and number
---@field registers integer? for each thread
---@field spills integer? bytes that each thread's code stores to local memory, for want of registers
---@field occupancy number? the share of a multiprocessor's warps that can be resident, in its worst launch
---@field occupancy_limit string? "registers", "shared memory" or "block size"
---@field instructions integer of PTX
---@field global_requests integer loads, stores and atomics on global memory
---@field global_sectors integer the aligned 32-byte pieces that those touch
---@field wasted_sectors integer sectors beyond the fewest that could hold the same bytes
---@field shared_passes integer passes through shared memory's banks
---@field bank_conflicts integer passes beyond the fewest possible
---@field divergent_branches integer branches at which a warp's lanes went different ways

---A kernel's counts for one source line.
---@class kiln.LineProfile
---@field file string
---@field line integer
---@field text string? absent if the module came without its source
---@field instructions integer
---@field global_requests integer
---@field global_sectors integer
---@field wasted_sectors integer
---@field shared_passes integer
---@field bank_conflicts integer
---@field divergent_branches integer

---Calls `fn` on the simulator, and counts each kernel's memory traffic, bank conflicts and divergence by source line.
---@param fn function
---@param ... any its arguments
---@return kiln.Profile
function M.cuda.profile(fn, ...)
  return require("kiln.timing.profile").take(fn, ...)
end

---@class kiln.CudaCompileOptions
---@field arch string? such as "sm_90"; by default what `cuda_flags` ask for, else "sm_75"
---@field dtype string? one of the spec's `dtypes`
---@field kernel string? a template kernel to instantiate, such as "scale<float>"

---Compiles a spec's CUDA and returns the PTX of each source. It needs NVRTC, but no driver.
---@type fun(spec: table, options: kiln.CudaCompileOptions?): string, ...
M.cuda.compile = require("kiln.core.entry").wrap(function(source, chunk, line, spec, options)
  local builders = require "kiln.load.builder"
  if getmetatable(spec) ~= "kiln.builder" then
    spec = builders.new(spec, builders.site(source, chunk, line), "kiln.cuda.compile")
  end
  return require("kiln.cuda.ptx").compile(require("kiln.load.plan").resolve(spec), options or {})
end)

return M
