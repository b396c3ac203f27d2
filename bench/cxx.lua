-- C++: a cold load beside tvm-ffi's load_inline, and a load from the cache and a call beside C's.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local scratch <close> = bench.scratch()

local WORDS = [[
#include <string>
#include <vector>
int count_words(std::string text, %s least) {
  std::vector<std::string> words(1);
  for (char c : text) {
    if (c == ' ') words.emplace_back(); else words.back() += c;
  }
  int count = %d;
  for (const std::string &word : words) count += (int)word.size() >= least;
  return count;
}
]]

-- Times a load and a call in a new process.
local function in_process(field, code, call, expected)
  local program = ([[
    local start = kiln.now()
    local m = kiln.load { %s = %q, cache_dir = %q, compiler = "cc" }
    assert(m.%s == %d)
    print(kiln.now() - start)]]):format(field, code, scratch.path .. "/kiln", call, expected)
  return tonumber(bench.run({ bench.kiln, "-e", program }))
end

local serial = 0
local function load_words(type, start)
  return in_process("cxx", WORDS:format(type, start), 'count_words("a few short words", 3)', start + 3)
end
-- The code that converts arguments is cached by their types.
local unused_types = { "short", "long", "long long", "float", "double" }
local function new_signature()
  return load_words(table.remove(unused_types), 0)
end
local function new_body()
  serial = serial + 1
  return load_words("int", serial)
end
local function peer()
  serial = serial + 1
  local script = bench.source_dir .. "/bench/peers/cxx.py"
  return tonumber(bench.run({ bench.python, script, scratch.path, tostring(serial) }))
end

local first, second = new_body(), new_body()
local new, edited, theirs = bench.best(#unused_types, new_signature, new_body, peer)
bench.faster("cold load, an empty cache", first, "tvm-ffi", theirs)
bench.faster("  the second, which precompiles the headers", second, "tvm-ffi", theirs)
bench.faster("cold load, a signature seen before", edited, "tvm-ffi", theirs, 8)
bench.faster("cold load, a new signature", new, "tvm-ffi", theirs, 8)

local ADD = "int add(int a, int b) { return a + b; }"
local function cached_c() return in_process("c", "#include <string.h>\n" .. ADD, "add(2, 3)", 5) end
local function cached_cxx() return load_words("int", 0) end
cached_c()
cached_cxx()
local from_cache, c_from_cache = bench.best(30, cached_cxx, cached_c)
bench.at_most("from the cache, in a new process", from_cache, "C", c_from_cache, 3)

local CALLS = 200000
local function calls(subject, ...)
  local loop = load(("local f, a, b = ... for _ = 1, %d do %s end"):format(CALLS // 100, ("f(a, b) "):rep(100)))
  local a, b = ...
  return function() loop(subject, a, b) end
end
local c = kiln.load { c = ADD, compiler = "cc", cache_dir = scratch.path .. "/kiln" }
local cxx = kiln.load {
  cxx = ADD .. "\nstruct Sum { int total = 0; int plus(int n) { return total ^= n; } };",
  cache_dir = scratch.path .. "/kiln",
}
local sum = cxx.Sum()
local ours, method, plain = bench.best(30, calls(cxx.add, 1, 2), calls(sum.plus, sum, 2), calls(c.add, 1, 2))
bench.at_most("a call with two integers", ours / CALLS, "C", plain / CALLS, 1.1)
bench.at_most("a method with one", method / CALLS, "C", plain / CALLS)
