-- The facts about 64-bit Arm, whatever system it runs. x86_64.lua says what each of them means.
---@type kiln.Processor
local M = {} ---@diagnostic disable-line: missing-fields

M.PROCESSOR = "aarch64"
M.MACHINE = "aarch64"
M.CUDA_MACHINE = "sbsa" -- an older Jetson's toolkit has another, but links to its folders from the top
M.PROCESSOR_MACRO = "__aarch64__"
M.PROCESSOR_MACROS = "__aarch64__"
M.CHAR_IS_SIGNED = false
M.FLOAT_RESULTS = 4
M.ELF_MACHINE = 183
-- Before version 15, clang knows `native` only as a value of -mcpu.
M.CPU_FLAG, M.BASELINE_FLAG, M.NATIVE_FLAG = "-march=", "-march=armv8-a", "-mcpu=native"
M.EXAMPLE_CPU = "armv8.2-a+dotprod"
M.GROWING_FEATURES = { "^ARM_FEATURE_SVE2", "^ARM_FEATURE_SME", "^ARM_FEATURE_FP8" }
M.FEATURE_MACROS = "__ARM_NEON __ARM_FEATURE_"
M.INTRINSICS_HEADER = "/(arm_%w+%.h)$"
M.INTRINSIC_NAMES = { "^v[%w_]+_b?[fpsu]%d+", "^sv%l", "^%l+%d+x%d+.*_t$", "^__crc32", "^__builtin_aarch64_" }

-- An address takes two instructions: one for its page, and one that adds its offset there, or loads or stores at it.
M.RELOCATIONS = {
  [257] = "address", [261] = "distance", [282] = "call", [283] = "call", [275] = "page", [276] = "page",
  [277] = "offset", [278] = "offset", [284] = "offset", [285] = "offset", [286] = "offset", [299] = "offset",
  [311] = "page", [312] = "slot_offset",
}
-- To keep clear of a fault in the Cortex-A53, the linker moves some loads and stores away, and branches to them.
function M.detour(instruction)
  local word = string.unpack("<I4", instruction)
  return word >> 26 == 5 and 4 * ((word & 0x1ffffff) - (word & 0x2000000)) or 0
end
-- Its other cure is an instruction that reaches only what is near, and so would be undone.
M.JOINABLE_FLAG = "-Wl,--fix-cortex-a53-843419=adrp"
-- A page may be twice as far, but tables of distances have 32 bits here too.
M.REACH = (1 << 31) - (1 << 26)
M.LOWEST_ADDRESS, M.HIGHEST_ADDRESS = 1 << 16, (1 << 48) - 1
M.LOAD_ADDRESS = nil -- every address has a relocation
M.FRAME_REGISTER, M.STACK_REGISTER, M.RETURN_REGISTER = 29, 31, 30
M.CALL_PUSHES, M.RETURN_SIZE = 0, 4
M.JUMP_SITE = "\6\0\0\x14" .. ("\0"):rep(20)
M.FRAME_SAVED, M.FRAME_SET, M.FRAME_MADE = 4, 8, 16
M.ARGUMENT_STORES = { "^[\xa0-\xa8][\x03-\xf3][\x10-\x1f\x90-\x9f][\xf8\xfc\xbc\x3c]()" }

M.FUSING_INSTRUCTIONS, M.UNFUSED_FLAGS = "fcmla", "-fno-tree-vectorize"

-- On a processor that computes in half precision, gcc makes FLT_EVAL_METHOD 16, where TinyCC and ISO C have 0.
function M.workarounds(about)
  return about:find("\ngcc version ") and { "-fpermitted-flt-eval-methods=c11" } or {}
end

return M
