local kiln = require "kiln"
local stem = os.tmpname()

kiln.write(stem .. ".npy", kiln.tensor({ { 1, 2, 3 }, { 4, 5, 6 } }, "int32"))
print(kiln.read(stem .. ".npy")[1][2]) --> 6

local path = stem .. ".safetensors"
kiln.write(path, { weights = kiln.ones({ 4, 3 }), bias = kiln.zeros({ 3 }) }, { metadata = { epoch = "7" } })
local tensors, metadata = kiln.read(path, { names = { "bias" }, metadata = true })
print(#tensors.bias) --> 3
print(metadata.epoch) --> 7

for _, ending in ipairs({ "", ".npy", ".safetensors" }) do os.remove(stem .. ending) end
