-- kiln bench: kiln.time_evaluator from the command line.
local commands = require "kiln.cli.command"
local file = require "kiln.core.file"
local json = require "kiln.util.json"
local modules = require "kiln.load.module"
local suggest = require "kiln.util.suggest"
local timing = require "kiln.timing.summary"

local M = {}

M.help = [=[
usage: kiln bench OP [FUNCTION [ARGUMENT...]] [options]

Times an op's function on the optimised tier. OP is a folder with an init.lua, a Lua file that returns a builder,
a source file, or the name of a shipped op. FUNCTION and each ARGUMENT are Lua, evaluated once:

  kiln bench relu relu 'kiln.randn { 1000000 }'

With no FUNCTION, the cases come from the bench.lua beside the op, which `kiln new` shows how to write.

  --json         print JSON, with times in seconds
  --device NAME  where new tensors go, such as cuda
  --on HOST      build and time it on that machine, through ssh; --device then names a device there
  --remote-kiln PATH  where kiln is on that machine, if it is not on its PATH
  --repeats N    how many measurements; 7
  --min-ms MS    how long each one lasts at least; 50
]=]

M.options = {
  ["--json"] = { key = "json" },
  ["--device"] = { key = "device", takes_value = true },
  ["--on"] = { key = "on", takes_value = true },
  ["--remote-kiln"] = { key = "remote_kiln", takes_value = true },
  ["--repeats"] = { key = "repeats", takes_value = true },
  ["--min-ms"] = { key = "min_ms", takes_value = true },
}

---@param code string
---@param module any whose names the code may use
---@return any
local function evaluate(code, module)
  local kiln = require "kiln"
  local function find(_, name)
    if kiln.has(module, name) then return module[name] end
    return _G[name]
  end
  local chunk, problem = load("return " .. code, "=" .. code, "t", setmetatable({}, { __index = find }))
  return ((chunk or error(problem, 0))())
end

---@param operands string[]
---@param module any
---@param folder string
---@return table[] cases each a function's name, then its arguments
local function find_cases(operands, module, folder)
  if operands[2] then
    local case = { operands[2], n = #operands - 1 }
    for index = 3, #operands do case[index - 1] = evaluate(operands[index], module) end
    return { case }
  end
  local script = folder .. "/bench.lua"
  if not file.stat(script) then commands.misuse(M, "name a function and its arguments, or write %s", script) end
  local chunk, problem = require("kiln.source.lua_file").load(script)
  local cases = (chunk or error(problem, 0))(module)
  if type(cases) ~= "table" or not cases[1] then error(script .. " must return a list of cases", 0) end
  return cases
end

---@param case table
---@param module any
---@return function
local function find_function(case, module)
  local name = type(case) == "table" and case[1]
  if type(name) ~= "string" then error("a case must be a list that starts with a function's name", 0) end
  if type(module) == "function" then return module end
  local found = evaluate(name, module)
  if found then return found end
  local names = {}
  for key in pairs(module) do names[key] = true end
  error(("the op has no function '%s'%s"):format(name, suggest.hint(name, names)), 0)
end

---@param options table<string, any>
---@return table
local function timing_options(options)
  local repeats, min_ms = math.tointeger(tonumber(options.repeats or 7)), tonumber(options.min_ms or 50)
  if not repeats or repeats < 1 then commands.misuse(M, "--repeats takes a whole number from 1") end
  if not min_ms or min_ms < 0 then commands.misuse(M, "--min-ms takes a number that is not negative") end
  return { number = 1, repeats = repeats, min_repeat_ms = min_ms }
end

---@param op any a builder or a module
---@param box kiln.Machine?
---@return any module
local function load_op(op, box)
  local record = modules.record_of(op)
  if not box then return record and op or op:load() end
  if record and not record.plan.builder then error("the op has no sources to send to " .. box.name, 0) end
  return box:load(record and record.plan.builder or op)
end

---@param operands string[]
---@param options table<string, any>
function M.run(operands, options)
  if not operands[1] then commands.misuse(M, "bench takes an op") end
  if options.remote_kiln and not options.on then commands.misuse(M, "--remote-kiln goes with --on") end
  local kiln, settings = require "kiln", timing_options(options)
  local op, folder = commands.find_op(operands[1])
  local box <close> = options.on and kiln.remote(options.on, { kiln = options.remote_kiln }) or nil
  local module = load_op(op, box)
  local device = box and box:device(options.device) or options.device
  if device then kiln.set_device(device) end
  local rows = {}
  for index, case in ipairs(find_cases(operands, module, folder)) do
    local evaluator = kiln.time_evaluator(find_function(case, module), settings)
    kiln.optimize(module)
    local result, info = evaluator(table.unpack(case, 2, case.n or #case)), kiln.info(module)
    rows[index] = {
      ["function"] = case[1], label = case.label, tier = info.tier, device = result.device, number = result.number,
      machine = result.machine, simulated = result.simulated or false, results = result.results,
      min = result.min, mean = result.mean, median = result.median, max = result.max, std = result.std,
    }
    if not options.json then
      local label = case.label and ("%s, %s"):format(case[1], case.label) or case[1]
      print(("%s: %s"):format(label, timing.describe(result, info)))
    end
  end
  if options.json then print(json.encode({ version = 1, op = kiln.info(module).name, cases = rows })) end
end

return M
