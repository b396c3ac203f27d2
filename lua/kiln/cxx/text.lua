-- A preprocessed C++ unit as text: where the headers that lead it end, and hints about the module's own code.
-- Declarations come from the compiler's debugging data. That leaves out default arguments, KILN_LEN, unused inline
-- functions and which instances are explicit, so these are spotted here, and the compiler confirms each hint.
local list = require "kiln.util.list"

local M = {}

local CONSTANT_WORDS = list.set [[const constexpr static inline bool char short int long signed unsigned float double
  auto std string string_view]]
local NOT_VARIABLES = list.set [[const constexpr using typedef extern template class struct union enum namespace
  operator thread_local __thread]]
local NOT_FUNCTIONS = list.set "template typedef using"

---@class kiln.cxx.Insertion
---@field at integer in `whole`
---@field text string
---@field is_declaration boolean?
---@field is_lasting boolean? the code that runs needs it too

---@class kiln.cxx.Text
---@field whole string
---@field pieces { file: string, line: integer, marker: integer, first: integer, last: integer, is_own: boolean }[]
---@field own string the module's own code, with its literals and directives blanked
---@field starts { at: integer, piece: table }[] where each of its pieces starts in `own`
---@field leading integer how many pieces come before the first own code
---@field insertions kiln.cxx.Insertion[] what makes the compiler describe more
---@field usings table<string, true> the names that its using-declarations end in
---@field has_inlines boolean? among the free functions
---@field heads table<integer, integer> where a free function's declaration starts in `own`, by where its name does
---@field hints table<string, kiln.cxx.Hint[]> by the name before the list
---@field constants string[] the names of those that are numbers or strings, with their namespaces
---@field variables integer[] where in `own` the declarations start that seem to be of variables, static ones included
---@field explicit string the explicit instantiations
---@field has_initialisers boolean? some struct may give its fields initial values
---@field has_types boolean it may declare classes, enums or constants that no function uses
local Text = {}
Text.__index = Text

---@param whole string
---@param is_own fun(file: string): boolean
---@return table[]
local function split(whole, is_own)
  local pieces, at = {}, whole:sub(1, 2) == "# " and 1 or (whole:find("\n# ", 1, true) or #whole) + 1
  while at <= #whole do
    local line, file, first = whole:match('^# (%d+) "([^\n]*)"[^"\n]*\n?()', at)
    local last = whole:find("\n# ", (first or at + 1) - 1, true) or #whole
    if line then
      pieces[#pieces + 1] =
        { file = file, line = tonumber(line), marker = at, first = first, last = last, is_own = is_own(file) }
    elseif pieces[1] then
      pieces[#pieces].last = last
    end
    at = last + 1
  end
  return pieces
end

local function blank(text)
  return (text:gsub("[^\n]", " "))
end

---@param code string
---@param at integer where a quote is
---@return integer last of the literal
local function literal_end(code, at)
  local quote = code:sub(at, at)
  local delimiter = quote == '"' and code:sub(at - 1, at - 1) == "R" and code:match('^"([^%s()]*)%(', at)
  if delimiter then return select(2, code:find(")" .. delimiter .. '"', at, true)) or #code end
  if quote == "'" and code:sub(math.max(at - 24, 1), at - 1):find("%f[%w_]%d[%w.]*$") then return at end -- as in 1'000
  repeat
    at = code:find("[\\\n" .. quote .. "]", at + 1) or #code
    local is_escape = at < #code and code:sub(at, at) == "\\"
    if is_escape then at = at + 1 end
  until not is_escape
  return at
end

---@param code string
---@return string of the same length
local function without_literals(code)
  local parts, at = {}, 1
  while true do
    local start = code:find("[\"'#]", at)
    parts[#parts + 1] = code:sub(at, (start or 0) - 1)
    if not start then return table.concat(parts) end
    local last = code:sub(start, start) == "#" and (code:find("\n", start, true) or #code) or literal_end(code, start)
    parts[#parts + 1], at = blank(code:sub(start, last)), last + 1
  end
end

---@param at integer in `own`
---@return table piece
---@return integer offset from the piece's start
function Text:piece_at(at)
  local low, high = 1, #self.starts
  while low < high do
    local middle = (low + high + 1) // 2
    if self.starts[middle].at <= at then low = middle else high = middle - 1 end
  end
  return self.starts[low].piece, at - self.starts[low].at
end

---@param at integer in `own`
---@param text string
---@param is_declaration boolean? so it goes before anything else at that place
function Text:insert(at, text, is_declaration)
  local piece, offset = self:piece_at(at)
  table.insert(self.insertions, { at = piece.first + offset, text = text, is_declaration = is_declaration })
end

---@param file string
---@param number integer?
---@return string line of the unit, without its spaces; empty if there is none
function Text:line(file, number)
  local parts = {}
  for _, piece in ipairs(self.pieces) do
    local is_file = piece.file == file or piece.file:sub(-#file - 1) == "/" .. file
    local at = is_file and number and number >= piece.line and piece.first
    for _ = piece.line + 1, at and number or 0 do at = (self.whole:find("\n", at, true) or piece.last) + 1 end
    if at and at <= piece.last then parts[#parts + 1] = self.whole:match("^[^\n]*", at) end
  end
  return (table.concat(parts):gsub("%s", ""))
end

---@param head string a statement
---@param scopes string[]
function Text:note_constant(head, scopes)
  local words, name = head:match("^([%w_%s*:]-)([%a_][%w_]*)%s*=")
  if not (words and words:find("%f[%w_]const") and words:find("[%s*]$")) then return end
  for word in words:gmatch("[%w_]+") do
    if not CONSTANT_WORDS[word] and not word:find("_t$") then return end
  end
  for index = #scopes, 1, -1 do name = scopes[index] ~= "" and scopes[index] .. "::" .. name or name end
  table.insert(self.constants, name)
end

---@param head string a statement, up to its body if it has one
---@return boolean
local function may_be_variable(head)
  local words = head:match("^[^=]*"):gsub("%b<>", " "):gsub("%b[]", ""):gsub("%(%s*(%*[^()]*)%)%s*%b()", "%1")
  for word in words:gmatch("[%w_]+") do
    if NOT_VARIABLES[word] then return false end
  end
  return not words:find("(", 1, true) and words:find("[%w_][%s*&]+[%a_]") ~= nil
end

---Looks at how each statement at namespace scope starts.
function Text:read_statements()
  local own, at, explicit, scopes = self.own, 1, {}, {}
  while true do
    local stop = own:find("[;{}]", at)
    if not stop then break end
    local start, word = own:match("^%s*()([%w_]*)", at)
    local head = own:sub(start, stop - 1)
    local is_scope = head:find("^[%w%s]-%f[%w_]namespace%f[^%w_]") or head:find("^extern%s*$")
    if word == "template" and not head:find("^template%s*<") then explicit[#explicit + 1] = head end
    local is_inline = (word == "inline" or word == "constexpr") and not is_scope and own:sub(stop, stop) == "{"
    if is_inline and (head:find("^[^=]*%(") or head:find("operator")) then
      self.has_inlines = true
      self:insert(start, "__attribute__((used)) ")
    end
    local before, name_at = head:match("^([^(=]-[%s*&>])()[%a_][%w_]*%s*%(")
    if before and not NOT_FUNCTIONS[word] and not before:find("::%s*$") then self.heads[start + name_at - 1] = start end
    local has_body = own:sub(stop, stop) == "{" and not is_scope
    local outline = head:gsub("%b()", "")
    for _, kind in ipairs({ "class", "struct", "union", "enum" }) do
      self.has_types = self.has_types or outline:find("%f[%w_]" .. kind .. "%f[^%w_]") ~= nil
    end
    self.has_types = self.has_types or outline:find("%f[%w_]const.*=") ~= nil
    self:note_constant(head, scopes)
    if word ~= "static" and may_be_variable(head) then table.insert(self.variables, start) end
    if own:sub(stop, stop) == "}" then table.remove(scopes) end
    if own:sub(stop, stop) == "{" and is_scope then scopes[#scopes + 1] = head:match("namespace%s+([%w_:]+)") or "" end
    at = (has_body and select(2, own:find("^%b{}", stop)) or stop) + 1
    if has_body and word == "struct" and own:sub(stop + 1, at - 1):find("[={]") then self.has_initialisers = true end
  end
  self.explicit = table.concat(explicit, "\n")
  for start, head in own:gmatch("%f[%w_]static%s+()([^;{}]*)") do
    if may_be_variable(head) then table.insert(self.variables, start) end
  end
end

function Text:sort_insertions()
  table.sort(self.insertions, function(a, b)
    return a.at < b.at or a.at == b.at and a.is_declaration == true and not b.is_declaration
  end)
end

---clang would split or shrink a variable that only it can see, unless it is `used`.
function Text:keep_variables()
  for _, start in ipairs(self.variables) do
    self:insert(start, "__attribute__((used)) ")
    self.insertions[#self.insertions].is_lasting = true
  end
  self:sort_insertions()
end

---@param whole string
---@param is_own fun(file: string): boolean takes a name as a line marker spells it
---@return kiln.cxx.Text
function M.read(whole, is_own)
  local text = { whole = whole, pieces = split(whole, is_own), starts = {}, insertions = {}, has_types = false }
  text.constants, text.heads, text.hints, text.usings = {}, {}, {}, {}
  text.variables = {}
  local codes, size = {}, 0
  for index, piece in ipairs(text.pieces) do
    local code = piece.is_own and whole:sub(piece.first, piece.last) or ""
    if code:find("%S") then
      text.leading = text.leading or index - 1
      codes[#codes + 1], text.starts[#codes + 1], size = code, { at = size + 1, piece = piece }, size + #code
    end
  end
  text.own, text.leading = without_literals(table.concat(codes)), text.leading or 0
  setmetatable(text, Text):read_statements()
  text:read_hints()
  for name in text.own:gmatch("%f[%w_]using%s[^;=(]*::%s*([^;:]-)%s*;") do text.usings[name:gsub("%s", "")] = true end
  text:sort_insertions()
  return text
end

---The headers that come before any code of the module's own, with nothing that names the module.
---@return string
function Text:leading_headers()
  local parts = {}
  for index = 1, self.leading do
    local piece = self.pieces[index]
    if (self.whole:find("%S", piece.first) or math.huge) <= piece.last then
      parts[#parts + 1] = ('# %d "%s" 3\n'):format(piece.line, piece.file)
      parts[#parts + 1] = self.whole:sub(piece.first, piece.last)
    end
  end
  return table.concat(parts)
end

---What to compile. Without the leading headers their markers stay, so that the nesting of files does.
---@param code string the unit as the compiler may see it, which has everything where `whole` has it
---@param omits_headers boolean
---@param has_insertions boolean? all of them, and not only those that last
---@return string
function Text:code(code, omits_headers, has_insertions)
  local parts, at = {}, 1
  for index = 1, omits_headers and self.leading or 0 do
    local piece = self.pieces[index]
    parts[index], at = code:sub(piece.marker, piece.first - 1), piece.last + 1
  end
  for _, insertion in ipairs(self.insertions) do
    if has_insertions or insertion.is_lasting then
      parts[#parts + 1], at = code:sub(at, insertion.at - 1) .. insertion.text, insertion.at
    end
  end
  return table.concat(parts) .. code:sub(at)
end

---For when the compiler refuses the insertions.
function Text:drop_insertions()
  self.insertions = {}
  for _, hints in pairs(self.hints) do
    for _, hint in ipairs(hints) do hint.probe = nil end
  end
end

---A list of parameters that has defaults or lengths.
---@class kiln.cxx.Hint
---@field file string
---@field line integer
---@field count integer
---@field is_claimed boolean? by a method
---@field probe string? a variable that points to a function with these parameters, so the compiler says whose they are
---@field required integer
---@field names string[] "" for one that has none
---@field lengths table<integer, string>
---@field defaults table<integer, string>
---@field bounds table<integer, string> of those that are declared as arrays; "" unless it is a literal

local function fill(group)
  return ("_"):rep(#group - 1) .. " "
end

---A template's arguments, unless the brackets are operators in two defaults, as in `a = 1 << 2, b = 8 >> 1`.
local function blank_arguments(group)
  if not group:find(",[^,]*[^=!<>]=[^=]") then return blank(group) end
  return "<" .. group:sub(2):gsub("%b<>", blank_arguments)
end

---@param parameters string without its parentheses
---@return kiln.cxx.Hint?
---@return string? bare the parameters without their defaults and lengths
local function read_parameters(parameters)
  local hint = { count = 0, names = {}, lengths = {}, defaults = {}, bounds = {} }
  local flat = parameters:gsub("%b()", fill):gsub("%b{}", blank):gsub("%b[]", blank):gsub("%b<>", blank_arguments)
  local bare = {}
  for first, last in (flat .. ","):gmatch("()[^,]*(),") do
    ---@cast first any
    local index, equals = hint.count + 1, flat:sub(first, last - 1):find("%f[=!<>+*/|&^%%-]=%f[^=]")
    local declared = parameters:sub(first, equals and first + equals - 2 or last - 1)
    local length = declared:match("__kiln_len%s*(%b())")
    hint.count, hint.lengths[index] = index, length and length:match("^%(%s*(.-)%s*%)$")
    bare[index] = declared:gsub("__kiln_len%s*%b()", ""):gsub("%s", " ")
    hint.names[index] = bare[index]:gsub("%b[]", ""):match("([%a_][%w_]*)%s*$") or ""
    local bound = declared:match("^[%w_%s:]*[%w_]%s+[%a_][%w_]*%s*%[%s*([^%]]*)%]")
    hint.bounds[index] = bound and (bound:match("^(%d+)%s*$") or "")
    hint.defaults[index] = equals and parameters:sub(first + equals, last - 1)
    hint.required = hint.required or equals and index - 1
  end
  if not (hint.required or next(hint.lengths) or next(hint.bounds)) then return nil end
  hint.required = hint.required or hint.count
  return hint, table.concat(bare, ",")
end

function Text:read_hints()
  local found, own = self.hints, self.own
  local counted = {} -- the place and the line of the last hint
  for at, name, open in own:gmatch("()%f[%w_\128-\255]([%w_\128-\255]+)%s*()%(") do
    ---@cast at any
    ---@cast open any
    if name == "operator" and own:find("^%(%s*%)%s*%(", open) then
      name, open = "operator()", own:find("%(", open + 1)
    end
    local parameters = own:match("^%b()", open)
    local hint, bare
    if parameters and (parameters:find("[=[]") or parameters:find("__kiln_len", 1, true)) and name ~= "for" then
      hint, bare = read_parameters(parameters:sub(2, -2))
    end
    if hint and bare then
      if self.heads[at] and (next(hint.lengths) or next(hint.defaults)) and not bare:find("%f[%w_]auto%f[^%w_]") then
        hint.probe = "kiln_glue_probe_" .. at
        self:insert(self.heads[at], ("__attribute__((used)) static void (*%s)(%s); "):format(hint.probe, bare), true)
      end
      local piece, offset = self:piece_at(at)
      if counted.piece ~= piece then counted = { piece = piece, at = at - offset, line = piece.line } end
      counted.at, counted.line = at, counted.line + select(2, own:sub(counted.at, at):gsub("\n", ""))
      hint.file, hint.line = piece.file, counted.line
      found[name] = found[name] or {}
      table.insert(found[name], hint)
    end
  end
end

return M
