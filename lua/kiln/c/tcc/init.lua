-- The first tier: a request compiled in memory by TinyCC.
local caches = require "kiln.build.cache"
local declarations = require "kiln.c.declarations"
local glue_writer = require "kiln.c.glue"
local library = require "kiln.core.library"
local list = require "kiln.util.list"
local macros = require "kiln.c.declarations.macros"
local path = require "kiln.util.path"
local requests = require "kiln.c.request"
local snapshots = require "kiln.source.snapshot"
local target = require "kiln.target"
local tinycc = require "kiln.core.tinycc"
local toolchain = require "kiln.build.toolchain"
local units = require "kiln.core.unit"

local M = {}

---Why TinyCC did not give code.
---@class kiln.Refusal
---@field messages string? its errors
---@field reason string? or what it would have got wrong
---@field is_final boolean? a limit was passed, so no other compiler should try
---@field unbalanced string? the unit whose brackets do not balance
---@field undeclared table<integer, string>? by unit, the first call to an undeclared function

local SYSTEM_DIRS = list.append({ "/<kiln>/tinycc/include/first", "/<kiln>/tcc/include" }, target.INCLUDE_DIRS,
  { "/<kiln>/tinycc/include/last" })
local STANDARD_OPTIONS = { ["99"] = "", ["11"] = " -std=c11" }
local LIBRARY_HEADERS = "kiln.c.tcc.library_headers"
local UNDECLARED_CALLS = "kiln.c.undeclared_calls"

---@type table<string, string> by a compiler's identity, once kiln.c.tcc.enumerators has asked it
local enum_options = {}

local function ignore() end

---@param request kiln.Request
---@param source kiln.UnitSource
---@param extra table[] gains the headers that the snapshot could not foresee
---@param forced string[]? more headers to include first
---@param is_whole boolean? it keeps the declarations of system headers that it does not use
---@return string? text
---@return kiln.Refusal?
local function preprocess(request, source, extra, forced, is_whole)
  local snapshot, standard = request.snapshot, request.flags.standard or "gnu17"
  local links_library = request.shared[1] ~= nil
  local function complete(name)
    return path.absolute(name, path.folder(source.path))
  end
  local function read(name)
    local text = snapshot.files[name] ---@type string?
    if not text and links_library and toolchain.is_system_header(name) then
      return require(LIBRARY_HEADERS).read_adapted(name)
    elseif not text then
      text = snapshots.read(name)
      extra[#extra + 1] = text and caches.dependency(name)
    end
    if text and links_library then text = require(LIBRARY_HEADERS).adapt(text) end
    return text and text .. "\n"
  end
  local options = target.GNU_MACRO_FLAGS .. (STANDARD_OPTIONS[standard:match("%d+$")] or " -std=c17")
  if standard:find("^c") then options = options .. " -D__STRICT_ANSI__ " .. target.STRICT_MACRO_FLAGS end
  local own_text = requests.unit_text(request, source, forced)
  if links_library then own_text = require(LIBRARY_HEADERS).adapt(own_text) end
  local job = {
    options = options, include_dirs = list.append({}, snapshot.include_dirs, request.system_dirs),
    system_dirs = SYSTEM_DIRS, read = read, complete = complete, reads_all = links_library, units = { own_text },
  }
  if not (is_whole or source.headers) and own_text:find("include", 1, true) then
    require("kiln.c.tcc.header_records").offer(job, request)
  end
  local text, messages, past_limit = tinycc.preprocess(job)
  if not text then return nil, { messages = messages, is_final = past_limit } end
  return text
end

---A unit with all that its headers declare.
---@param request kiln.Request
---@param source kiln.UnitSource
---@return string? text
---@return kiln.Refusal?
function M.preprocess(request, source)
  return preprocess(request, source, {}, nil, true)
end

---@param request kiln.Request
---@param texts string[]
---@param resolve (fun(name: string): lightuserdata?)?
---@param is_replaceable boolean? the second tier may take over
---@return table job
local function compile_job(request, texts, resolve, is_replaceable)
  local options = { "-std=c11", target.STRICT_MACRO_FLAGS, request.check and "-b" or "" }
  if not (request.compiler and toolchain.is_clang(request.compiler)) then table.insert(options, "-fargs-from-right") end
  if request.compiler then table.insert(options, enum_options[request.compiler.identity] or "-fask-enumerators") end
  return {
    options = table.concat(options, " "), units = texts, read = ignore, resolve = resolve,
    is_replaceable = is_replaceable,
  }
end

---Scans each unit, and reads its declarations.
---@param request kiln.Request
---@param texts string[]
---@param scanned kiln.Unit[] gains the units, for the caller to close
---@return kiln.Declarations[]?
---@return kiln.Refusal?
local function read_units(request, texts, scanned)
  local found = {}
  for index, source in ipairs(request.sources) do
    local text, expansions = macros.cut(texts[index])
    local unit, problem, past_limit = units.scan(text, false)
    if not unit then return nil, { messages = problem, is_final = past_limit, unbalanced = text } end
    scanned[index], found[index] = unit, declarations.read(unit, source, request, expansions)
    local reason = request.shared[1] and require(LIBRARY_HEADERS).check(request.snapshot, found[index].included)
    if reason then return nil, { reason = reason } end
  end
  return found
end

---@param parser kiln.Parser
---@param index integer
---@param request kiln.Request
---@param variables kiln.Inventory[] gains the unit's
---@return string text of the unit, with the questions about its variables
local function with_questions(parser, index, request, variables)
  local inventory, insertions = require("kiln.c.state.inventory").take(parser, index, request)
  variables[index] = inventory
  return require("kiln.c.join.outline").insert(parser.unit:text(), insertions)
end

local closes_units = {
  __close = function(scanned)
    for _, unit in ipairs(scanned) do getmetatable(unit).__close(unit) end
  end,
}

---@param request kiln.Request
---@param texts string[] preprocessed
---@param resolve fun(name: string): lightuserdata?
---@param left_out table
---@param is_replaceable boolean
---@param window kiln.Window? with one, it also lists its variables
---@return table? code
---@return kiln.Refusal?
local function compile(request, texts, resolve, left_out, is_replaceable, window)
  local scanned <close> = setmetatable({}, closes_units)
  local found, refusal = read_units(request, texts, scanned)
  if not found then return nil, refusal end
  local interface, glues, symbols, whole = glue_writer.new_interface(), {}, {}, {}
  local variables = window and {}
  for index, unit in ipairs(scanned) do
    glues[index] = glue_writer.write(interface, found[index], ("%s%d_"):format(request.prefix, index), left_out)
    local text, data_symbols = glues[index]:finish()
    whole[index] = (variables and with_questions(found[index].parser, index, request, variables) or unit:text()) .. text
    list.append(symbols, data_symbols)
  end
  for _, entry_table in ipairs(interface.tables) do symbols[#symbols + 1] = entry_table.symbol end
  for _, item in pairs(interface.items) do symbols[#symbols + 1] = not item.entry and item.symbol or nil end
  local job = compile_job(request, whole, resolve, is_replaceable)
  if window then job.lowest, job.highest = window.lowest, window.highest end
  local code, messages, past_limit = tinycc.link(job, symbols)
  if not code and messages:find("compilers differ on the type of this enum", 1, true)
    and not enum_options[request.compiler.identity] then
    enum_options[request.compiler.identity] = require("kiln.c.tcc.enumerators").option(request)
    return compile(request, texts, resolve, left_out, is_replaceable, window)
  elseif window and not (code or past_limit) then -- the questions may be what it refuses
    code, refusal = compile(request, texts, resolve, left_out, is_replaceable)
    if code and is_replaceable then return nil, { reason = "TinyCC cannot list its variables" } end
    return code, refusal
  end
  local undeclared = {}
  for index, text in ipairs(messages:find("implicit declaration", 1, true) and whole or {}) do
    local own_messages = whole[2] and select(2, tinycc.link(compile_job(request, { text }, resolve), {})) or messages
    undeclared[index] = require(UNDECLARED_CALLS).first(own_messages, found[index])
  end
  if not code or next(undeclared) then
    local errors = next(undeclared) and messages:gsub("warning: implicit", "error: implicit") or messages
    return nil, { messages = errors, is_final = past_limit, undeclared = next(undeclared) and undeclared }
  end
  for _, glue in ipairs(glues) do
    glue:learn(function(symbol, size) return library.bytes(code.symbols[symbol], size) end)
  end
  code.interface, code.texts, code.preprocessed, code.variables = interface, whole, texts, variables
  return code
end

---@param request kiln.Request
---@param resolve fun(name: string): lightuserdata?
---@param log fun(format: string, ...)
---@param is_replaceable boolean the second tier may take over
---@param window kiln.Window? where it must lie, if it is to use the variables of earlier code
---@return table? code what kiln.core.tinycc.link gives, with `interface`, `texts` and `dependencies`
---@return kiln.Refusal?
function M.build(request, resolve, log, is_replaceable, window)
  local texts, extra, left_out = {}, {}, {}
  for index, source in ipairs(request.sources) do
    local text, refusal = preprocess(request, source, extra)
    if not text then return nil, refusal end
    texts[index] = text
  end
  local code, refusal = compile(request, texts, resolve, left_out, is_replaceable, window)
  local without_headers = refusal and refusal.undeclared and refusal or nil
  if without_headers then
    for index in pairs(without_headers.undeclared) do
      texts[index] = preprocess(request, request.sources[index], extra, require(UNDECLARED_CALLS).HEADERS)
      if not texts[index] then return nil, refusal end
    end
    code, refusal = compile(request, texts, resolve, left_out, is_replaceable, window)
  end
  while refusal and glue_writer.leave_out(left_out, refusal.messages or "", log) do
    code, refusal = compile(request, texts, resolve, left_out, is_replaceable, window)
  end
  if refusal and refusal.unbalanced and not refusal.is_final then -- TinyCC tells better where a bracket is missing
    local text = refusal.unbalanced:gsub("__kiln_len%s*%b()", "")
    local _, messages = tinycc.link(compile_job(request, { text }, resolve), {})
    refusal.messages = messages:find("error") and messages or refusal.messages
  end
  if code then code.dependencies = extra end
  return code, refusal and (without_headers or refusal) -- a clash with a header that nobody asked for would puzzle
end

---The same sources again with its `variables`, for reading the compiler's answers. It must never run.
---@param request kiln.Request
---@param code table
---@return table?
function M.probe(request, code)
  local function resolve()
    return code.base
  end
  local texts, variables = {}, {}
  for index, text in ipairs(code.preprocessed) do
    local unit <close> = assert(units.scan((macros.cut(text)), false))
    local parser = require("kiln.c.declarations.parser").new(unit, false, request.flags.char_is_unsigned)
    texts[index] = with_questions(parser, index, request, variables)
  end
  local probe = tinycc.link(compile_job(request, texts, resolve), {})
  if probe then probe.variables = variables end
  return probe
end

---The same code as an object file with debugging data.
---@param request kiln.Request
---@param code table
---@param object_path string
---@return boolean?
function M.write_debug_object(request, code, object_path)
  local job = compile_job(request, code.texts, nil, code.room ~= nil)
  job.options = job.options .. " -g"
  return (tinycc.make_object(job, object_path))
end

return M
