-- Reads one entry: Lua until it is finished, native code until its braces close, or a command.
local chunks = require "kiln.repl.chunks"
local list = require "kiln.util.list"

local M = {}

---@class kiln.repl.Entry
---@field kind "lua"|"c"|"cuda"|"command"
---@field text string
---@field command string?
---@field chunk function?
---@field is_expression boolean?
---@field problem string? why it cannot run

---Gives the next line, or nil when there is none.
---@alias kiln.repl.More fun(prompt: string): string?

local C_WORDS = list.set [[void char short int long float double signed unsigned bool _Bool const static inline extern
  struct union enum typedef volatile FILE kiln_status kiln_tensor]]
local CUDA_WORDS = list.set "__global__ __device__ __host__ __constant__ __managed__ template namespace using constexpr"
local DIRECTIVES = list.set "include define undef if ifdef ifndef pragma"

---@param text string
---@param language "c"|"cuda"
---@param is_block boolean it began on a line of its own, so only braces or an empty line end it
---@return string? code if the text is all of it
local function finished_code(text, language, is_block)
  local split = require "kiln.repl.split"
  local code = split.blank(text)
  if code:find("^%s*{") then
    local first, last = code:match("^%s*()%b{}()")
    if not first then return nil end
    return ((text:sub(1, first - 1) .. " " .. text:sub(first + 1, last - 2) .. text:sub(last)):gsub("^ *\n", ""))
  end
  local items, is_complete = split.items(text, language)
  local ends_block = code:gsub("#[^\n]*", ""):find("}") or text:find("\n[ \t]*$")
  return is_complete and items[1] and (ends_block or not is_block) and text or nil
end

---@param language "c"|"cuda"
---@param first string
---@param more kiln.repl.More
---@return kiln.repl.Entry
local function read_native(language, first, more)
  local text, is_block = first, first == ""
  local code = not is_block and finished_code(text, language, false)
  while not code do
    local line = more(("%4s>"):format(language))
    if not line then
      code = finished_code(text, language, false)
      return { kind = language, text = code or text, problem = not code and "the input ended inside a block" or nil }
    end
    text = text == "" and line or text .. "\n" .. line
    if line:find("[};#)/]") or not line:find("%S") then code = finished_code(text, language, is_block) end
  end
  return { kind = language, text = code }
end

---Whether a line that is not Lua starts C or CUDA.
---@param line string
---@return boolean
local function is_native(line)
  local word, rest = line:match("^%s*([%a_][%w_]*)(.*)")
  if not word then return line:find("^%s*/[/*]") ~= nil end
  if not (rest:find("^[%s*]+[%a_(]") or rest:find('^%s*[<{"]') or rest == "") then return false end
  return C_WORDS[word] or CUDA_WORDS[word] or word:find("_t$") ~= nil or require("kiln.repl.natives").is_type(word)
end

---@param line string
---@param more kiln.repl.More
---@param language "c"|"cuda" of the last block
---@return kiln.repl.Entry
local function read_unmarked(line, more, language)
  local entry = read_native(language, line, more)
  local words = require("kiln.repl.split").words(require("kiln.repl.split").blank(entry.text))
  for word in pairs(words) do
    if CUDA_WORDS[word] or word:find("^cuda_") and entry.text:find("^%s*#%s*include") then entry.kind = "cuda" end
  end
  local is_host_code = entry.text:find("%)%s*{") and not (words.__global__ or words.__device__ or words.template)
  if entry.kind == "cuda" and is_host_code and not (words.struct or words.namespace) then entry.kind = "c" end
  return entry
end

---@param text string an entry that is not Lua
---@param problem string
---@return string
local function explain(text, problem)
  local kernel = text:match("^%s*([%a_][%w_.]*)%s*<<<")
  if not kernel then return require("kiln.source.lua_file").explain(problem) end
  return ("Lua has no <<< >>>; launch it as %s { grid = ..., block = ... }(arguments)"):format(kernel)
end

---@param line string the first
---@param more kiln.repl.More
---@param language "c"|"cuda" for native code that does not say which it is
---@return kiln.repl.Entry
function M.read(line, more, language)
  local command, rest = line:match("^%s*%.(%a+)%s*(.-)%s*$")
  if command == "c" or command == "cuda" then return read_native(command, rest, more) end
  if command then return { kind = "command", command = command, text = rest } end
  local directive, follows = line:match("^%s*#%s*(%a+)(.*)")
  if DIRECTIVES[directive] and follows:find('^%s*[%w_<"(!]') then return read_unmarked(line, more, language) end
  local text = line:gsub("^=", "", 1)
  local chunk, problem, is_expression = chunks.compile(text)
  local is_enum = line:find("^%s*enum%s*{") and chunks.value("enum") == nil -- Lua would read a call
  local could_be_lua = (chunk or chunks.is_unfinished(problem)) and not is_enum
  if not could_be_lua and is_native(line) then return read_unmarked(line, more, language) end
  local lone_word = line:match("^%s*([%a_][%w_]*)%s*$")
  local is_result_type = (C_WORDS[lone_word] or (lone_word or ""):find("%d_t$")) and chunks.value(lone_word) == nil
  if is_result_type or line:find("^%s*template%s*<.*>%s*$") then return read_unmarked(line, more, language) end
  while not chunk and chunks.is_unfinished(problem) do
    local next_line = more("  ..>")
    if not next_line then break end
    text = text .. "\n" .. next_line
    chunk, problem, is_expression = chunks.compile(text)
  end
  problem = problem and explain(text, problem)
  return { kind = "lua", text = text, chunk = chunk, problem = problem, is_expression = is_expression }
end

return M
