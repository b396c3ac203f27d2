-- The REPL's input and its own messages: an editor with history on a terminal, and plain lines anywhere else.
local encoding = require "kiln.util.encoding"
local file = require "kiln.core.file"
local native = require "kiln.repl.native"
local target = require "kiln.target"

local M = {}

local HISTORY_LINES = 1000
local PRIVATE_FOLDER, PRIVATE_FILE = tonumber("700", 8), tonumber("600", 8)
local RED, FAINT, BOLD_YELLOW = "\27[31m", "\27[2m", "\27[1;33m"
local RESET, ERASE_REST = "\27[0m", "\27[K"

---@class kiln.repl.Console: kiln.repl.Output
---@field has_editor boolean?
---@field is_edited_by_terminal boolean? which then keeps the history too
---@field history_path string?
---@field rest string? lines already read, where carriage returns alone end them
---@field has_begun boolean?
---@field problem string? why piped input cannot be read
---@field last string? the newest line of the history
local Console = {}
Console.__index = Console

---@param variable string
---@param suffix string
---@return string?
local function setting(variable, suffix)
  local value = os.getenv(variable)
  if not value or value == "" then return nil end
  return value .. suffix
end

---@param descriptor integer
---@return boolean
local function is_capable(descriptor)
  return native.is_terminal(descriptor) and (setting("TERM", "") or target.USUAL_TERMINAL) ~= "dumb"
end

---@param descriptor integer
---@param colour string
---@param text string
---@return string
local function paint(descriptor, colour, text)
  if not is_capable(descriptor) or setting("NO_COLOR", "") then return text end
  return colour .. text .. RESET
end

---A file that KILN_HISTORY names may hold more than history, so it is only ever added to.
function Console:load_history()
  local named = require("kiln.util.path").place("KILN_HISTORY")
  self.history_path = named or setting(target.STATE_VARIABLE, "/kiln/history")
    or setting(target.HOME_VARIABLE, target.STATE_IN_HOME .. "/kiln/history")
  local status = self.history_path and file.stat(self.history_path)
  local lines, saved = {}, status and status.is_regular and file.read(self.history_path) or ""
  local is_special, is_binary = status and not status.is_regular, named and saved:find("\0", 1, true)
  if is_special or is_binary then
    if self.history_path ~= target.NULL_FILE then
      M.complain(("no history is kept, because %s is not a text file; see KILN_HISTORY"):format(self.history_path))
    end
    self.history_path = nil
    return
  end
  for line in saved:gmatch("[^\r\n]+") do lines[#lines + 1] = line end
  local first = math.max(1, #lines - HISTORY_LINES + 1)
  for index = first, #lines do native.remember_line(lines[index]) end
  if first > HISTORY_LINES and not named then
    file.write(self.history_path, table.concat(lines, "\n", first) .. "\n", PRIVATE_FILE)
  end
  self.last = lines[#lines]
end

---Each line is added at once, so that sessions side by side, or one that crashes, lose nothing.
---@param line string
function Console:remember(line)
  if not line:find("%S") or line == self.last then return end
  self.last = line
  native.remember_line(line)
  if not self.history_path then return end
  if not file.stat(self.history_path) then
    file.make_folder(require("kiln.util.path").folder(self.history_path), PRIVATE_FOLDER)
    file.write(self.history_path, "", PRIVATE_FILE)
  end
  local history <close> = io.open(self.history_path, "ab")
  if history then history:write(line, "\n") end
end

---@return kiln.repl.Console
function M.open()
  local console = setmetatable({ is_interactive = native.is_terminal(0) }, Console)
  if console.is_interactive and native.terminal_edits_lines then
    console.is_edited_by_terminal = true
  else
    console.has_editor = console.is_interactive and is_capable(1) and native.start_editor()
  end
  if console.has_editor then console:load_history() end
  return console
end

local function flush()
  pcall(io.stdout.flush, io.stdout)
end

---@type kiln.Completer
local function complete(line, is_pasted)
  return require("kiln.repl.complete").complete(line, is_pasted)
end

---Such a terminal gives the line up at Tab, and takes it back with what completion has added.
---@param prompt string
---@return string? line
local function read_from_terminal(prompt)
  local shown = ""
  io.stdout:write(prompt)
  while true do
    flush()
    local line, is_entered, is_pasted = native.read_terminal_line(shown)
    if not line or is_entered then return line end
    local ok, added, choices = pcall(complete, line, is_pasted)
    added = ok and added or ""
    shown = line .. added
    local echo = choices and "\n" .. choices .. "\n" .. prompt .. shown or added
    io.stdout:write(is_capable(1) and ERASE_REST or "", echo)
  end
end

---@param prompt string
---@return string? line nil at the end of input
---@return boolean? was_interrupted
function Console:read(prompt)
  local ok, line
  if self.rest then
    line = self.rest
  elseif self.is_edited_by_terminal then
    line = read_from_terminal(paint(1, BOLD_YELLOW, prompt) .. " ")
  elseif self.has_editor then
    flush()
    line = native.read_line(paint(1, BOLD_YELLOW, prompt):gsub("\27%[[%d;]*m", "\1%0\1") .. " ", complete)
  else
    if self.is_interactive then pcall(io.stdout.write, io.stdout, prompt, " ") end
    flush()
    -- A terminal gives one line to each read, so nothing can be waiting in the stream's own buffer.
    if not native.is_terminal(0) or native.wait_for_input() then ok, line = pcall(io.stdin.read, io.stdin, "l") end
    line = ok and line or nil
  end
  local was_interrupted = native.take_interrupt()
  if was_interrupted or not line then
    if self.is_interactive then self:note(was_interrupted and self.has_editor and "^C" or "") end
    return nil, was_interrupted
  end
  if not (self.is_interactive or self.has_begun) then
    self.has_begun, self.problem = true, encoding.refuse_utf16(line, "the input")
    if self.problem then return nil end
    line = encoding.without_mark(line):gsub("^#![^\r]*", "")
  end
  line = encoding.without_mark(line):gsub("\r?\n?$", "", 1) -- a paste, or each of several joined files, may have one
  self.rest, line = line:match("\r(.*)"), line:match("^[^\r]*")
  if self.has_editor then self:remember(line) end
  return line
end

---For a person; piped output has only results.
---@param text string
function Console:note(text)
  if self.is_interactive then pcall(io.stdout.write, io.stdout, paint(1, FAINT, text), "\n") end
end

---@param message string
---@param traceback string?
function M.complain(message, traceback)
  flush()
  local text = paint(2, RED, message)
  if traceback and traceback ~= "" then text = text .. paint(2, FAINT, traceback) end
  io.stderr:write(text, "\n")
end

---@param text string
function M.write(text)
  io.stdout:write(text, "\n")
end

Console.complain, Console.write = M.complain, M.write

return M
