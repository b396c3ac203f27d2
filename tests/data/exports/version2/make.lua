local kiln = require "kiln"

local op = kiln.op { name = "version2", sources = { "bound.cpp", "launcher.cu" }, cxxflags = "-fno-ident" }
op:export("../version2.so")
assert(os.execute("strip --remove-section=.comment ../version2.so"))
