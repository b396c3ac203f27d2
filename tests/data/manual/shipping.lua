local kiln = require "kiln"
local library = os.tmpname()
os.remove(library)
library = library .. ".so"

local add = kiln.op { name = "add", c = "int add(int a, int b) { return a + b; }" }
add:export(library)
print(kiln.load_module(library).add(2, 3))  --> 5

print(kiln.info(add:extend { prebuilt = library }:load()).origin)  --> prebuilt
os.remove(library)
