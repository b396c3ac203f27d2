-- What is behind a bound function: its signature, its PTX and its machine code.
local list = require "kiln.util.list"
local modules = require "kiln.load.module"
local path = require "kiln.util.path"
local types = require "kiln.ctypes"

local M = {}

---@class kiln.repl.Found
---@field record kiln.Record
---@field name string
---@field variant kiln.Variant? for a C function

---@param subject any
---@return kiln.repl.Found?
function M.find(subject)
  if type(subject) ~= "function" then return nil end
  for record in pairs(modules.order) do
    local c, cuda = record:part("C"), record:part("CUDA")
    if c then
      local name, variant = require("kiln.c.queries").find_function(c, subject)
      if name then return { record = record, name = name, variant = variant } end
    end
    for name, handle in pairs(cuda and cuda.handles or {}) do
      if handle.call == subject then return { record = record, name = name } end
    end
  end
  return nil
end

---The compiled kernels that a name stands for, each with the PTX that holds it.
---@param found kiln.repl.Found
---@return { kernel: kiln.cuda.Kernel, code: string }[]
local function kernels_of(found)
  local kernels, seen, wanted = {}, {}, found.name:gsub("%s", "")
  for _, program in ipairs(found.record:part("CUDA").programs) do
    for _, key in ipairs(list.keys(program.images)) do
      local artifact = program.images[key].artifact
      for _, kernel in ipairs(artifact.kernels) do
        local name = kernel.name:gsub("%s", "")
        local matches = name == wanted or name:match("^[^<]*") == wanted or name == wanted:match("^[^<]*")
        if matches and not seen[kernel.symbol] then
          seen[kernel.symbol], kernels[#kernels + 1] = true, { kernel = kernel, code = artifact.code }
        end
      end
    end
  end
  return kernels
end

---@param subject any
---@return string? signature nil unless it is a bound function
function M.signature(subject)
  local found = M.find(subject)
  if not found then return nil end
  if found.variant then
    local item = found.variant.code.interface.items[found.name]
    if item and item.type then return types.prototype(found.name, item.type) end
    local prototypes = found.variant.code.cxx and found.variant.code.cxx:prototypes(found.name)
    return prototypes or found.name .. " (it cannot be called)"
  end
  for _, item in ipairs((found.record --[[@as table]]).items or {}) do
    local head = item.names[1] == found.name and item.text:match("^template.-%b()")
    if head then return (head:gsub("%s+", " ")) end
  end
  local lines = {}
  for _, compiled in ipairs(kernels_of(found)) do
    local kernel = compiled.kernel
    lines[#lines + 1] = kernel.type and "__global__ " .. types.prototype(kernel.name, kernel.type)
  end
  return lines[1] and table.concat(lines, "\n") or ("template __global__ void %s(...)"):format(found.name)
end

---@param subject any a kernel or a module
---@param name string
---@return string
function M.ptx(subject, name)
  local record, found = modules.record_of(subject or false), M.find(subject)
  if record and record:part("CUDA") then return assert(record:info().ptx) end
  if not found or found.variant then error(("'%s' is not a kernel or a module with CUDA"):format(name), 0) end
  local texts = {}
  for index, compiled in ipairs(kernels_of(found)) do
    local entry = "\n([^\n]*%.entry%s+" .. path.literal(compiled.kernel.symbol) .. "%f[^%w_].-\n})"
    texts[index] = (compiled.code:match(entry) or compiled.code):gsub("\n%s*%.loc%s[^\n]*", ""):gsub("\n\n+", "\n")
  end
  if texts[1] then return table.concat(texts, "\n\n") end
  error(("%s is a template with no instance yet; launch it, or name one, as in .ptx %s<float>"):format(name, name), 0)
end

---@param variant kiln.Variant
---@param object string where to write its code
---@return string tier
local function write_code(variant, object)
  variant:optimize(false)
  local image = variant.code.image or variant.unjoined and variant.unjoined.artifact.image
  if image then
    assert(require("kiln.core.file").write(object, image))
    if variant.code.image then return "optimised" end
    return "optimised, though TinyCC's code is running: " .. (variant.pinned or variant.failure)
  end
  assert(require("kiln.c.tcc").write_debug_object(variant.request, variant.code, object))
  return "TinyCC's"
end

---@param subject any a C function
---@param name string
---@return string
function M.assembly(subject, name)
  local found, tasks = M.find(subject), require "kiln.build.task"
  if not (found and found.variant) then error(("'%s' is not a C function"):format(name), 0) end
  local program = path.which("objdump") or error(".asm needs objdump; install binutils", 0)
  local scratch <close> = tasks.scratch()
  local object = scratch.path .. "/code" .. require("kiln.target").OBJECT_SUFFIX
  local tier = write_code(found.variant, object)
  local symbol = found.variant.code.interface.items[found.name].symbol or found.name
  local ok, output = tasks.start(".asm"):run({ program, "--disassemble=" .. symbol, "--no-show-raw-insn", object }, {})
  if not ok then error(output, 0) end
  local listing = output:match("\n%x+ <[^\n]*>:\n(.-)\n\n") or output:match("\n%x+ <[^\n]*>:\n(.-)%s*$")
  if not listing then error(("'%s' is in a library, not in its module"):format(name), 0) end
  return ("%s: ; %s\n%s"):format(found.name, tier, listing)
end

return M
