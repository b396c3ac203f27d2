-- What the subcommands share: their options, their help, and finding the op that an argument names.
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"
local suggest = require "kiln.util.suggest"

local M = {}

---@class kiln.Command
---@field help string starts with its usage line
---@field options table<string, { key: string, takes_value: boolean?, repeats: boolean? }>
---@field run fun(operands: string[], options: table<string, any>): integer?

local SHARED = {
  ["-h"] = { key = "help" }, ["--help"] = { key = "help" },
  ["--sim"] = { key = "sim" }, ["--check"] = { key = "check" }, ["--verbose"] = { key = "verbose" },
}

local misuse_metatable = { __tostring = function(misuse) return misuse.message end }

---Raises the error for a command line that makes no sense.
---@param command kiln.Command
---@param format string
---@param ... any
function M.misuse(command, format, ...)
  local message = format:format(...) .. "\n" .. command.help:match("[^\n]*")
  error(setmetatable({ is_misuse = true, message = message }, misuse_metatable), 0)
end

---@param command kiln.Command
---@param words string[]
---@return string[] operands
---@return table<string, any> options
local function parse(command, words)
  local known, operands, options, index = list.copy(command.options), {}, {}, 1
  for name, option in pairs(SHARED) do known[name] = option end
  while words[index] and words[index] ~= "--" do
    local name, value = words[index]:match("^(%-%-[^=]+)=(.*)")
    name = name or words[index]
    local option = known[name]
    if not name:find("^%-[%a-]") then
      operands[#operands + 1] = name
    elseif not option then
      M.misuse(command, "unknown option '%s'%s", name, suggest.hint(name, known))
    elseif not option.takes_value then
      if value then M.misuse(command, "'%s' takes no value", name) end
      options[option.key] = true
    else
      if not value then index, value = index + 1, words[index + 1] end
      if not value then M.misuse(command, "'%s' needs a value", name) end
      if option.repeats then value = list.append(options[option.key] or {}, { value }) end
      options[option.key] = value
    end
    index = index + 1
  end
  return table.move(words, index + 1, #words, #operands + 1, operands), options
end

---@param name string
---@param words string[]
---@return integer? status
function M.run(name, words)
  local command = require("kiln.cli." .. name)
  local operands, options = parse(command, words)
  if options.help then
    io.stdout:write(command.help)
    return 0
  end
  require("kiln.cli.main").apply(options)
  return command.run(operands, options)
end

---The op in a folder, a Lua file or a source file, or the shipped op of that name.
---@param name string
---@return any op a builder or a module
---@return string folder
function M.find_op(name)
  local kiln, status, script = require "kiln", file.stat(name), name
  if not status then
    local shipped = require("kiln.util.install").find("share/kiln/ops")
    script = ("%s/%s/init.lua"):format(shipped, name:gsub("^kiln%.ops%.", ""))
    if not (shipped and file.stat(script)) then
      local hint = suggest.hint(name, shipped and file.list(shipped) or {})
      error(("'%s' is not a file, a folder or a shipped op%s"):format(name, hint), 0)
    end
  elseif status.is_folder then
    script = name:gsub("/+$", "") .. "/init.lua"
  elseif path.extension(name) ~= "lua" then
    local source = path.absolute(name)
    return kiln.op({ sources = { source }, root = path.folder(source) }), path.folder(source)
  end
  local chunk, problem = require("kiln.source.lua_file").load(script)
  local op = (chunk or error(problem, 0))()
  if getmetatable(op) ~= "kiln.builder" and not require("kiln.load.module").record_of(op or false) then
    error(("%s must return a builder from kiln.op, not %s"):format(script, type(op)), 0)
  end
  return op, path.folder(script)
end

---@param bytes number
---@return string
function M.size(bytes)
  if bytes < 1 << 10 then return ("%d bytes"):format(bytes) end
  if bytes < 1 << 20 then return ("%.1f KiB"):format(bytes / (1 << 10)) end
  return ("%.1f MiB"):format(bytes / (1 << 20))
end

return M
