-- Rewrites `kernel<<<grid, block>>>(arguments)` as C++: the configuration is pushed, and then the kernel's stub is
-- called like any function, so overloads, deduction, conversions and default arguments are the compiler's business.
local list = require "kiln.util.list"
local tokens = require "kiln.source.tokens"

local M = {}

local OPENERS = { [")"] = "(", ["]"] = "[" }
local ANGLES = { [">"] = 1, [">>"] = 2, ["<"] = -1 }
local JOINS = list.set ":: . ->"
-- Words that may stand just before a kernel's name, and are no part of it.
local KEYWORDS = list.set "return else do if while for switch constexpr co_return"
local AFTER_LAUNCH = list.set "; ) , : }"

---The token that opens the bracket, or the list of template arguments, that closes at `at`.
---@param source kiln.source.Tokens
---@param at integer
---@return integer?
local function opening(source, at)
  local closer, depth = source[at], 0
  while source[at] and source[at] ~= ";" do
    local token = source[at]
    if OPENERS[closer] then
      if token == closer then depth = depth + 1 end
      if token == OPENERS[closer] then depth = depth - 1 end
    elseif OPENERS[token] then
      at = opening(source, at) or 0
    else
      depth = depth + (ANGLES[token] or 0)
    end
    if depth <= 0 then return at end
    at = at - 1
  end
  return nil
end

local function is_operand(token)
  return tokens.is_name(token) and not KEYWORDS[token]
end

---Where the expression starts that ends at `at` and names the kernel.
---@param source kiln.source.Tokens
---@param at integer
---@return integer?
local function callee_start(source, at)
  local token = source[at]
  if OPENERS[token] or token == ">" or token == ">>" then
    local open = opening(source, at)
    if not open then return nil end
    local before = source[open - 1]
    local continues = token ~= ")" or is_operand(before) or before == ">" or before == ">>" or before == "]"
    return continues and callee_start(source, open - 1) or open
  end
  if not is_operand(token) then return nil end
  if source[at - 1] == "template" then at = at - 1 end
  if not JOINS[source[at - 1]] then return at end
  if source[at - 1] == "::" and source[at - 2] == ")" then return at - 1 end -- as in `if (ready) ::kernel<<<`
  return callee_start(source, at - 2) or at - 1
end

---Finds the `>>>`, which may be spaced, or follow the end of some template arguments.
---@param source kiln.source.Tokens
---@param at integer the configuration's first token
---@return integer? first of the run of `>`
---@return integer call the `(` of the arguments
---@return integer count of `>` in the run
local function configuration_end(source, at)
  while source[at] and source[at] ~= ";" and tokens.DEPTH[source[at]] ~= -1 do
    local first, count = at, 0
    while source[at] == ">" or source[at] == ">>" do count, at = count + #source[at], at + 1 end
    local close = tokens.closing(source, at)
    if count >= 3 and source[at] == "(" and close and AFTER_LAUNCH[source[close + 1]] then return first, at, count end
    at = (close or at) + 1
  end
  return nil, 0, 0
end

---What is malformed is left as it is, for the compiler to report.
---@param editor kiln.cuda.Editor
---@param first integer the tokens of the `<<<`
---@param last integer
local function rewrite(editor, first, last)
  local source = editor.tokens
  local start, closing, call, count = callee_start(source, first - 1), configuration_end(source, last + 1)
  if not (start and closing) then return end
  local callee = editor:spell(start, first - 1)
  editor:replace(start, last, "(::kiln_cuda_configure(")
  editor:replace(closing, call - 1, ("%s) ? (void)0 : %s"):format((">"):rep(count - 3), callee))
  editor:after(assert(tokens.closing(source, call)), ")")
end

---Rewrites every launch in a range.
---@param editor kiln.cuda.Editor
---@param first integer
---@param last integer
function M.rewrite(editor, first, last)
  local source = editor.tokens
  for at = first, last do
    local token = source[at]
    local is_spaced = token == "<<" and source[at + 1] == "<"
    if (token == "<<<" or is_spaced) and source[at - 1] ~= "operator" and editor.written[at] ~= "" then
      rewrite(editor, at, is_spaced and at + 1 or at)
    end
  end
end

return M
