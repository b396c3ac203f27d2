-- The REPL's dot commands, other than .c, .cxx and .cuda, which are input of their own kind.
local chunks = require "kiln.repl.chunks"
local list = require "kiln.util.list"
local suggest = require "kiln.util.suggest"

local M = {}

---@class kiln.repl.Command
---@field takes string? its argument; in brackets if it may be left out
---@field about string
---@field run fun(session: kiln.repl.Session, argument: string)?

---@type table<string, kiln.repl.Command>
M.all = {
  c = { takes = "[code]", about = "C, to the end of its braces; `.c {` takes several functions, up to `}`" },
  cxx = { takes = "[code]", about = "the same for C++" },
  cuda = { takes = "[code]", about = "the same for CUDA" },
  time = { takes = "expression", about = "times it, on the optimised tier" },
  profile = { takes = "expression", about = "counts its kernels' costs by source line, on the simulator" },
  ptx = { takes = "name", about = "a kernel's PTX" },
  asm = { takes = "name", about = "a C function's machine code" },
  load = { takes = "file", about = "Lua, C, C++ or CUDA; it is loaded again when it has been saved" },
  save = { takes = "file", about = "writes the session as a script" },
  help = { takes = "[name]", about = "this list, or help on a name such as kiln.load, Tensor or sum" },
  exit = { about = "leaves, as Ctrl-D does" },
}

---@param text string
---@return function
local function compile(text)
  local chunk, problem = chunks.compile(text)
  return chunk or error(problem, 0)
end

---@param text string an expression, or a spelling such as "scale<float>" or "m.scale<float>"
---@return any
local function subject_of(text)
  local head, arguments = text:match("^(.-)%s*(%b<>)$")
  local value = compile(head or text)()
  local found = head and require("kiln.repl.inspect").find(value)
  return found and found.record.namespace[found.name .. arguments] or value
end

function M.all.time.run(session, text)
  local chunk, linker, slow = compile(text), require("kiln.repl.natives").linker, nil
  local waiting = list.append({}, linker.building)
  linker:rest() -- the evaluator would wait for them all
  for _, variant in ipairs(linker:reach(require("kiln.repl.items").words(text))) do
    if variant.pinned or not variant:optimize(false) then slow = { tier = "tcc", pinned = variant.pinned } end
  end
  local result = require("kiln").time_evaluator(chunk, { number = 1, repeats = 5, min_repeat_ms = 20 })()
  for _, variant in ipairs(waiting) do linker:want(variant) end
  session.console.write(require("kiln.timing.summary").describe(result, slow))
end

function M.all.profile.run(session, text)
  session.console.write(tostring(require("kiln").cuda.profile(compile(text))))
end

function M.all.ptx.run(session, name)
  session.console.write(require("kiln.repl.inspect").ptx(subject_of(name), name))
end

function M.all.asm.run(session, name)
  session.console.write(require("kiln.repl.inspect").assembly(subject_of(name), name))
end

---@param name string
---@return string
local function unquote(name)
  return select(2, name:match("^(['\"])(.*)%1$")) or name
end

function M.all.load.run(session, name)
  session.has_files = true
  local files = require "kiln.repl.loaded_files"
  require("kiln.repl.show").results(session.console.write, files.load(unquote(name), session.notes))
  session.script:add_load(unquote(name))
end

function M.all.save.run(session, name)
  local files = require "kiln.repl.loaded_files"
  local target = files.locate(unquote(name))
  session.script:save(target)
  files.note_saved(target)
  session.console:note("saved " .. unquote(name))
end

---@param name string
---@return string
local function describe_command(name)
  return ("%-19s %s"):format(("." .. name .. " " .. (M.all[name].takes or "")), M.all[name].about)
end

---What `.help name` says. A value of the session comes before a topic of the reference.
---@param name string
---@return string?
local function help_on(name)
  local command = name:match("^%.(%a+)$")
  if M.all[command] then return describe_command(command) end
  if name:find("^[%a_][%w_.]*$") then
    local ok, value = pcall(subject_of, name)
    local signature = ok and require("kiln.repl.inspect").signature(value)
    if signature then return signature end
    local is_module = ok and require("kiln.load.module").record_of(value or false)
    if is_module then return tostring(require("kiln").native(value)) end
  end
  local topic = require("kiln.repl.help").find(name)
  if not topic and M.all[name] then return describe_command(name) end
  return topic
end

function M.all.help.run(session, name)
  local say = session.console.write
  if name == "" then
    for _, command in ipairs(list.keys(M.all)) do say(describe_command(command)) end
    return say("Anything else is Lua, or C if it can only be C. `_` is the last result, and Tab completes.")
  end
  local text = help_on(name)
  if text then return say(text) end
  local topics = require("kiln.repl.help").topics()
  if not next(topics) then error("share/kiln/help.txt is not installed beside Kiln", 0) end
  local full_name = name:find("[.:]") and name or "kiln." .. name
  error(("there is no help on '%s'%s"):format(name, suggest.hint(full_name, topics)), 0)
end

function M.all.exit.run(session)
  session.is_over = true
end

---@param session kiln.repl.Session
---@param name string
---@param argument string
function M.run(session, name, argument)
  local command = M.all[name]
  if not command then error(("unknown command '.%s'%s"):format(name, suggest.hint(name, M.all)), 0) end
  local needs_argument = command.takes and not command.takes:find("^%[")
  if argument == "" and needs_argument then
    error(("usage: .%s %s"):format(name, command.takes), 0)
  end
  command.run(session, argument)
end

return M
