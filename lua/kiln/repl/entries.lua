-- Reads one entry: Lua until it is finished, native code until its braces close, or a command.
local chunks = require "kiln.repl.chunks"
local list = require "kiln.util.list"

local M = {}

---@alias kiln.repl.Language "c"|"cxx"|"cuda"

---@class kiln.repl.Entry
---@field kind "lua"|kiln.repl.Language|"command"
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
local LANGUAGES = list.set "c cxx cuda"
local DIRECTIVES = list.set "include define undef if ifdef ifndef pragma"
local BRACES, ENDINGS = { ["{"] = 1, ["}"] = -1 }, list.set "; } )"

---A text with its tokens.
---@class kiln.repl.Code
---@field text string
---@field source kiln.source.Tokens
---@field directives kiln.source.Directive[]
---@field awaited string? see kiln.source.tokens

---@param text string
---@return kiln.repl.Code
local function tokenise(text)
  local source, directives, awaited = require("kiln.source.tokens").read(text)
  return { text = text, source = source, directives = directives, awaited = awaited }
end

---The language of code that came without `.c` or `.cuda`.
---@param code kiln.repl.Code
---@param language kiln.repl.Language of the last block
---@return kiln.repl.Language
local function guess_language(code, language)
  local words, has_function, follows_cxx = {}, false, language == "cxx"
  for _, source in ipairs(list.append({ code.source }, code.directives)) do
    for at, word in ipairs(source) do
      words[word] = true
      if CUDA_WORDS[word] or source[1] == "include" and word:find("^cuda_") then language = "cuda" end
      if word == "{" and source[at - 1] == ")" then has_function = true end
    end
  end
  if follows_cxx then return (words.__global__ or words.__device__ or words.__constant__) and "cuda" or "cxx" end
  local needs_cuda = words.__global__ or words.__device__ or words.template or words.struct or words.namespace
  if has_function and not needs_cuda then return "c" end -- NVRTC compiles no host function
  return language
end

---@param code kiln.repl.Code
---@param language kiln.repl.Language? nil if the code does not say
---@return string? text if the code is finished; without the braces, if it is all between two
local function finished_text(code, language)
  local text, source = code.text, code.source
  if source[1] == "{" and not (code.directives[1] and code.directives[1].first < source.at[1]) then
    local close = require("kiln.source.tokens").closing(source, 1)
    if not close then return nil end
    local first, last = source.at[1], source.at[close]
    return ((text:sub(1, first - 1) .. " " .. text:sub(first + 1, last - 1) .. text:sub(last + 1)):gsub("^ *\n", ""))
  end
  if code.awaited or not (source[1] or code.directives[1]) then return nil end
  local split = require("kiln.repl.items").split
  local _, is_complete = split(text, source, language or guess_language(code, "c"))
  return is_complete and text or nil
end

---Returns a function that is given a text's lines in turn, and says whether the text could end with each. It reads a
---line once, or a few times within an #if, so a long paste is not read again from its start at every line.
---@return fun(line: string): kiln.repl.Code? the newest lines, unless a brace, a comment or an #if is open
local function follow_lines()
  local unsettled, awaited, depth = {}, nil, 0
  return function(line)
    unsettled[#unsettled + 1] = line
    if awaited and not (line:find(awaited, 1, true) or line:sub(-1) == "\\") then return nil end
    local code = tokenise(table.concat(unsettled, "\n"))
    awaited = code.awaited
    if awaited then return nil end
    unsettled = {}
    for at, token in ipairs(code.source) do
      if BRACES[token] and not code.source.echo[at] then depth = depth + BRACES[token] end
    end
    return depth <= 0 and code or nil
  end
end

---@param marked kiln.repl.Language? the command that came before the code
---@param first string
---@param more kiln.repl.More
---@param language kiln.repl.Language of the last block
---@return kiln.repl.Entry
local function read_native(marked, first, more, language)
  local is_block = first == "" -- it begins on a line of its own, so only braces or an empty line end it
  local lines, follow, has_brace, code, text = {}, follow_lines(), false, nil, nil
  local prompt = ("%4s>"):format(marked or language)
  local line = first ---@type string?
  while line == "" do line = more(prompt) end
  while line do
    lines[#lines + 1] = line
    code = follow(line)
    if code and list.contains(code.source, "}") then has_brace = true end
    local may_end = not is_block or has_brace or not line:find("%S")
    if code and may_end and ENDINGS[code.source[#code.source] or ";"] then
      if lines[2] then code = tokenise(table.concat(lines, "\n")) end
      text = finished_text(code, marked)
      if text then break end
    end
    line = more(prompt)
  end
  if not line then
    code = tokenise(table.concat(lines, "\n"))
    text = finished_text(code, marked)
  end
  ---@cast code kiln.repl.Code
  local kind = marked or guess_language(code, language)
  if text then return { kind = kind, text = text } end
  return { kind = kind, text = code.text, problem = "the input ended inside a block" }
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

---@param text string an entry that is not Lua
---@param problem string
---@return string
local function explain(text, problem)
  local kernel = text:match("^%s*([%a_][%w_.]*)%s*<<<")
  if not kernel then return require("kiln.source.lua_file").explain(problem) end
  return ("Lua has no <<< >>>; launch it as %s { grid = ..., block = ... }(arguments)"):format(kernel)
end

---Whether a line that could be Lua starts native code all the same: `#if x`, `enum {`, `template <class T>`, or a
---function's result type alone.
---@param line string
---@return boolean
local function only_looks_like_lua(line)
  local directive, follows = line:match("^%s*#%s*(%a+)(.*)")
  if DIRECTIVES[directive] then return follows:find('^%s*[%w_<"(!]') ~= nil end
  if line:find("^%s*enum%s*{") then return chunks.value("enum") == nil end
  local word = line:match("^%s*([%a_][%w_]*)%s*$")
  if word and (C_WORDS[word] or word:find("%d_t$")) then return chunks.value(word) == nil end
  return line:find("^%s*template%s*<.*>%s*$") ~= nil
end

---@param line string the first
---@param more kiln.repl.More
---@param language kiln.repl.Language for native code that does not say which it is
---@return kiln.repl.Entry
function M.read(line, more, language)
  local command, rest = line:match("^%s*%.(%a+)%s*(.-)%s*$")
  if LANGUAGES[command] then return read_native(command, rest, more, language) end
  if command then return { kind = "command", command = command, text = rest } end
  if only_looks_like_lua(line) then return read_native(nil, line, more, language) end
  local text = line:gsub("^=", "", 1)
  local chunk, problem, is_expression = chunks.compile(text)
  local could_be_lua = chunk or chunks.is_unfinished(problem)
  if not could_be_lua and is_native(line) then return read_native(nil, line, more, language) end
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
