-- Makes tensors and files for the specs of the file formats, and compares tensors exactly.
local kiln = require "kiln"
local support = require "support"

local M = { folder = support.source_dir .. "/tests/data/npy/" }

M.DTYPES = {
  "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
  "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
}

-- A number as text that tells -0 from 0, and makes every NaN alike.
function M.spell(number)
  if math.type(number) == "integer" then return tostring(number) end
  return number ~= number and "nan" or ("%a"):format(number)
end

local function flatten(value, into)
  if type(value) == "table" then
    for _, item in ipairs(value) do flatten(item, into) end
  else
    into[#into + 1] = M.spell(value == true and 1 or value or 0)
  end
  return into
end

-- Everything about a tensor that a file must keep.
function M.content(tensor)
  return { dtype = tensor.dtype, shape = tensor.shape, values = flatten(tensor:totable(), {}) }
end

function M.contents(tensors)
  local contents = {}
  for name, tensor in pairs(tensors) do contents[name] = M.content(tensor) end
  return contents
end

function M.random(dtype, shape)
  local tensor = kiln.empty(shape, dtype)
  local flat = tensor:reshape({ tensor:numel() })
  for index = 0, #flat - 1 do
    if dtype == "bool" then
      flat[index] = math.random(2) == 1
    elseif dtype:find("int") then
      flat[index] = math.random(dtype:find("^u") and 0 or -128, 127)
    else
      flat[index] = dtype:find("complex") and { math.random(), -math.random() } or math.random() * 8 - 4
    end
  end
  return tensor
end

function M.random_shape()
  local shape = {}
  for axis = 1, math.random(0, 4) do shape[axis] = math.random(0, 5) end
  return shape
end

function M.npy(dict, data)
  return "\x93NUMPY\1\0" .. string.pack("<s2", dict .. "\n") .. data
end

function M.safetensors(header, data)
  return string.pack("<s8", header) .. data
end

local scratch = support.folder()

function M.path(name)
  return scratch .. "/" .. name
end

function M.read(name, bytes, options)
  return kiln.read(support.write(M.path(name), bytes), options)
end

return M
