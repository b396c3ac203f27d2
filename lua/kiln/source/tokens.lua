-- The tokeniser of C, C++ and CUDA as they are written, before preprocessing. (What a compiler has preprocessed goes
-- to the lexer of kiln.core.unit.)
--
-- Directives are set aside, each with its own tokens. Conditions are not evaluated, so the tokens of every #if branch
-- are in place, but for those under `#if 0`. Nothing here can fail: what is malformed is left for the compiler.
local list = require "kiln.util.list"

local M = {}

---An echo is a token of a later #if branch, where the first branch has already opened or closed a bracket. Echoes are
---passed over, so that brackets balance.
---@class kiln.source.Tokens
---@field [integer] string
---@field at integer[] each token's offset in the text
---@field echo table<integer, true> the echoes, by index
---@field spliced table<integer, integer>? the last offset of each token that a backslash continues, by its first
---@field closers table<integer, integer>? by opening bracket, once `match_brackets` has run
---@field unmatched table<string, true>? the kinds of bracket that lack a partner, likewise
---@field included table<integer, kiln.source.Tokens[]>? what an #include puts before a token, if the caller knows

---@class kiln.source.Directive: kiln.source.Tokens
---@field first integer offsets in the text
---@field last integer
---@field dead boolean under #if 0

local OPERATORS = list.set ":: -> ## << >> <= >= == != && || <<< ..."
local RAW_PREFIXES = list.set "R u8R uR UR LR"
local MAX_RAW_MARK = 16
local NEWLINE, HASH, QUOTE = ('\n#"'):byte(1, 3)
local NAME, NOT_BLANK = "^[%a_$\128-\255][%w_$\128-\255]*", "[^ \t\f\v]"

---How each bracket changes the depth.
M.DEPTH = { ["("] = 1, ["["] = 1, ["{"] = 1, [")"] = -1, ["]"] = -1, ["}"] = -1 }
local DEPTH = M.DEPTH

---@param token string?
---@return boolean
function M.is_name(token)
  return token ~= nil and token:find("^[%a_$\128-\255]") ~= nil and token:sub(-1) ~= '"'
end

---For each backslash and newline that were taken out, the offset of what follows them in the joined text.
---@alias kiln.source.Splices integer[]

---Joins each line that ends in a backslash to the next.
---@param text string
---@return string joined
---@return kiln.source.Splices
local function join_lines(text)
  local splices = {}
  if not text:find("\\\n", 1, true) then return text, splices end
  local joined = text:gsub("()\\\n", function(at)
    splices[#splices + 1] = at - 2 * #splices
    return ""
  end)
  return joined, splices
end

---@param splices kiln.source.Splices
---@param at integer an offset in the joined text
---@return integer offset in the text as written
---@return integer boundary where the next splice is in the joined text
local function written_offset(splices, at)
  local passed, high = 0, #splices
  while passed < high do
    local middle = (passed + high + 1) // 2
    if splices[middle] <= at then passed = middle else high = middle - 1 end
  end
  return at + 2 * passed, splices[passed + 1] or math.maxinteger
end

---Given where a token or a comment starts, a scanner returns where it ends, whether it is a comment, and, if the text
---ends first, what would have closed it.
---@alias kiln.source.Scanner fun(text: string, at: integer, splices: kiln.source.Splices): integer, boolean?, string?

---A literal that is left open ends with its line. It leaves out a closing `;` or `}`, so that the declaration with
---the mistake still ends.
local function scan_quoted(text, first)
  local quote, at = text:sub(first, first), first
  local stops = quote == '"' and '["\\\n]' or "['\\\n]"
  while true do
    at = text:find(stops, at + 1) or #text + 1
    local found = text:sub(at, at)
    if found == quote then return at end
    if found ~= "\\" then break end
    at = at + 1
  end
  repeat at = at - 1 until not text:find("^[;} ]", at)
  return at
end

local function scan_name(text, at, splices)
  local _, last = text:find(NAME, at)
  if text:byte(last + 1) ~= QUOTE or not RAW_PREFIXES[text:sub(at, last)] then return last end
  local mark = text:sub(last + 2, last + 2 + MAX_RAW_MARK):match("^([^%s(]*)%(")
  if not mark then return last end
  local closer, first = ")" .. mark .. '"', last
  repeat -- a backslash continues no line in a raw string, so it cannot join the halves of the closer
    first, last = text:find(closer, first + 1, true)
    if not first then return #text, false, closer end
  until written_offset(splices, last) - written_offset(splices, first) == last - first
  return last
end

---Takes in an exponent's sign, and the apostrophes that separate digits.
local function scan_number(text, at)
  while true do
    at = select(2, text:find("^[%w_.]*", at + 1))
    if not (text:find("^[eEpP][+-]", at) or text:find("^.'%w", at)) then return at end
    at = at + 1
  end
end

local function scan_operator(text, at)
  if at + 2 <= #text and OPERATORS[text:sub(at, at + 2)] then return at + 2 end
  return OPERATORS[text:sub(at, at + 1)] and at + 1 or at
end

local function scan_dot(text, at)
  if text:find("^%d", at + 1) then return scan_number(text, at) end
  return scan_operator(text, at)
end

local function scan_slash(text, at)
  local pair = text:sub(at, at + 1)
  if pair == "//" then return (text:find("\n", at, true) or #text + 1) - 1, true end
  if pair ~= "/*" then return at end
  local _, last = text:find("*/", at + 2, true)
  if last then return last, true end
  return #text, true, "*/"
end

---By a token's first byte. Any other byte is a token alone.
---@type table<integer, kiln.source.Scanner>
local SCANNERS = {}
for scanner, ranges in pairs({
  [scan_name] = "az AZ __ $$ \128\255", [scan_number] = "09", [scan_quoted] = [['' ""]], [scan_dot] = "..",
  [scan_slash] = "//", [scan_operator] = ":: -- ## <> !! && ||",
}) do
  for first, last in ranges:gmatch("([^ ])([^ ])") do
    for byte = first:byte(), last:byte() do SCANNERS[byte] = scanner end
  end
end

---The state of the innermost #if branch. Its sequence holds the state outside each #if that is open.
---@alias kiln.source.Branch { depth: integer, dead: boolean, echo: boolean, [integer]: table }

---Follows #if, #else and #endif.
---@param branch kiln.source.Branch
---@param directive kiln.source.Directive
local function follow_condition(branch, directive)
  local name, outer = directive[1], branch[#branch]
  if name == "if" or name == "ifdef" or name == "ifndef" then
    branch[#branch + 1] = { depth = branch.depth, dead = branch.dead, echo = branch.echo }
    if name == "if" and directive[2] == "0" and not directive[3] then branch.dead = true end
  elseif outer and (name == "else" or name == "elif" or name == "elifdef" or name == "elifndef") then
    branch.dead, branch.echo = outer.dead, outer.echo or branch.depth ~= outer.depth
  elseif outer and name == "endif" then
    branch[#branch], branch.dead, branch.echo = nil, outer.dead, outer.echo
  end
end

---Turns a list's offsets in the joined text into offsets in the text as written.
---@param tokens kiln.source.Tokens
---@param splices kiln.source.Splices
local function restore_offsets(tokens, splices)
  local offsets, shift, boundary = tokens.at, 0, 0
  tokens.spliced = {}
  for index = 1, #offsets do
    local at = offsets[index]
    if at >= boundary then
      offsets[index], boundary = written_offset(splices, at)
      shift = offsets[index] - at
    end
    local last = at + #tokens[index] - 1
    if last >= boundary then tokens.spliced[at + shift] = written_offset(splices, last) end
    offsets[index] = at + shift
  end
end

---@param written string
---@return kiln.source.Tokens tokens outside directives
---@return kiln.source.Directive[] directives whose tokens start after the #
---@return string? awaited if a comment, a raw string or an #if is left open, what must come to close it; "" after a
---backslash, where any line will do
function M.read(written)
  local text, splices = join_lines(written)
  local tokens, directives = { at = {}, echo = {} }, {}
  local branch, starts_line, directive, awaited = { depth = 0, dead = false, echo = false }, true, nil, nil
  local at = text:find(NOT_BLANK)
  while at do
    local byte, last = text:byte(at), at
    if byte == NEWLINE then
      if directive then
        directive.last = at - 1
        follow_condition(branch, directive)
      end
      directive, starts_line = nil, true
    elseif byte == HASH and starts_line then
      directive, starts_line = { at = {}, echo = {}, first = at, last = #text, dead = branch.dead }, false
      directives[#directives + 1] = directive
    else
      local scanner, is_comment = SCANNERS[byte], nil
      if scanner then last, is_comment, awaited = scanner(text, at, splices) end
      local into = directive or tokens
      if not is_comment then starts_line = false end
      if not is_comment and (directive or not branch.dead) then
        local token, count = text:sub(at, last), #into + 1
        into[count], into.at[count] = token, at
        if not directive and branch.echo then
          tokens.echo[count] = true
        elseif not directive and DEPTH[token] then
          branch.depth = branch.depth + DEPTH[token]
        end
      end
    end
    at = text:find(NOT_BLANK, last + 1)
  end
  if directive then follow_condition(branch, directive) end
  if splices[1] then
    restore_offsets(tokens, splices)
    for _, each in ipairs(directives) do
      restore_offsets(each, splices)
      each.first, each.last = written_offset(splices, each.first), written_offset(splices, each.last + 1) - 1
    end
  end
  if written:sub(-1) == "\\" then return tokens, directives, "" end
  return tokens, directives, awaited or branch[1] and "endif"
end

---The offset of a token's last character.
---@param tokens kiln.source.Tokens
---@param index integer
---@return integer
function M.last_offset(tokens, index)
  local first = tokens.at[index]
  return tokens.spliced and tokens.spliced[first] or first + #tokens[index] - 1
end

---A list of tokens that come from no text.
---@param words table a sequence of strings
---@return kiln.source.Tokens
function M.of(words)
  words.at, words.echo = {}, {}
  return words
end

local OPENERS = { [")"] = "(", ["]"] = "[" }

---Pairs the brackets. A `}` closes the nearest `{` whatever is open after it, so a mistake stays within its braces.
---@param tokens kiln.source.Tokens
---@return integer deepest
function M.match_brackets(tokens)
  local closers, unmatched, open, deepest = {}, {}, {}, 0
  for at = 1, #tokens do
    local token = tokens[at]
    if DEPTH[token] and not tokens.echo[at] then
      while token == "}" and open[1] and tokens[open[#open]] ~= "{" do unmatched[tokens[table.remove(open)]] = true end
      if DEPTH[token] == 1 then
        open[#open + 1] = at
        if #open > deepest then deepest = #open end
      elseif tokens[open[#open]] == (OPENERS[token] or "{") then
        closers[table.remove(open)] = at
      else
        unmatched[token] = true
      end
    end
  end
  for _, at in ipairs(open) do unmatched[tokens[at]] = true end
  tokens.closers, tokens.unmatched = closers, unmatched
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
    if DEPTH[tokens[at]] then at = M.closing(tokens, at) or #tokens end
    at = at + 1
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
