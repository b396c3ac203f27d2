-- The REPL's loop under the command. Little is loaded before the first prompt: the rest comes with the first entry
-- that needs it.
local consoles = require "kiln.repl.console"
local native = require "kiln.repl.native"
local protect = require "kiln.repl.protect"
local sessions = require "kiln.repl.session"

local M = {}

---Reads an entry and runs it.
---@param session kiln.repl.Session
---@param console kiln.repl.Console
local function step(session, console)
  local function read(prompt)
    local line, was_interrupted = console:read(prompt)
    session.was_interrupted, session.is_over = was_interrupted, not (line or was_interrupted)
    return line
  end
  local line = read("kiln>")
  if not (line and line:find("%S")) then return end
  if not session.script then
    sessions.prepare(session)
    require("kiln.repl.show").name_functions()
  end
  local entry = require("kiln.repl.entries").read(line, read, session.language)
  if session.was_interrupted then return end
  session.is_over = session.is_over and not console.is_interactive
  sessions.run(session, entry)
end

---@param script string? the path of one that has just run
---@return integer status 1 if the input was not a terminal and an entry failed
function M.run(script)
  local console = consoles.open()
  local session = { console = console, language = "c", notes = {}, unhidden = {}, resumed = script }
  session.after_entry = native.take_interrupt
  console:note(("Kiln %s. Type Lua, or paste C or CUDA; .help lists the commands."):format(require("kiln").version))
  repeat
    local ok, problem = pcall(step, session, console)
    local was_interrupted = native.take_interrupt() or session.was_interrupted
    if not ok then sessions.fail(session, protect.describe(problem)) end
    if was_interrupted and not console.is_interactive then return 130 end
  until session.is_over
  if console.problem then sessions.fail(session, console.problem) end
  if session.has_blocks then require("kiln.repl.natives").linker:rest() end
  return session.has_failed and not console.is_interactive and 1 or 0
end

return M
