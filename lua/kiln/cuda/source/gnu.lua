-- GNU C++'s extensions, which nvcc takes from its host compiler and NVRTC lacks. A keyword or a built-in function gets
-- a macro. Syntax is rewritten in the text, and every line keeps its number.
local list = require "kiln.util.list"
local macros = require "kiln.source.macros"
local tokens = require "kiln.source.tokens"

local M = {}

local TYPEOF = "(...) kiln_typeof<decltype((__VA_ARGS__))>"

---What follows each name in its #define.
M.MACROS = {
  __extension__ = "", register = "", __asm__ = " asm", __asm = " asm", __volatile__ = " volatile",
  __volatile = " volatile", __const = " const", __const__ = " const", __signed__ = " signed",
  _Static_assert = " static_assert", __alignof__ = " alignof", __alignof = " alignof",
  typeof = TYPEOF, __typeof = TYPEOF, __typeof__ = TYPEOF,

  __builtin_offsetof = "(type, member) ((size_t)__INTADDR__(&((type *)0)->member))",
  __builtin_constant_p = "(x) 0", __builtin_trap = " __trap", __builtin_prefetch = "(...) ((void)0)",
  __builtin_popcount = " __popc", __builtin_popcountl = " __popcll", __builtin_popcountll = " __popcll",
  __builtin_clz = " __clz", __builtin_clzl = " __clzll", __builtin_clzll = " __clzll",
  __builtin_ffs = " __ffs", __builtin_ffsl = " __ffsll", __builtin_ffsll = " __ffsll",
  __builtin_ctz = "(x) (__ffs(x) - 1)", __builtin_ctzl = "(x) (__ffsll(x) - 1)",
  __builtin_ctzll = "(x) (__ffsll(x) - 1)",
  __builtin_bswap32 = "(x) __byte_perm(x, 0, 0x0123)",
  __builtin_inf = "() (1.0 / 0.0)", __builtin_inff = "() (1.0f / 0.0f)",

  __CHAR_BIT__ = " 8", __INT_MAX__ = " 2147483647", __LONG_LONG_MAX__ = " 9223372036854775807LL",
  __SIZE_TYPE__ = " size_t", __PTRDIFF_TYPE__ = " ptrdiff_t",
  __FLT_MAX__ = " 3.40282346638528859812e+38F", __FLT_MIN__ = " 1.17549435082228750797e-38F",
  __FLT_EPSILON__ = " 1.1920928955078125e-7F", __DBL_MAX__ = " 1.79769313486231570815e+308",
  __DBL_MIN__ = " 2.22507385850720138309e-308", __DBL_EPSILON__ = " 2.22044604925031308085e-16",
}
for name in ("memcpy memset isnan isinf isfinite signbit abs"):gmatch("%S+") do
  M.MACROS["__builtin_" .. name] = " " .. name
end
for name in ("fabs sqrt exp log pow sin cos floor ceil fma fmin fmax copysign"):gmatch("%S+") do
  M.MACROS["__builtin_" .. name], M.MACROS["__builtin_" .. name .. "f"] = " " .. name, " " .. name .. "f"
end

local CLASS_KEYS, ATTRIBUTES = list.set "struct class union", list.set "__attribute__ __align__"
local LAYOUT_WORDS = { "aligned", "__aligned__", "packed", "__packed__", "__align__" }
local STATEMENT_WORDS = list.set "if else for while do switch asm __asm__"
local BEFORE_OPERAND, AFTER_OPERAND = list.set "( [ { } , ; = ? : return", list.set ") ] } , ; :"
local BEFORE_LITERAL = list.set "( { , = ? : + - * / return"
local MAX_CASES = 1024

---The rewriting of one file, or of one macro's body in it.
---@class kiln.cuda.Rewriting
---@field source kiln.source.Tokens
---@field known kiln.source.Macros
---@field changes { first: integer, last: integer, text: string, order: integer }[] by offsets in the text
---@field needs_header boolean? kiln_gnu.h

---@param rewriting kiln.cuda.Rewriting
local function change(rewriting, first, last, text)
  table.insert(rewriting.changes, { first = first, last = last, text = text, order = #rewriting.changes })
end

local function replace(rewriting, at, text)
  change(rewriting, rewriting.source.at[at], tokens.last_offset(rewriting.source, at), text)
end

local function insert_before(rewriting, at, text)
  change(rewriting, rewriting.source.at[at], rewriting.source.at[at] - 1, text)
end

local function insert_after(rewriting, at, text)
  local last = tokens.last_offset(rewriting.source, at)
  change(rewriting, last + 1, last, text)
end

---Where the last statement of a block starts, or nil if the braces hold an initializer.
local function last_statement(source, open, close)
  local start, at, has_semicolon = open + 1, open + 1, source[close - 1] == ";"
  while at < close - 1 do
    local last = tokens.closing(source, at) or at
    local ends_block = source[at] == "{" and (STATEMENT_WORDS[source[start]] or start == at)
    has_semicolon = has_semicolon or source[at] == ";"
    if source[at] == ";" or ends_block and last < close - 1 then start = last + 1 end
    at = last + 1
  end
  return (has_semicolon or STATEMENT_WORDS[source[start]]) and start or nil
end

---`({ statements; value; })`, unless the parentheses are a macro's, whose argument is then a plain block.
local function statement_expression(rewriting, at)
  local source = rewriting.source
  local macro = rewriting.known[source[at - 1] or ""]
  if macro and macro.longest.parameters then return end
  local close = source[at + 1] == "{" and tokens.closing(source, at + 1)
  local last = close and source[close + 1] == ")" and last_statement(source, at + 1, close)
  if not last then return end
  rewriting.needs_header = true
  insert_after(rewriting, at, "[&]")
  if source[close - 1] == ";" and last < close - 1 and not STATEMENT_WORDS[source[last]] then
    insert_before(rewriting, last, "return (")
    replace(rewriting, close - 1, "), kiln_block_end();")
    replace(rewriting, close, "}().value()")
  else
    replace(rewriting, close, "return kiln_block_end(); }().value()")
  end
end

---`(Type){ values }`
local function compound_literal(rewriting, at)
  local source = rewriting.source
  local close = (at == 1 or BEFORE_LITERAL[source[at - 1]]) and tokens.closing(source, at)
  if not close or close == at + 1 or source[close + 1] ~= "{" then return end
  if source[at - 2] == "operator" or source[at - 3] == "operator" then return end
  for inner = at + 1, close - 1 do
    if not (tokens.is_name(source[inner]) or source[inner] == "::") then return end
  end
  replace(rewriting, at, " ")
  replace(rewriting, close, " ")
  if CLASS_KEYS[source[at + 1]] then replace(rewriting, at + 1, "") end
end

---The last token of the operand that lies next to `at`, in the direction of `step`.
local function operand_end(source, at, step, stops)
  local depth, open_conditions = 0, 0
  while source[at + step] do
    local token = source[at + step]
    if depth == 0 and token == ":" and open_conditions > 0 then
      open_conditions = open_conditions - 1
    elseif depth == 0 and stops[token] then
      break
    elseif depth == 0 and token == "?" then
      open_conditions = open_conditions + 1
    end
    depth, at = depth + (tokens.DEPTH[token] or 0), at + step
  end
  return at
end

---`first ?: second`, which evaluates the first once.
local function omitted_operand(rewriting, at)
  local source = rewriting.source
  if source[at + 1] ~= ":" then return end
  local first, last = operand_end(source, at, -1, BEFORE_OPERAND), operand_end(source, at + 1, 1, AFTER_OPERAND)
  if first == at then return end
  insert_before(rewriting, first, "[&]{ auto &&kiln_first = (")
  replace(rewriting, at, "); return kiln_first ? kiln_first ")
  insert_after(rewriting, last, "; }()")
end

local function literal_value(token)
  local character = token:match("^'([^\\])'$")
  if character then return character:byte() end
  return not token:find("^0%d") and math.tointeger(tonumber(token)) or nil
end

---`case 1 ... 5:`
local function case_range(rewriting, at)
  local source = rewriting.source
  if source[at - 2] ~= "case" or source[at + 2] ~= ":" then return end
  local low, high, labels = literal_value(source[at - 1]), literal_value(source[at + 1]), {}
  if not (low and high and low < high and high - low <= MAX_CASES) then return end
  for value = low + 1, high - 1 do labels[#labels + 1] = (": case %d"):format(value) end
  replace(rewriting, at, table.concat(labels) .. ": case")
end

local function sets_layout(rewriting, first, last)
  local words = {}
  for at = first, last do macros.reach(rewriting.known, rewriting.source[at], words) end
  for _, word in ipairs(LAYOUT_WORDS) do
    if words[word] then return true end
  end
  return false
end

---`struct S { ... } __attribute__((packed))`. NVRTC ignores an attribute there, and would lay the struct out otherwise
---than the host does. It honours one that follows the keyword.
local function trailing_attributes(rewriting, key)
  local source, open = rewriting.source, key + 1
  while source[open] and not source[open]:find("^[{;=)>]$") do
    open = (tokens.closing(source, open) or source[open] == "<" and tokens.closing_angle(source, open) or open) + 1
  end
  local is_parameter = source[key - 1] == "<" or source[key - 1] == "," or source[key - 1] == "enum"
  local at = source[open] == "{" and not is_parameter and tokens.closing(source, open)
  while at and (ATTRIBUTES[source[at + 1]] or rewriting.known[source[at + 1]]) do
    local first, last = at + 1, source[at + 2] == "(" and tokens.closing(source, at + 2) or at + 1
    if sets_layout(rewriting, first, last) then
      insert_after(rewriting, key, " " .. table.concat(source, " ", first, last) .. " ")
      for moved = first, last do replace(rewriting, moved, "") end
    end
    at = last
  end
end

local RULES = {
  ["("] = { statement_expression, compound_literal }, ["?"] = { omitted_operand }, ["..."] = { case_range },
  struct = { trailing_attributes }, class = { trailing_attributes }, union = { trailing_attributes },
}

-- Reading the tokens again takes time, so it is done only where the text has one of these.
local SIGNS = { "%([%s\\]*{", "%?[%s\\]*:", "%.%.%.%s*[%w']", "[^%w_%s][%s\\]*%([%w_: ]+%)[%s\\]*{",
  "return%s*%([%w_: ]+%)%s*{", "#%s*define%s+[%w_]+%s+%([%w_: ]+%)%s*{" }

---@param text string
---@param used table<string, true>
local function may_have_extensions(text, used)
  for _, word in ipairs(LAYOUT_WORDS) do
    if used[word] then return true end
  end
  for _, sign in ipairs(SIGNS) do
    if text:find(sign) then return true end
  end
  return false
end

---@param text string
---@param changes table[]
local function apply(text, changes)
  table.sort(changes, function(a, b)
    if a.first ~= b.first then return a.first < b.first end
    if a.last ~= b.last then return a.last < b.last end
    return a.order < b.order
  end)
  local pieces, from = {}, 1
  for _, each in ipairs(changes) do
    pieces[#pieces + 1], from = text:sub(from, each.first - 1) .. each.text, math.max(from, each.last + 1)
  end
  return table.concat(pieces) .. text:sub(from)
end

---@param text string device code
---@param split kiln.cuda.Split
---@return string text in standard C++
---@return boolean? needs_header it uses kiln_gnu.h
function M.rewrite(text, split)
  if not may_have_extensions(text, split.used) then return text end
  local source, directives = tokens.read(text)
  local sources, rewriting = { source }, { known = split.macros, changes = {} }
  for _, directive in ipairs(directives) do
    local macro = directive[1] == "define" and macros.define({}, directive)
    if macro then table.insert(sources, macro.body) end
  end
  for _, each in ipairs(sources) do
    rewriting.source = each
    for at, token in ipairs(each) do
      for _, rule in ipairs(RULES[token] or {}) do rule(rewriting, at) end
    end
  end
  return apply(text, rewriting.changes), rewriting.needs_header
end

return M
