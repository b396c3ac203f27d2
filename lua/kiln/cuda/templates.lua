-- Template kernels: their arguments, spelled out or deduced from tensors, and their instances.
local kernels = require "kiln.core.kernel"
local list = require "kiln.util.list"
local tokens = require "kiln.source.tokens"

local M = {}

-- Each dtype as a template argument.
local SPELLINGS = {
  bool = "bool", int8 = "signed char", int16 = "short", int32 = "int", int64 = "long long", uint8 = "unsigned char",
  uint16 = "unsigned short", uint32 = "unsigned int", uint64 = "unsigned long long", float16 = "__half",
  bfloat16 = "__nv_bfloat16", float32 = "float", float64 = "double", complex64 = "cuda::std::complex<float>",
  complex128 = "cuda::std::complex<double>",
}

local TORCH_SPELLINGS = { float16 = "at::Half", bfloat16 = "at::BFloat16" }

---@param program kiln.cuda.Program
---@param dtype string?
---@return string?
local function spell(program, dtype)
  local outline = program.base.artifact.outline
  return outline.is_torch and TORCH_SPELLINGS[dtype] or SPELLINGS[dtype]
end

---Whether two pieces of C++ differ in spacing at most.
---@param a string
---@param b string
---@return boolean
function M.same_text(a, b)
  return (a:gsub("%s+", "")) == (b:gsub("%s+", ""))
end

local function substitute(words, bound)
  local result = {}
  for index, word in ipairs(words) do result[index] = bound[word] or word end
  return tokens.join(result)
end

---A template's parameter types, as C++ writes them.
---@param written kiln.cuda.WrittenKernel
---@param bound table<string, string>? template arguments to put in
---@return string
function M.parameters(written, bound)
  local texts = {}
  for index, parameter in ipairs(written.parameters) do texts[index] = substitute(parameter.type, bound or {}) end
  return table.concat(texts, ", ")
end

---The templates of that name, each overload once.
---@param program kiln.cuda.Program
---@param name string
---@return kiln.cuda.WrittenKernel[]
function M.named(program, name)
  local found, seen = {}, {}
  for _, written in ipairs(program.base.artifact.outline.kernels) do
    if written.name == name and written.template and written.is_defined then
      local key = #written.template .. M.parameters(written)
      if not seen[key] then found[#found + 1], seen[key] = written, true end
    end
  end
  return found
end

---The template arguments that a spelling gives, with dtypes turned into C++.
---@param program kiln.cuda.Program
---@param spelling kiln.cuda.Spelling
---@return string[]
function M.given_arguments(program, spelling)
  local words, given = tokens.read(spelling.arguments or ""), {}
  for index, argument in ipairs(tokens.split(words, 1, #words, true)) do
    local text = tokens.join(argument)
    local is_own_type = program.base.artifact.outline.types[text] -- the source may have a type named like a dtype
    given[index] = not is_own_type and spell(program, text) or text
  end
  return given
end

---@return string? dtype of the tensors passed for `name *`
local function deduce(written, name, values)
  local dtype, first
  for position, parameter in ipairs(written.parameters) do
    local other = name and parameter.points_to == name and kernels.dtype_of(values[position])
    if other and dtype and other ~= dtype then
      error(("%s: argument %d '%s' is %s, but argument %d made %s %s")
        :format(written.name, position, parameter.name or "?", other, first, name, dtype), 0)
    end
    if other and not dtype then dtype, first = other, position end
  end
  return dtype
end

---Completes a template's arguments from the tensors and its defaults.
---@param program kiln.cuda.Program
---@param written kiln.cuda.WrittenKernel
---@param given string[]
---@param values table
---@param dtype string? stands for the first type, when C launches it
---@return string? instance such as "scale<float>"
---@return any bound each parameter's argument; or the name of the parameter that is still open
function M.complete(program, written, given, values, dtype)
  local arguments, bound, needed = list.append({}, given), {}, #given
  for index, parameter in ipairs(written.template) do
    if not arguments[index] and parameter.is_type and not parameter.is_pack then
      local deduced = deduce(written, parameter.name, values)
      if not deduced and not parameter.default then deduced = dtype end
      arguments[index] = spell(program, deduced)
      if arguments[index] then needed, dtype = index, nil end
    end
    if not arguments[index] and parameter.is_pack and given[1] then break end
    if not arguments[index] and parameter.default then arguments[index] = substitute(parameter.default, bound) end
    if not arguments[index] then return nil, parameter.name or ("#" .. index) end
    bound[parameter.name or index] = arguments[index]
  end
  return ("%s<%s>"):format(written.name, table.concat(arguments, ", ", 1, needed)), bound
end

---Compiles an instance, unless the source has it already.
---@param program kiln.cuda.Program
---@param dtype string?
---@param instance string
---@param parameters string? which overload
---@return kiln.cuda.Candidate
function M.instantiate(program, dtype, instance, parameters)
  local image, is_exact = program:image(dtype), not parameters
  for word in instance:gmatch("[%w_]+") do -- the compiler names a class without its namespace
    is_exact = is_exact and not image.artifact.outline.types[word]
  end
  for _, kernel in ipairs(is_exact and image.artifact.kernels or {}) do
    if M.same_text(kernel.name, instance) then return { program = program, image = image, kernel = kernel } end
  end
  image = program:image(dtype, parameters and ("(void (*)(%s))%s"):format(parameters, instance) or instance)
  for _, kernel in ipairs(image.artifact.kernels) do
    if kernel.symbol == image.artifact.symbol then return { program = program, image = image, kernel = kernel } end
  end
  error(("%s: %s is not a kernel"):format(program.name, instance), 0)
end

return M
