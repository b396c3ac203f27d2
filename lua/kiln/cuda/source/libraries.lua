-- What device code may take from std::, Thrust and CUB. NVRTC can compile none of them whole, and each header that it
-- can compile is slow. So a source gets just the names that its device code uses, from wherever NVRTC can have them.
local list = require "kiln.util.list"

local M = {}

---@alias kiln.cuda.Include fun(header: string)

-- The functions of <cmath>, which NVRTC has globally, each also with a final f.
local MATH = list.set [[fabs sqrt cbrt exp exp2 expm1 log log2 log10 log1p logb ilogb pow sin cos tan asin acos atan
  atan2 sinh cosh tanh asinh acosh atanh erf erfc lgamma tgamma ceil floor round lround llround trunc rint lrint llrint
  nearbyint fmod remainder remquo fma fmin fmax fdim hypot copysign nextafter ldexp frexp modf scalbn scalbln nan]]
local GLOBAL = list.set [[size_t ptrdiff_t abs labs llabs isnan isinf isfinite signbit memcpy memset printf malloc
  free clock]]
local OF_COMPLEX = list.set "abs sqrt exp log log10 pow sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh"
local ONLY_OF_COMPLEX = list.set "complex conj real imag norm arg polar proj"
local IN_ALGORITHM_H = list.set "min max clamp swap"
-- In kiln_sequences.h. Thrust's forms of the first set take a policy first.
local ALGORITHMS = list.set [[find find_if find_if_not all_of any_of none_of count count_if equal min_element
  max_element lower_bound upper_bound binary_search is_sorted for_each copy copy_n copy_if fill fill_n transform
  remove_if unique reverse sort stable_sort reduce inner_product inclusive_scan exclusive_scan]]
local ONLY_STANDARD = list.set "iota iter_swap accumulate partial_sum gcd lcm distance"
local ONLY_THRUST = list.set "sequence sort_by_key stable_sort_by_key transform_reduce"
local THRUSTS_OWN_FORM = list.set "for_each transform_reduce"
local FUNCTORS = [[plus minus multiplies divides modulus negate less greater less_equal greater_equal equal_to
  not_equal_to logical_and logical_or logical_not bit_and bit_or bit_xor]]
-- Bases of old functors, which libcu++ has dropped.
local WRITTEN = {
  unary_function = "template <class A, class R> struct unary_function { using argument_type = A; "
    .. "using result_type = R; };",
  binary_function = "template <class A, class B, class R> struct binary_function { using first_argument_type = A; "
    .. "using second_argument_type = B; using result_type = R; };",
}
-- NVRTC has these in std:: already.
local BUILT_IN = list.set "move forward initializer_list"

---@param rows table<string, string> names, by header
---@return table<string, string> the header, by name
local function by_name(rows)
  local headers = {}
  for header, names in pairs(rows) do
    for name in names:gmatch("%S+") do headers[name] = header end
  end
  return headers
end

-- Under cuda/std/.
local IN_LIBCUXX = by_name {
  limits = "numeric_limits", array = "array to_array", cstddef = "nullptr_t byte to_integer max_align_t",
  tuple = "tuple make_tuple tie get apply ignore forward_as_tuple tuple_cat tuple_size tuple_size_v tuple_element "
    .. "tuple_element_t",
  utility = "pair make_pair declval exchange as_const to_underlying index_sequence make_index_sequence "
    .. "index_sequence_for integer_sequence make_integer_sequence",
  functional = FUNCTORS .. " invoke ref cref reference_wrapper",
  iterator = "begin end cbegin cend size data empty next prev advance iterator_traits reverse_iterator "
    .. "input_iterator_tag output_iterator_tag forward_iterator_tag bidirectional_iterator_tag "
    .. "random_access_iterator_tag",
  bit = "bit_cast popcount countl_zero countl_one countr_zero countr_one has_single_bit bit_ceil bit_floor "
    .. "bit_width rotl rotr",
  optional = "optional nullopt nullopt_t make_optional", span = "span dynamic_extent",
  ratio = "ratio", bitset = "bitset",
  variant = "variant monostate visit holds_alternative get_if",
  type_traits = "is_same is_same_v is_integral is_integral_v is_floating_point is_floating_point_v is_signed "
    .. "is_signed_v enable_if enable_if_t conditional conditional_t decay decay_t remove_cv_t remove_reference_t "
    .. "integral_constant",
  concepts = "same_as integral floating_point signed_integral unsigned_integral convertible_to derived_from",
}
-- The other traits, which are known as such only after `std::`.
local TRAITS = { "^is_", "^enable_if", "^conditional", "^remove_", "^add_", "^make_signed", "^make_unsigned", "^decay",
  "^common_type", "^underlying_type", "_constant$", "^true_type$", "^false_type$", "^void_t$", "^conjunction",
  "^disjunction", "^negation", "^invoke_result", "^aligned_storage", "^alignment_of", "^extent",
  "^rank", "^type_identity" }

-- Thrust's own headers that NVRTC can compile.
local IN_THRUST = by_name {
  ["thrust/pair.h"] = "pair make_pair", ["thrust/tuple.h"] = "tuple make_tuple tie get tuple_size tuple_element",
  ["thrust/functional.h"] = FUNCTORS .. " maximum minimum square placeholders",
}

-- CUB's names outside its block and warp primitives.
local IN_CUB = by_name {
  ["cub/thread/thread_operators.cuh"] = "Sum Max Min ArgMax ArgMin Equality Inequality",
  ["cub/util_type.cuh"] = "KeyValuePair NullType Int2Type Traits NumericTraits FpLimits Log2 PowerOfTwo Uninitialized",
  ["cub/util_ptx.cuh"] = "LaneId WarpId ShuffleUp ShuffleDown ShuffleIndex RowMajorTid",
  ["cub/thread/thread_load.cuh"] = "ThreadLoad", ["cub/thread/thread_store.cuh"] = "ThreadStore",
  ["cub/thread/thread_search.cuh"] = "LowerBound UpperBound",
}

local function looks_like_trait(name)
  if IN_LIBCUXX[name] or ALGORITHMS[name] then return false end
  for _, pattern in ipairs(TRAITS) do
    if name:find(pattern) then return true end
  end
  return false
end

-- This is less specialized than libcu++'s own function, which an unqualified call finds too.
local COMPLEX_FUNCTION = "template <class Z, class... Rest, class = typename Z::value_type> "
  .. "__device__ auto %s(const Z &z, const Rest &...rest) { return ::cuda::std::%s(z, rest...); }"
local WITH_POLICY = "template <class... Rest> __device__ auto %s(kiln_thrust_policy, Rest... rest) "
  .. "{ return ::kiln_sequences::%s(rest...); }"

---@param name string
---@param include kiln.cuda.Include
---@param has_complex boolean?
---@return string? declaration for inside namespace std; nil if device code cannot have the name
local function from_standard(name, include, has_complex)
  local is_integer_type = name:find("^u?int[%w_]+_t$")
  if is_integer_type then include("stdint.h") end
  if is_integer_type or GLOBAL[name] or MATH[name] or MATH[name:match("^(.*)f$")] then
    local overload = has_complex and OF_COMPLEX[name] and COMPLEX_FUNCTION:format(name, name) or ""
    return ("using ::%s; %s"):format(name, overload)
  elseif BUILT_IN[name] or WRITTEN[name] then
    return WRITTEN[name] or ""
  elseif IN_ALGORITHM_H[name] then
    include("kiln_algorithm.h")
    return ""
  elseif ALGORITHMS[name] or ONLY_STANDARD[name] then
    include("kiln_sequences.h")
    return ("using ::kiln_sequences::%s;"):format(name)
  elseif name == "numbers" then
    include("cuda/std/numbers")
    return "namespace numbers = ::cuda::std::numbers;"
  end
  local header = IN_LIBCUXX[name]
  if ONLY_OF_COMPLEX[name] then header = "complex" end
  if looks_like_trait(name) then header = "type_traits" end
  if not header then return nil end
  include("cuda/std/" .. header)
  return ("using ::cuda::std::%s;"):format(name)
end

---@param name string
---@param include kiln.cuda.Include
---@param has_complex boolean?
---@return string? declaration for inside namespace thrust; nil if Kiln does not know the name
local function from_thrust(name, include, has_complex)
  local iterator = name:gsub("^make_", ""):match("^%l+_iterator$")
  if IN_THRUST[name] or iterator then
    include(IN_THRUST[name] or ("thrust/iterator/%s.h"):format(iterator))
    return ""
  elseif has_complex and (ONLY_OF_COMPLEX[name] or OF_COMPLEX[name]) then
    include("kiln_complex.h")
    return OF_COMPLEX[name] and COMPLEX_FUNCTION:format(name, name) or ("using ::cuda::std::%s;"):format(name)
  elseif IN_ALGORITHM_H[name] then
    include("kiln_algorithm.h")
    return ("using ::std::%s;"):format(name)
  end
  local declaration
  if ALGORITHMS[name] or ONLY_THRUST[name] then
    declaration = WITH_POLICY:format(name, THRUSTS_OWN_FORM[name] and "of_thrust::" .. name or name)
  elseif name == "seq" or name == "device" then
    declaration = ("constexpr kiln_thrust_policy %s{};"):format(name)
  elseif name == "distance" or name == "raw_pointer_cast" then
    declaration = ("using ::kiln_sequences::%s;"):format(name)
  end
  if declaration then include("kiln_sequences.h") end
  return declaration
end

local PROVIDERS = { std = from_standard, thrust = from_thrust }

local function ignore() end

---Whether device code can have a name of "std" or "thrust".
---@param library string
---@param name string
---@return boolean
function M.has(library, name)
  return PROVIDERS[library](name, ignore, true) ~= nil
end

---The names that device code takes from a library: those after its prefix and, after `using namespace`, those that
---are called or given template arguments and that nothing else could declare.
---@param split kiln.cuda.Split
---@param library string
---@return table<string, true>
local function names_taken(split, library)
  local names = list.copy(split.taken[library])
  if not split.opened[library] then return names end
  for name in pairs(split.applied) do
    local is_own = split.declared[name] or split.macros[name] or split.inventory.device[name] or looks_like_trait(name)
    local is_global = library == "std" and (GLOBAL[name] or MATH[name])
    local lacks_complex = ONLY_OF_COMPLEX[name] and not split.used.complex
    if not (is_own or is_global or lacks_complex) and M.has(library, name) then names[name] = true end
  end
  if library == "thrust" and not split.declared.seq then names.seq = split.used.seq end
  return names
end

---@param split kiln.cuda.Split
---@param include kiln.cuda.Include
---@return string declarations
function M.declare(split, include)
  local text = ""
  for _, library in ipairs({ "std", "thrust" }) do
    local lines = {}
    for _, name in ipairs(list.keys(names_taken(split, library))) do
      local is_own = split.declared[library .. "::" .. name]
      if not is_own then lines[#lines + 1] = PROVIDERS[library](name, include, split.used.complex) end
    end
    if library == "std" or split.used.thrust then
      text = text .. ("namespace %s { %s }\n"):format(library, table.concat(lines, " "))
    end
  end
  return text
end

---Whether device code takes something from Thrust that only the headers that it includes could give.
---@param split kiln.cuda.Split
---@return boolean
function M.needs_real_thrust(split)
  if split.inventory.namespaces.thrust then return true end
  for name in pairs(split.taken.thrust) do
    if not M.has("thrust", name) then return true end
  end
  return false
end

---NVRTC cannot compile all of <cub/cub.cuh>, so each primitive brings its own header: BlockRadixSort's is
---cub/block/block_radix_sort.cuh.
---@param word string
---@param split kiln.cuda.Split
---@return string? header which may not exist
function M.cub_header(word, split)
  local level = word:match("^(Block)%u%l") or word:match("^(Warp)%u%l")
  if IN_CUB[word] then return (split.taken.cub[word] or split.opened.cub) and IN_CUB[word] or nil end
  return level and ("cub/%s/%s.cuh"):format(level:lower(), (word:gsub("%u", "_%0"):lower():sub(2)))
end

return M
