-- The facts about x86-64, whatever system it runs.
---@class kiln.Processor
local M = {}

M.PROCESSOR = "x86-64"
---Its name in a compiler's target, and in folders that are named after one.
M.MACHINE = "x86_64"
---Its name in the CUDA toolkit.
M.CUDA_MACHINE = "x86_64"
M.PROCESSOR_MACRO = "__x86_64__"
---The macros by which a compiler names it, each defined as 1.
M.PROCESSOR_MACROS = "__x86_64__ __x86_64 __amd64__"
M.CHAR_IS_SIGNED = true
---A struct of up to so many equal floats is returned in registers, however large it is.
M.FLOAT_RESULTS = 0
M.ELF_MACHINE = 62
---The compiler's flag for a named processor, for the oldest one, and for this machine's.
M.CPU_FLAG, M.BASELINE_FLAG, M.NATIVE_FLAG = "-march=", "-march=x86-64", "-march=native"
M.EXAMPLE_CPU = "x86-64-v3"
---Patterns for the families of optional instructions that still gain members.
M.GROWING_FEATURES = { "^AVX", "^APX" }
---How the macros start by which gcc and clang announce optional instructions. TinyCC defines none of them.
M.FEATURE_MACROS = "__SSE __SSSE3 __AVX __FMA __F16C __BMI __POPCNT __LZCNT __CRC32 __AES __VAES __PCLMUL __SHA_"
---Matches the path of a header that declares such instructions.
M.INTRINSICS_HEADER = "/(%w+intrin%.h)$"
---Patterns for the names that such headers declare.
M.INTRINSIC_NAMES = { "^_mm?%d*_", "^_m_", "^__m%d", "^__v%d", "^__builtin_ia32_", "^_.*_u%d+$", "^__crc32", "^_bit_" }

---What each type of relocation leaves in a word: an address, the distance to it, or the distance to a slot of the
---global offset table that holds it. Other processors have calls apart, and the forms of src/arch/operands.h.
---@type table<integer, "address"|"distance"|"slot"|"call"|"page"|"offset"|"slot_offset">
M.RELOCATIONS = { [1] = "address", [2] = "distance", [4] = "distance", [9] = "slot", [41] = "slot", [42] = "slot" }
---For those forms: how far the linker has moved an instruction, given the bytes that it has left in its place.
---@type nil|fun(instruction: string): integer
M.detour = nil
---Given to a linker that accepts it, for a library whose references will be pointed elsewhere.
---@type string?
M.JOINABLE_FLAG = nil
---How far apart code and data may be: 32 bits, less what a compiler may add to an address.
M.REACH = (1 << 31) - (1 << 26)
---No memory of a program's lies outside these.
M.LOWEST_ADDRESS, M.HIGHEST_ADDRESS = 1 << 16, (1 << 47) - 1
---Matches `lea` of an address relative to the instruction, into any register. It captures where the distance starts.
M.LOAD_ADDRESS = "[\x48\x4c]\x8d[\x05\x0d\x15\x1d%\x25%\x2d\x35\x3d]()"
---DWARF's numbers for the frame pointer, the stack pointer and the return address.
M.FRAME_REGISTER, M.STACK_REGISTER, M.RETURN_REGISTER = 6, 7, 16
---The bytes that a call puts on the stack, and the size of the instruction that returns.
M.CALL_PUSHES, M.RETURN_SIZE = 8, 1
---What a function of TinyCC's starts with, for a jump to replace.
M.JUMP_SITE = "\x0f\x1f\x44\0\0"
---The bytes after that by which it has saved the frame pointer, has set it, and has made its whole frame.
M.FRAME_SAVED, M.FRAME_SET, M.FRAME_MADE = 1, 4, 11
---Each matches a move of an argument from its register into that frame, and captures where it ends.
M.ARGUMENT_STORES = { "^[\x48\x4c]\x89[\x45\x4d\x55\x75\x7d].()", "^\x66\x0f\xd6[\x45-\x7d].()" }

---The instructions into which gcc fuses a complex product even with -ffp-contract=off, and flags that take them away.
M.FUSING_INSTRUCTIONS = "vfmaddsub vfmsubadd"
M.UNFUSED_FLAGS = "-mno-fma -mno-fma4 -mno-avx512vl -mprefer-vector-width=256"

---Flags that keep clear of a compiler's faults on this processor. With stores wider than 16 bytes, gcc 12 takes a
---constant such as "abababab\0\0" for one that repeats to its end.
---@param about string what the compiler prints for -v
---@return string[]
function M.workarounds(about)
  local is_faulty = about:find("\nTarget: x86_64") and about:find("\ngcc version 12%D")
  return is_faulty and { "-mstore-max=128" } or {}
end

return M
