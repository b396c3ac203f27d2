-- What a recorded function depends on when it calls code that the trace cannot follow: Lua's libraries, Kiln, and
-- other C. A C function that is not known to give the same results each time is refused.
local listing = require "kiln.graph.listing"
local replay = require "kiln.core.replay"
local standard = require "kiln.util.standard"

local M = {}

---@alias kiln.CallRule fun(reads: kiln.Reads, callee: function, ...)

---@type kiln.CallRule
local function reads_nothing() end

---@type kiln.CallRule
local function reads_first(reads, _, holder) reads:read_any_field(holder) end

---@type kiln.CallRule
local function reads_class(reads, _, holder)
  if type(holder) == "table" then reads:read_class(holder) end
end

---Only one that outlives the function is refused, since the function makes the others afresh.
---@type kiln.CallRule
local function draws_on_itself(reads, callee) reads.iterators[callee] = true end

---@type kiln.CallRule
local function draws_on_first(reads, _, thread)
  if type(thread) == "thread" then reads.iterators[thread] = true end
end

---@param name string?
---@param advice string?
---@return kiln.CallRule
local function refusal(name, advice)
  return function(reads, callee)
    local why = ("takes a value from outside the function (%s)"):format(advice or "pass it in a tensor")
    reads.recorder:refuse(name or reads.names[callee] or "a C function", why)
  end
end

---@param rule kiln.CallRule
---@param names string
---@param rules table<string, kiln.CallRule>
local function assign(rule, names, rules)
  for name in names:gmatch("%S+") do rules[name] = rule end
end

-- The functions of Lua's libraries, by their own names or else by their library's. Output is no part of a result.
---@type table<string, kiln.CallRule>
local RULES = {
  next = function(reads, _, holder) reads:read_entries(holder) end,
  rawlen = function(reads, _, holder) reads:read_length(holder) end,
  rawget = function(reads, _, holder, key)
    if type(holder) == "table" then reads:read_raw(holder, key) end
  end,
  setmetatable = function(reads, callee, holder, metatable)
    reads_class(reads, callee, holder)
    if type(metatable) == "table" then reads:read_metamethods(metatable, reads:name_of(holder)) end
  end,
  require = function(reads, _, name)
    if type(name) ~= "string" then return end
    local loaded = debug.getregistry()._LOADED
    reads.required[name] = true
    if type(loaded[name]) == "table" and not reads.names[loaded[name]] then reads:meet(loaded[name], name) end
  end,
  collectgarbage = function(reads, callee, option)
    if option ~= nil and option ~= "collect" and option ~= "step" then refusal("collectgarbage")(reads, callee) end
  end,
  ["string.gsub"] = function(reads, _, _, _, replacements) reads:read_any_field(replacements) end,
  ["math.random"] = refusal("math.random", "use kiln.rand or kiln.randint"),
  ["math.randomseed"] = refusal("math.randomseed", "use kiln.seed"),
}
assign(reads_nothing, [[assert error ipairs load pcall print rawequal rawset select tonumber type warn xpcall
  string math utf8 table.pack os.difftime debug.traceback debug.getinfo debug.getregistry io.write io.flush io.type
  file.write file.flush file.close file.__close file.__tostring]], RULES)
assign(reads_class, "pairs tostring getmetatable debug.getmetatable", RULES)
assign(reads_first, "table", RULES)
assign(draws_on_first, "coroutine", RULES)

-- Kiln's functions that tell the time, or the state of the process.
local UNSTEADY = { "info", "now", "poll", "time_evaluator", "tune" }

---@return table<any, kiln.CallRule> by the address of a C function's code, or by one of Kiln's functions itself
local function list_rules()
  local registry, rules = debug.getregistry(), {}
  local function add(fn, rule) rules[replay.code_of(fn) or fn] = rule end
  local function add_library(prefix, library)
    for key, fn in next, library or {} do
      local name = ("%s.%s"):format(prefix, key)
      if replay.code_of(fn) then add(fn, RULES[name] or RULES[prefix] or refusal(name)) end
    end
  end
  local loaded, files = registry._LOADED or {}, registry["FILE*"]
  for name in pairs(standard.FUNCTIONS) do
    local own, hosts = _ENV[name], rawget(loaded._G or {}, name) -- a host may have its own `print` or `dofile`
    for _, fn in next, { own, hosts } do add(fn, RULES[name] or refusal(name)) end
  end
  for prefix, library in next, { string = string, table = table, math = math, utf8 = utf8, os = os, debug = debug,
    coroutine = coroutine, io = loaded.io, file = files } do
    add_library(prefix, library)
  end
  add_library("file", files and files.__index)
  add_library("string", debug.getmetatable("")) -- arithmetic on strings
  add_library("coroutine", loaded.coroutine) -- the command has its own, which Ctrl-C can reach
  for _, library in ipairs { coroutine, loaded.coroutine } do add(library.wrap(type), draws_on_itself) end
  add((""):gmatch(""), draws_on_itself)
  add(utf8.codes(""), reads_nothing)
  add(utf8.codes("", true), reads_nothing)
  add(ipairs({}), function(reads, _, holder, index) reads:read_field(holder, math.type(index) and index + 1) end)
  local kiln = require "kiln"
  add(getmetatable(kiln.empty({}, "uint8", "cpu").shape).__index, reads_nothing)
  for _, name in ipairs(UNSTEADY) do rules[kiln[name]] = refusal("kiln." .. name) end
  rules[kiln.cuda.memory] = refusal("kiln.cuda.memory")
  return rules
end

local rules = list_rules()

---@param fn function
---@return kiln.CallRule?
local function rule_for(fn)
  return rules[fn] or rules[replay.code_of(fn)]
end

---@param metatable table?
---@return boolean
local function is_kilns_class(metatable)
  local name = metatable and (rawget(metatable, "__metatable") or rawget(metatable, "__name"))
  return type(name) == "string" and name:find("^kiln%.") ~= nil
end

---Whether a C closure's first upvalue is of a kind that Kiln's have.
---@param value any
---@return boolean
local function is_kilns_upvalue(value)
  local kind, metatable = type(value), debug.getmetatable(value)
  if kind == "function" then return listing.is_kilns(debug.getinfo(value, "S")) end
  if kind == "table" then return is_kilns_class(value) end
  return kind == "userdata" and (not metatable or is_kilns_class(metatable))
end

---Whether a C function is Kiln's. A host or Lua may be linked into one file with Kiln, so the address alone does not
---tell. Each of Kiln's has an upvalue of Kiln's, or is public, or is a method of one of its objects.
---@param callee function
---@param first any its first argument
---@return boolean
local function is_kilns_c(callee, first)
  if not replay.may_be_kilns(callee) then return false end
  local _, upvalue = debug.getupvalue(callee, 1)
  if is_kilns_upvalue(upvalue) then return true end
  local class = debug.getmetatable(first)
  for _, functions in ipairs { require "kiln", require("kiln").cuda, is_kilns_class(class) and class or nil } do
    for _, fn in next, functions do
      if rawequal(fn, callee) then return true end
    end
  end
  return false
end

---Kiln may read all of a table that it is given. What follows a function is for that function, as in kiln.no_grad.
---@type kiln.CallRule
local function reads_arguments(reads, _, ...)
  local arguments = table.pack(...)
  for position = 1, arguments.n do
    local value = arguments[position]
    if type(value) == "table" then reads:read_deeply(value) end
    if type(value) == "function" then
      local info = debug.getinfo(value, "S")
      if info.what ~= "C" and not listing.is_kilns(info) then return end
      if rule_for(value) then
        return M.note_call(reads, value, nil, table.unpack(arguments, position + 1, arguments.n))
      end
    end
  end
end

---@param reads kiln.Reads
---@param callee function
---@param go_between function? the C function that makes the call for the script
---@param ... any the arguments
function M.note_call(reads, callee, go_between, ...)
  local passes_on = go_between and rule_for(go_between)
  if go_between and (not passes_on or passes_on == RULES.require) then return end -- it is at its own work
  local rule = rule_for(callee)
  if not rule then
    local is_foreign = replay.code_of(callee) and not is_kilns_c(callee, (...))
    rule = is_foreign and refusal() or reads_arguments
  end
  rule(reads, callee, ...)
end

return M
