-- The REPL's loop. Little is loaded before the first prompt: the rest comes with the first entry that needs it.
local consoles = require "kiln.repl.console"
local native = require "kiln.repl.native"
local protect = require "kiln.repl.protect"

local M = {}

---@class kiln.repl.Session
---@field console kiln.repl.Console
---@field script kiln.repl.Script
---@field resumed string? the script that has run before the first prompt
---@field language "c"|"cuda" of the last block
---@field notes string[] about earlier code that no longer compiles, yet to be shown
---@field unhidden string[] locals that native names have replaced, yet to be put in the script
---@field has_files boolean?
---@field has_blocks boolean?
---@field has_failed boolean?
---@field is_over boolean?
---@field was_interrupted boolean?

---@param session kiln.repl.Session
---@param message string
---@param traceback string?
local function fail(session, message, traceback)
  session.has_failed = true
  local is_telling = traceback and select(2, traceback:gsub("\n\t[^\n]*:%d+:", "")) > 1
  consoles.complain(message, is_telling and traceback or nil)
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
local function run_native(session, entry)
  session.language, session.has_blocks = entry.kind --[[@as "c"|"cuda"]], true
  local record, notes = require("kiln.repl.natives").define(session.language, entry.text)
  session.notes = notes
  session.script:add_native(session.language, entry.text)
  if not record then return end
  rawset(_G, "_", record.exposed)
  for _, name in ipairs(session.console.is_interactive and (record --[[@as table]]).published or {}) do
    local value = rawget(record.namespace, name)
    if type(value) == "function" then session.console:note(tostring(value)) end
  end
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
local function run_lua(session, entry)
  if session.has_blocks then
    require("kiln.repl.natives").linker:prepare(require("kiln.repl.items").words(entry.text))
  end
  require("kiln.repl.show").results(entry.chunk())
  session.script:add_lua(entry.text, entry.is_expression)
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
local function run_command(session, entry)
  require("kiln.repl.commands").run(session, entry.command, entry.text)
end

local RUNNERS = { lua = run_lua, c = run_native, cuda = run_native, command = run_command }

---@param session kiln.repl.Session
local function refresh_files(session)
  require("kiln.repl.loaded_files").refresh(function(name, problem)
    if problem then return fail(session, problem) end
    session.console:note("reloaded " .. require("kiln.util.path").shown(name))
  end, session.notes)
end

---@param session kiln.repl.Session
local function prepare(session)
  local locals = require("kiln.repl.chunks").locals
  session.script = require("kiln.repl.transcript").new()
  if session.resumed then session.script:resume(session.resumed) end
  require("kiln.repl.show").name_functions()
  require("kiln.repl.globals").on_publish = function(name)
    if locals[name] then locals[name], session.unhidden[#session.unhidden + 1] = nil, name end
  end
end

---Reads an entry and runs it.
---@param session kiln.repl.Session
local function step(session)
  local function read(prompt)
    local line, was_interrupted = session.console:read(prompt)
    session.was_interrupted, session.is_over = was_interrupted, not (line or was_interrupted)
    return line
  end
  local line = read("kiln>")
  if not (line and line:find("%S")) then return end
  if not session.script then prepare(session) end
  local entry = require("kiln.repl.entries").read(line, read, session.language)
  if session.was_interrupted then return end
  session.is_over = session.is_over and not session.console.is_interactive
  if entry.problem then return fail(session, entry.problem) end
  if session.has_files then refresh_files(session) end
  local ok, message, traceback = protect.call(RUNNERS[entry.kind], session, entry)
  native.take_interrupt()
  if not ok then fail(session, message, traceback) end
  while session.notes[1] do consoles.complain(table.remove(session.notes, 1)) end
  while session.unhidden[1] do session.script:add_unhide(table.remove(session.unhidden)) end
end

---@param script string? the path of one that has just run
---@return integer status 1 if the input was not a terminal and an entry failed
function M.run(script)
  local console = consoles.open()
  local session = { console = console, language = "c", notes = {}, unhidden = {}, resumed = script }
  console:note(("Kiln %s. Type Lua, or paste C or CUDA; .help lists the commands."):format(require("kiln").version))
  repeat
    local ok, problem = pcall(step, session)
    local was_interrupted = native.take_interrupt() or session.was_interrupted
    if not ok then fail(session, protect.describe(problem)) end
    if was_interrupted and not console.is_interactive then return 130 end
  until session.is_over
  if console.problem then fail(session, console.problem) end
  if session.has_blocks then require("kiln.repl.natives").linker:rest() end
  return session.has_failed and not console.is_interactive and 1 or 0
end

return M
