local kiln = require "kiln"
local relu = require("kiln.ops.relu"):load().relu
local concat = require("kiln.ops.concat"):load().concat

local x = kiln.tensor({ -1, 2 })
x.requires_grad = true
local y = relu(concat({ x, x * 3 }, 0))
print(table.concat(y:totable(), " ")) --> 0.0 2.0 0.0 6.0
y:sum():backward()
print(table.concat(x.grad:totable(), " ")) --> 0.0 4.0
