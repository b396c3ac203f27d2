-- CUDA C++ as tokens, with its directives set aside and every #if branch in place. Nothing here can fail: what
-- is malformed is left for the compiler to report.
local M = {}

---@class kiln.source.Tokens
---@field [integer] string
---@field at integer[] each token's offset in the text
---@field echo table<integer, true> tokens in a later #if branch that opens or closes what the first already did
---@field closers table<integer, integer>? by opening bracket, once `closing` has been asked

---@class kiln.source.Directive: kiln.source.Tokens
---@field first integer offsets in the text
---@field last integer
---@field dead boolean under #if 0
---@field header string? what it includes, as written
---@field target { name: string }? that file, if it is one of the module's own
---@field macro kiln.source.Macro? what it defines

local OPERATORS = {}
for operator in (":: -> ## << >> <= >= == != && || <<< ..."):gmatch("%S+") do OPERATORS[operator] = true end
local RAW_PREFIXES = { R = true, u8R = true, uR = true, UR = true, LR = true }
local MAX_RAW_MARK = 16

---How each bracket changes the depth.
M.DEPTH = { ["("] = 1, ["["] = 1, ["{"] = 1, [")"] = -1, ["]"] = -1, ["}"] = -1 }
local DEPTH = M.DEPTH

---@param token string?
---@return boolean
function M.is_name(token)
  return token ~= nil and token:find("^[%a_$\128-\255]") ~= nil and token:sub(-1) ~= '"'
end

---The offset of the last character of the literal that opens at `at`. One left open ends with its line.
local function end_of_quoted(text, at, quote)
  local stops = quote == '"' and '["\\\n]' or "['\\\n]"
  while true do
    at = text:find(stops, at + 1)
    if not at then return #text end
    local found = text:sub(at, at)
    if found ~= "\\" then return found == quote and at or at - 1 end
    at = at + 1
  end
end

local function end_of_line_comment(text, at)
  repeat at = text:find("\n", at + 1, true) until not at or text:byte(at - 1) ~= 92
  return (at or #text + 1) - 1
end

local function end_of_number(text, at)
  while true do
    at = select(2, text:find("^[%w_.]*", at + 1))
    if not (text:find("^[eEpP][+-]", at) or text:find("^.'%w", at)) then return at end
    at = at + 1
  end
end

---@return integer last the offset where the token or the gap at `at` ends
---@return boolean? is_gap
local function scan(text, at)
  local _, last = text:find("^[%a_$\128-\255][%w_$\128-\255]*", at)
  if last then
    local mark = text:byte(last + 1) == 34 and RAW_PREFIXES[text:sub(at, last)]
      and text:sub(last + 2, last + 2 + MAX_RAW_MARK):match("^([^%s(]*)%(")
    return mark and (select(2, text:find(")" .. mark .. '"', last, true)) or #text) or last
  end
  local first, pair = text:sub(at, at), text:sub(at, at + 1)
  if DEPTH[first] then return at end
  if pair == "//" then return end_of_line_comment(text, at), true end
  if pair == "/*" then return select(2, text:find("*/", at + 2, true)) or #text, true end
  if pair == "\\\n" then return at + 1, true end
  if first == '"' or first == "'" then return end_of_quoted(text, at, first) end
  if text:find("^%.?%d", at) then return end_of_number(text, at) end
  return OPERATORS[text:sub(at, at + 2)] and math.min(at + 2, #text) or OPERATORS[pair] and at + 1 or at
end

---Follows #if, #else and #endif.
---@param state { depth: integer, dead: boolean, echo: boolean, [integer]: table }
---@param directive kiln.source.Directive
local function follow_condition(state, directive)
  local name, outer = directive[1], state[#state]
  if name == "if" or name == "ifdef" or name == "ifndef" then
    state[#state + 1] = { depth = state.depth, dead = state.dead, echo = state.echo }
    state.dead = state.dead or name == "if" and directive[2] == "0" and not directive[3]
  elseif outer and (name == "else" or name == "elif") then
    state.dead, state.echo = outer.dead, outer.echo or state.depth ~= outer.depth
  elseif outer and name == "endif" then
    state[#state], state.dead, state.echo = nil, outer.dead, outer.echo
  end
end

---@param text string
---@return kiln.source.Tokens tokens outside directives
---@return kiln.source.Directive[] directives whose tokens start after the #
function M.read(text)
  local tokens, directives = { at = {}, echo = {} }, {}
  local state, directive, starts_line = { depth = 0, dead = false, echo = false }, nil, true
  local at = text:find("[^ \t\f\v]")
  while at or directive do
    local byte, last = at and text:byte(at), at or #text
    ---@type boolean?
    local is_gap = true
    if not at or byte == 10 then
      if directive then
        directive.last = at and at - 1 or #text
        follow_condition(state, directive)
      end
      directive, starts_line = nil, true
    elseif byte == 35 and starts_line then
      directive, starts_line = { at = {}, echo = {}, first = at, dead = state.dead }, false
      directives[#directives + 1] = directive
    else
      last, is_gap = scan(text, at)
    end
    if at and not is_gap and (directive or not state.dead) then
      local into, token = directive or tokens, text:sub(at, last)
      local count = #into + 1
      into[count], into.at[count] = token, at
      if into == tokens and state.echo then
        tokens.echo[count] = true
      elseif into == tokens then
        state.depth = state.depth + (DEPTH[token] or 0)
      end
    end
    starts_line = starts_line and is_gap or false
    at = text:find("[^ \t\f\v]", last + 1)
  end
  return tokens, directives
end

---A list of tokens that come from no text.
---@param words table a sequence of strings
---@return kiln.source.Tokens
function M.of(words)
  words.at, words.echo = {}, {}
  return words
end

---@param tokens kiln.source.Tokens
---@return integer deepest
function M.match_brackets(tokens)
  local closers, open, deepest, echo = {}, {}, 0, tokens.echo
  for at = 1, #tokens do
    local change = DEPTH[tokens[at]]
    if change == 1 and not echo[at] then
      open[#open + 1] = at
      if #open > deepest then deepest = #open end
    elseif change and open[1] and not echo[at] then
      closers[table.remove(open)] = at
    end
  end
  tokens.closers = closers
  return deepest
end

---The bracket that closes the one at `index`, or nil.
---@param tokens kiln.source.Tokens
---@param index integer
---@return integer?
function M.closing(tokens, index)
  if not tokens.closers then M.match_brackets(tokens) end
  return tokens.closers[index]
end

---Puts `word`, or nothing, in the place of a range.
---@param tokens kiln.source.Tokens that come from no text
---@param first integer
---@param last integer
---@param word string?
function M.replace(tokens, first, last, word)
  if last >= first then table.move(tokens, last + 1, #tokens + last - first + 1, first) end
  if word then table.insert(tokens, first, word) end
  tokens.closers = nil
end

local MAX_TEMPLATE_TOKENS = 1000
local ANGLES = { ["<"] = 1, [">"] = -1, [">>"] = -2 }

---The token that closes the `<` at `index`, or nil if that is no template's.
---@param tokens kiln.source.Tokens
---@param index integer
---@return integer?
function M.closing_angle(tokens, index)
  local depth, at = 0, index
  while tokens[at] and at - index < MAX_TEMPLATE_TOKENS and tokens[at] ~= ";" and DEPTH[tokens[at]] ~= -1 do
    depth = depth + (ANGLES[tokens[at]] or 0)
    if depth <= 0 then return at end
    at = (DEPTH[tokens[at]] and (M.closing(tokens, at) or #tokens) or at) + 1
  end
  return nil
end

---Splits a range at its outermost commas.
---@param tokens kiln.source.Tokens
---@param first integer
---@param last integer
---@param with_angles boolean? whether `<` and `>` are brackets too
---@return kiln.source.Tokens[]
function M.split(tokens, first, last, with_angles)
  local items, start, at = {}, first, first
  while first <= last and at <= last + 1 do
    if at > last or tokens[at] == "," then
      items[#items + 1], start = M.of(table.move(tokens, start, at - 1, 1, {})), at + 1
    elseif DEPTH[tokens[at]] == 1 then
      at = math.min(M.closing(tokens, at) or at, last)
    elseif with_angles and tokens[at] == "<" then
      at = math.min(M.closing_angle(tokens, at) or at, last)
    end
    at = at + 1
  end
  return items
end

---Tokens as a person would write them.
---@param tokens string[]
---@param first integer?
---@param last integer?
---@return string
function M.join(tokens, first, last)
  return (table.concat(tokens, " ", first, last):gsub("([(%[]) ", "%1"):gsub(" ([)%],])", "%1"):gsub(" ?:: ", "::"))
end

return M
