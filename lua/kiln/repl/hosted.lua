-- The REPL inside a host, for src/host/console.c. The host pushes lines, while kiln.repl.entries pulls them, so an
-- entry is read in a coroutine that waits for each. Nothing is printed: the output is collected for the host.
local chunks = require "kiln.repl.chunks"
local encoding = require "kiln.util.encoding"
local entries = require "kiln.repl.entries"
local protect = require "kiln.repl.protect"
local sessions = require "kiln.repl.session"

local M = {}

local FIRST_PROMPT = "kiln>"

local lines ---@type string[]? the output so far, during a feed
local problem ---@type string? the first error of that feed
local reader ---@type thread? while an entry is unfinished
local prompt = FIRST_PROMPT

local console = { is_interactive = true }
local session = { console = console, language = "c", notes = {}, unhidden = {} }

function console.write(text)
  if lines then lines[#lines + 1] = text:gsub("\0", "\\0") .. "\n" end
end

function console.note(_, text)
  console.write(text)
end

function console.complain(message, traceback)
  if session.has_failed then problem = problem or message end
  console.write(message .. (traceback or ""))
end

sessions.prepare(session)

-- Kiln sets no global of its own in a host's state, so `kiln` is one of the session's locals.
if rawget(_G, "kiln") == nil then
  local kiln = require "kiln"
  chunks.locals.kiln = { closure = function() return kiln end, index = 1 }
end

-- A saved session requires this.
local preload = package and package.preload or {}
rawset(preload, "kiln.repl", function() return require("kiln.repl.replay")(console.write, console.write) end)

local hosts_print ---@type function?

---Stands in for `print` during a feed. A script may keep it for longer.
---@param ... any
local function collect(...)
  if not lines then return hosts_print and hosts_print(...) end
  local texts = table.pack(...)
  for index = 1, texts.n do texts[index] = tostring(texts[index]) end
  console.write(table.concat(texts, "\t"))
end

---@param line string
local function take_line(line)
  if not (reader or line:find("%S")) then return end
  local thread = reader or coroutine.create(entries.read)
  reader, prompt = nil, FIRST_PROMPT
  local ok, result = coroutine.resume(thread, line, coroutine.yield, session.language)
  if not ok then error(result, 0) end
  if coroutine.status(thread) == "suspended" then
    reader, prompt = thread, result
  elseif result.command == "exit" then
    error("only the host can close this console", 0)
  else
    sessions.run(session, result)
  end
end

---@param text string?
---@return string output
---@return string prompt
---@return string? problem
function M.feed(text)
  if not text then error("kiln_console_feed: the line is null", 0) end
  if lines then error("kiln_console_feed: an entry is still running", 0) end
  text = encoding.with_newlines(encoding.without_mark(text)):gsub("\n$", "")
  local outer_print = rawget(_G, "print")
  if outer_print ~= collect then hosts_print = outer_print end
  rawset(_G, "print", collect)
  lines, problem, session.has_failed = {}, nil, false
  local ok, failure = pcall(function() -- whatever happens, the host gets its `print` back
    for line in (text .. "\n"):gmatch("(.-)\n") do
      local is_taken, reason = pcall(take_line, line)
      if not is_taken then sessions.fail(session, protect.describe(reason)) end
    end
  end)
  local output = lines
  lines = nil
  if rawget(_G, "print") == collect then rawset(_G, "print", outer_print) end
  return table.concat(output), prompt, problem or not ok and failure or nil
end

---@return string output
---@return string prompt
function M.cancel()
  reader, prompt = nil, FIRST_PROMPT
  return "", prompt
end

---@param line string?
---@return string addition
---@return string choices
function M.complete(line)
  if not line then error("kiln_console_complete: the line is null", 0) end
  local ok, addition, matches = pcall(require("kiln.repl.complete").match, line) -- it may index what is not there
  if not (ok and matches[1]) then return "", "" end
  return addition, table.concat(matches, "\n") .. "\n"
end

return M
