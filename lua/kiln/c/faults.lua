-- Finds the file and line of a fault. Nothing is prepared for this at load time: TinyCC compiles the code again
-- with line numbers, and the system compiler's library is given to addr2line.
local file = require "kiln.core.file"
local path = require "kiln.util.path"
local stabs = require "kiln.object.stabs"
local target = require "kiln.target"
local tasks = require "kiln.build.task"
local variants = require "kiln.c.variant"

local M = {}

---@param code kiln.Code
---@param offset integer
---@return string? name
---@return string? file
---@return integer? line
local function look_up(code, offset)
  local _ <close> = require("kiln.core.time_limit").pause() -- or a kiln.tune candidate's crash would be a timeout
  local scratch <close> = tasks.scratch()
  local object = scratch.path .. "/code" .. target.OBJECT_SUFFIX
  if code.tier == "tcc" then
    if not require("kiln.c.tcc").write_debug_object(code.variant.request, code, object) then return nil end
    return stabs.look_up(assert(file.read(object)), offset)
  end
  local program = path.which("addr2line")
  if not (program and file.write(object, code.image)) then return nil end
  local address = require("kiln.object").linked_base(code.image) + offset
  local _, output = tasks.start("a fault"):run({ program, "-Cfe", object, ("%x"):format(address) }, {})
  local name, source, line = output:match("^([^\r\n]*)\r?\n([^\n]*):(%d*)")
  return name ~= "??" and name or nil, source, tonumber(line)
end

---@param running kiln.Code
---@return kiln.Code[] candidates all that a call of it may run
local function reachable_code(running)
  local variant, candidates = assert(running.variant), { running }
  variant:add_code(candidates)
  for _, import in ipairs(variant.linkage.imports) do import:add_code(candidates) end
  return candidates
end

---A compiler may put its own folder before a path that is absolute already.
local function show_place(source, line)
  local whole = source
  for at in whole:gmatch("/()") do
    if path.is_absolute(whole:sub(at)) then source = whole:sub(at) end
  end
  return ("%s:%d"):format(path.shown(source), line)
end

---@type table<kiln.Code, table<integer, string|false>>
local places = setmetatable({}, { __mode = "k" })

---@return string|false
local function place_of(code, offset)
  places[code] = places[code] or {}
  if places[code][offset] == nil then
    local ok, problem, source, line = pcall(look_up, code, offset)
    if not ok then tasks.pass_on_interrupt(problem) end
    local is_known = source and line and line > 0 and not source:find("cuda_runtime%.h$")
    places[code][offset] = is_known and show_place(source, line) or false
  end
  return places[code][offset]
end

---The file and line of the nearest address that is in a module's code.
---@param running kiln.Code the code of the function that was called
---@param ... lightuserdata
---@return string?
function M.locate(running, ...)
  local candidates = running.variant and reachable_code(running) or {}
  for _, address in ipairs({ ... }) do
    for _, code in ipairs(candidates) do
      local offset = variants.offset_in(code, address)
      if offset then return place_of(code, offset) or nil end
    end
  end
  return nil
end

---Adds the place to a fault's message.
---@param running kiln.Code the code of the function that was called
---@param message string
---@param ... lightuserdata addresses that the fault may be in or have been called from, nearest first
---@return string
function M.describe(running, message, ...)
  local candidates = reachable_code(running)
  local lacking = running.cxx and message:find("null pointer") and running.cxx:describe_lacking()
  if lacking then message = ("%s (%s)"):format(message, lacking) end
  for _, address in ipairs({ ... }) do
    for _, code in ipairs(candidates) do
      local offset = variants.offset_in(code, address)
      local ok, name, source, line = pcall(offset and look_up or error, code, offset)
      if ok and name and not name:find("^kiln_glue_") then
        if not (source and line and line > 0) then return ("%s in %s"):format(message, name) end
        return ("%s in %s at %s"):format(message, name, show_place(source, line))
      end
    end
  end
  return message
end

return M
