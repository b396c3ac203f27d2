-- A session of the REPL: running its entries, wherever they come from and wherever its output goes.
local protect = require "kiln.repl.protect"

local M = {}

---A terminal, or a host's console.
---@class kiln.repl.Output
---@field is_interactive boolean
---@field write fun(text: string) a result, without its newline
---@field complain fun(message: string, traceback: string?)
---@field note fun(self, text: string)

---@class kiln.repl.Session
---@field console kiln.repl.Output
---@field script kiln.repl.Script
---@field resumed string? the script that has run before the first prompt
---@field language kiln.repl.Language of the last block
---@field notes string[] about earlier code that no longer compiles, yet to be shown
---@field unhidden string[] locals that native names have replaced, yet to be put in the script
---@field after_entry function? called as soon as an entry has run
---@field has_files boolean?
---@field has_blocks boolean?
---@field has_failed boolean?
---@field is_over boolean?
---@field was_interrupted boolean?

---@param session kiln.repl.Session
---@param message string
---@param traceback string?
function M.fail(session, message, traceback)
  session.has_failed = true
  local is_telling = traceback and select(2, traceback:gsub("\n\t[^\n]*:%d+:", "")) > 1
  session.console.complain(message, is_telling and traceback or nil)
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
local function run_native(session, entry)
  session.language, session.has_blocks = entry.kind --[[@as kiln.repl.Language]], true
  local record, notes = require("kiln.repl.natives").define(session.language, entry.text)
  session.notes = notes
  session.script:add_native(session.language, entry.text)
  if not record then return end
  rawset(_G, "_", record.exposed)
  for _, name in ipairs(session.console.is_interactive and (record --[[@as table]]).published or {}) do
    local value = rawget(record.namespace, name)
    if type(value) == "function" then session.console:note(require("kiln.repl.show").describe_function(value)) end
  end
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
local function run_lua(session, entry)
  if session.has_blocks then
    require("kiln.repl.natives").linker:prepare(require("kiln.repl.items").words(entry.text))
  end
  require("kiln.repl.show").results(session.console.write, entry.chunk())
  session.script:add_lua(entry.text, entry.is_expression)
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
local function run_command(session, entry)
  require("kiln.repl.commands").run(session, entry.command, entry.text)
end

local RUNNERS = { lua = run_lua, c = run_native, cxx = run_native, cuda = run_native, command = run_command }

---@param session kiln.repl.Session
local function refresh_files(session)
  require("kiln.repl.loaded_files").refresh(function(name, problem)
    if problem then return M.fail(session, problem) end
    session.console:note("reloaded " .. require("kiln.util.path").shown(name))
  end, session.notes)
end

---@param session kiln.repl.Session
function M.prepare(session)
  local locals = require("kiln.repl.chunks").locals
  session.script = require("kiln.repl.transcript").new()
  if session.resumed then session.script:resume(session.resumed) end
  require("kiln.repl.globals").on_publish = function(name)
    if locals[name] then locals[name], session.unhidden[#session.unhidden + 1] = nil, name end
  end
end

---@param session kiln.repl.Session
---@param entry kiln.repl.Entry
function M.run(session, entry)
  if entry.problem then return M.fail(session, entry.problem) end
  if session.has_files then refresh_files(session) end
  local ok, message, traceback = protect.call(RUNNERS[entry.kind], session, entry)
  if session.after_entry then session.after_entry() end
  if not ok then M.fail(session, message, traceback) end
  while session.notes[1] do session.console.complain(table.remove(session.notes, 1)) end
  while session.unhidden[1] do session.script:add_unhide(table.remove(session.unhidden)) end
end

return M
