"""Prints the seconds that tvm-ffi's load_inline takes to build and call bench/cxx.lua's function.

Its arguments are a folder to build in, and a number that makes the source new.
"""
import os
import sys
import time

os.environ["TVM_FFI_CACHE_DIR"] = sys.argv[1]
os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]  # for ninja

import tvm_ffi.cpp

SOURCE = """
#include <string>
#include <vector>
int count_words(std::string text, int least) {
  std::vector<std::string> words(1);
  for (char c : text) {
    if (c == ' ') words.emplace_back(); else words.back() += c;
  }
  int count = %s;
  for (const std::string &word : words) count += (int)word.size() >= least;
  return count;
}
""" % sys.argv[2]

start = time.perf_counter()
module = tvm_ffi.cpp.load_inline(name="words", cpp_sources=SOURCE, functions=["count_words"])
assert module.count_words("a few short words", 3) == 3 + int(sys.argv[2])
print(time.perf_counter() - start)
