-- Kiln's own versions of other frameworks' headers. A framework has hundreds of headers and Kiln has a few, so a name
-- that the user's folders lack stands for one line that includes the Kiln header with that part of the framework.
local list = require "kiln.util.list"

local M = {}

---@class kiln.Framework
---@field name string
---@field headers { [1]: string, [2]: string|false }[] a pattern, and Kiln's header or false for none; the first fits
---@field companions table<string, string>? headers that are Kiln's only beside one of the framework's
---@field names string[] patterns for the names, as a compiler quotes them, that belong to it
---@field cuda_macro string? what its build defines for every source of a module that has CUDA

---@type kiln.Framework[]
local FRAMEWORKS = {
  {
    name = "PyTorch",
    headers = {
      { "^%w+/hip/", false }, { "^%w+/xpu/", false }, { "^%w+/mps/", false },
      { "^TH/", "torch/th.h" }, { "^TH%.h$", "torch/th.h" },
      { "^THC/", "torch/thc.h" }, { "^THC%.h$", "torch/thc.h" }, { "^THC%u%l%w*%.c?u?h$", "torch/thc.h" },
      { "^ATen/cuda/", "torch/cuda.hpp" }, { "^ATen/native/cuda/", "torch/cuda.hpp" },
      { "^c10/cuda/", "torch/cuda.hpp" }, { "^torch/cuda%.h$", "torch/cuda.hpp" },
      { "^ATen/core/op_registration/", "torch/extension.hpp" }, { "^torch/", "torch/extension.hpp" },
      { "^pybind11/", "torch/extension.hpp" },
      { "^ATen/", "torch/aten.hpp" }, { "^c10/", "torch/aten.hpp" },
    },
    companions = { ["Python.h"] = "torch/python.h" },
    names = { "^at$", "^at::", "^c10$", "^c10::", "^torch$", "^torch::", "^py$", "^pybind11$", "^pybind11::",
      "^caffe2", "^AT_", "^C10_", "^TORCH_", "^PYBIND11_", "^THC?%u%l", "^Py[%u_]" },
  },
  {
    name = "Paddle",
    headers = { { "^paddle/", "paddle/extension.hpp" } },
    names = { "^paddle$", "^paddle::", "^phi$", "^phi::", "^common$", "^common::", "^kiln::pd::", "^PD_", "^PADDLE_" },
    cuda_macro = "PADDLE_WITH_CUDA",
  },
}

---Kiln's header for a name in an #include, if that is a framework's.
---@param name string
---@return string? header under kiln/
---@return kiln.Framework?
local function header_for(name)
  for _, framework in ipairs(FRAMEWORKS) do
    for _, row in ipairs(framework.headers) do
      if name:find(row[1]) then return row[2] or nil, framework end
    end
  end
  return nil
end

---@alias kiln.MakeUp fun(snapshot: kiln.Snapshot, name: string, text: string)

---Gives a header that was not found Kiln's version, if it is a framework's.
---@param snapshot kiln.Snapshot
---@param name string
---@param make_up kiln.MakeUp
function M.stand_in(snapshot, name, make_up)
  local header, framework = header_for(name)
  if not (header and framework) then return end
  make_up(snapshot, name, ("#include <kiln/%s>\n"):format(header))
  snapshot.frameworks = snapshot.frameworks or {}
  if list.contains(snapshot.frameworks, framework) then return end
  table.insert(snapshot.frameworks, framework)
  for companion, its_header in pairs(framework.companions or {}) do
    make_up(snapshot, companion, ("#include <kiln/%s>\n"):format(its_header))
  end
end

---The macros that tell the sources' frameworks that the module has CUDA.
---@param snapshot kiln.Snapshot
---@return string[] each "NAME=1"
function M.cuda_definitions(snapshot)
  local definitions = {}
  for _, framework in ipairs(snapshot.frameworks or {}) do
    definitions[#definitions + 1] = framework.cuda_macro and framework.cuda_macro .. "=1"
  end
  return definitions
end

-- A framework's headers bring in most of the standard library, and its users count on that. Kiln's would take twice
-- as long to compile if they did, so they include a header only if the sources have one of its names.
local IMPLIED = {
  algorithm = [[sort stable_sort partial_sort nth_element min_element max_element minmax minmax_element find find_if
    count count_if copy_n copy_if transform reverse rotate unique remove remove_if all_of any_of none_of for_each
    upper_bound binary_search clamp shuffle generate make_heap push_heap pop_heap sort_heap merge partition is_sorted
    min max replace search equal_range adjacent_find stable_partition next_permutation set_union set_intersection
    set_difference find_if_not generate_n reverse_copy]],
  array = "array", atomic = "atomic atomic_int atomic_bool", bitset = "bitset", chrono = "chrono", complex = "complex",
  condition_variable = "condition_variable", deque = "deque", fstream = "ifstream ofstream fstream",
  functional = "function bind invoke ref cref", iomanip = "setw setprecision setfill", iostream = "cout cerr clog cin",
  iterator = "back_inserter ostream_iterator", list = "list", map = "map multimap",
  memory = "unique_ptr shared_ptr weak_ptr make_unique make_shared", mutex = "mutex lock_guard unique_lock call_once",
  numeric = "accumulate iota partial_sum inner_product reduce exclusive_scan inclusive_scan gcd lcm",
  queue = "queue priority_queue", set = "set multiset", stack = "stack", thread = "thread this_thread",
  random = [[mt19937 mt19937_64 random_device default_random_engine uniform_int_distribution uniform_real_distribution
    normal_distribution]],
  any = "any", ctime = "time time_t clock", future = "future async promise", regex = "regex",
  typeinfo = "type_info", unordered_map = "unordered_map", unordered_set = "unordered_set", variant = "variant",
}
-- Those whose types kiln/internal/standard.hpp converts, beyond the few that it always does.
local CONVERTED = list.set "array deque functional list map memory set unordered_map unordered_set"

---@param snapshot kiln.Snapshot
---@return table<string, true> names that the sources may take from std::
local function standard_names(snapshot)
  local names, texts, pattern = {}, {}, "std::([%w_]+)"
  for name, text in pairs(snapshot.files) do
    if not name:find("^/<kiln>") then texts[#texts + 1] = text end
    if not name:find("^/<kiln>") and text:find("namespace std", 1, true) then pattern = "[%w_]+" end
  end
  for _, text in ipairs(texts) do
    for name in text:gmatch(pattern) do names[name] = true end
  end
  return names
end

---Writes <kiln/internal/implied.hpp>, once the snapshot has all its files.
---@param snapshot kiln.Snapshot
---@param make_up kiln.MakeUp
function M.imply(snapshot, make_up)
  local names, lines = standard_names(snapshot), {}
  local converts_more = names.span
  for _, header in ipairs(list.keys(IMPLIED)) do
    for name in IMPLIED[header]:gmatch("%S+") do
      if names[name] then
        lines[#lines + 1], converts_more = ("#include <%s>\n"):format(header), converts_more or CONVERTED[header]
        break
      end
    end
  end
  if not converts_more then lines[#lines + 1] = "#define KILN_INTERNAL_FEW_CONVERSIONS\n" end
  make_up(snapshot, "kiln/internal/implied.hpp", table.concat(lines))
end

-- How gcc, clang, TinyCC and NVRTC say that something does not exist.
local ABSENCES = { "is not a member of", "has no member", "no member named", "was not declared", "does not name a",
  "has not been declared", "no type named", "no template named", "undeclared", "unknown type name", "is undefined",
  "no matching function for call", "no matching member function", "implicit declaration", "no arguments to",
  "is not a namespace%-name", "expected constructor, destructor", "name followed by", "qualified name is not allowed" }

---@param message string
---@param line string
---@return string[] names that the message quotes; or from the line, where it quotes none
local function names_in(message, line)
  if message:find("expected constructor") then return { line:match("[%w_]+") } end
  if message:find("name followed by") or message:find("^qualified name") then return { line:match("[%w_]+::") } end
  local names = {}
  for quoted in message:gmatch("['\"]([%a_][^'\"]*)['\"]") do
    names[#names + 1] = quoted:gsub("^const ", ""):gsub("^class ", ""):gsub("^struct ", ""):gsub("^using .- = ", "")
  end
  return names
end

---What to add to a compiler's error, if that is about a name which Kiln's version of a framework lacks.
---@param frameworks kiln.Framework[] those in use
---@param message string
---@param line string of the source
---@return string?
function M.explain(frameworks, message, line)
  local is_absence = false
  for _, pattern in ipairs(ABSENCES) do is_absence = is_absence or message:find(pattern) ~= nil end
  for _, name in ipairs(is_absence and names_in(message, line) or {}) do
    for _, framework in ipairs(frameworks) do
      for _, pattern in ipairs(framework.names) do
        if name:find(pattern) then
          local what = message:find("no matching") and "this form of it" or "this name"
          return ("Kiln's version of %s's headers lacks %s"):format(framework.name, what)
        end
      end
    end
  end
  return nil
end

return M
