-- Reading the user's Lua files. Every way into Kiln compiles them here, so that all accept the same files.
local encoding = require "kiln.util.encoding"
local file = require "kiln.core.file"

local M = {}

local SOURCE = "%s is C, C++ or CUDA, not Lua; load it with kiln.load { sources = ... }, or .load in the REPL"
local HEADER = "%s is a header, not Lua; #include it from C or CUDA"
local NOT_LUA = {
  c = SOURCE, cc = SOURCE, cpp = SOURCE, cxx = SOURCE, cu = SOURCE, h = HEADER, hh = HEADER, hpp = HEADER, cuh = HEADER,
}

---Lua gives only the number of a byte that is not ASCII, and the character is often invisible.
---@param problem string a syntax error
---@return string
function M.explain(problem)
  if (tonumber(problem:match("near '<\\(%d+)>'$")) or 0) < 128 then return problem end
  return problem .. "; that character is not ASCII: look for a no-break space, a curly quote or an accent"
end

---As the stock interpreter does, it skips a byte-order mark and a first line that starts with #.
---@param bytes string
---@param source string the chunk's name, with its @ or =
---@param ... any the mode and the environment, as for `load`
---@return function? chunk
---@return string? problem
function M.compile(bytes, source, ...)
  local name = source:sub(2)
  local problem = encoding.refuse_utf16(bytes, name)
  if problem then return nil, problem end
  local code = encoding.without_mark(bytes)
  -- The first line's end stays, so that line numbers hold, unless bytecode follows it.
  local start = code:match("^#[^\r\n]*\n()\27") or code:match("^#[^\r\n]*()")
  local chunk, syntax_error = load(start and code:sub(start) or code, source, ...)
  if chunk then return chunk end
  local advice = NOT_LUA[require("kiln.util.path").extension(name)]
  return nil, advice and advice:format(name) or M.explain(syntax_error --[[@as string]])
end

---From the host's read callback, or else the disk.
---@param name string
---@return string? bytes
---@return string? problem
function M.read(name)
  local bytes = file.read_virtual(require("kiln.util.path").absolute(name))
  if bytes then return bytes end
  return file.read(name)
end

---@param name string
---@return function? chunk
---@return string? problem
function M.load(name)
  local bytes, problem = M.read(name)
  if not bytes then return nil, problem end
  return M.compile(bytes, "@" .. name)
end

local function serve_loadfile()
  local stock = _G.loadfile
  local function load_file(name, ...)
    local bytes = type(name) == "string" and M.read(name)
    if bytes then return M.compile(bytes, "@" .. name, ...) end
    return stock(name, ...) -- which reads standard input, or words the failure as scripts expect
  end
  _G.loadfile = load_file
  _G.dofile = function(name)
    local chunk, problem = load_file(name)
    return (chunk or error(problem, 0))()
  end
end

local function serve_require()
  local stock = package.searchers[2]
  package.searchers[2] = function(module)
    local stem = { ["?"] = module:gsub("%.", "/") }
    for template in tostring(package.path):gmatch("[^;]+") do
      local name = template:gsub("%?", stem)
      local bytes = M.read(name)
      if bytes then
        local chunk, problem = M.compile(bytes, "@" .. name)
        if chunk then return chunk, name end
        error(("error loading module '%s' from file '%s':\n\t%s"):format(module, name, problem), 0)
      end
    end
    return stock(module) -- which lists the places that were tried
  end
end

---Makes `require`, `loadfile` and `dofile` read Lua files as `M.load` does. It is only for a state that Kiln has made.
function M.serve_loaders()
  serve_require()
  serve_loadfile()
end

return M
