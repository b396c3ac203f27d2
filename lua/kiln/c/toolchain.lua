-- The machine's C tools: the system compiler, and where headers and libraries live. Nothing here starts a program.
local fields = require "kiln.load.fields"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local path = require "kiln.util.path"

local M = {}

M.INCLUDE_DIRS = { "/usr/local/include", "/usr/include/x86_64-linux-gnu", "/usr/include" }
M.LIBRARY_DIRS = { "/usr/local/lib", "/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib" }

---@class kiln.Compiler
---@field command string[] its path, and any words that came with it
---@field identity string changes when it is replaced
---@field is_clang boolean

---@type { setting: string?, command: string[]? }
local last = {}

---@param setting string
---@return string[]?
local function resolve(setting)
  local whole = path.which(setting) -- a path may hold spaces
  local command = whole and { whole } or fields.split_words(setting)
  for index, word in ipairs(command) do -- "ccache gcc" names two programs
    local found = word:sub(1, 1) ~= "-" and path.which(word)
    if index == 1 and not found then return nil end
    command[index] = found or word
  end
  return command[1] and command
end

---$KILN_CC, else $CC, else cc.
---@return kiln.Compiler?
---@return string? reason why there is none
function M.compiler()
  local variable, setting
  for _, name in ipairs({ "CC", "KILN_CC" }) do
    if (os.getenv(name) or "") ~= "" then variable, setting = name, os.getenv(name) end
  end
  local key = (setting or "cc") .. "\0" .. (os.getenv("PATH") or "")
  if last.setting ~= key or not last.command then last = { setting = key, command = resolve(setting or "cc") } end
  if not last.command then
    if variable then
      return nil, ("there is no system compiler: %s is '%s', which was not found"):format(variable, setting)
    end
    return nil, "there is no system compiler: 'cc' is not on PATH; install gcc, or set KILN_CC"
  end
  local parts = {}
  for index, word in ipairs(last.command) do
    local status = word:sub(1, 1) == "/" and file.stat(word)
    parts[index] = status and ("%s %d %d"):format(file.real_path(word), status.size, status.modified_ns) or word
  end
  local identity = table.concat(parts, "\n")
  return { command = last.command, identity = identity, is_clang = identity:find("clang", 1, true) ~= nil }
end

---@param name string as after -l
---@param folders string[]
---@return string? path of a shared library, else of an archive
function M.find_library(name, folders)
  local exact = name:match("^:(.*)")
  for _, folder in ipairs(folders) do
    local stem = folder .. "/lib" .. name
    local candidates = exact and { folder .. "/" .. exact } or { stem .. ".so", stem .. ".a" }
    -- A small .so may be a linker script, and a machine without the -dev package has only the numbered name.
    local status = file.stat(candidates[1])
    if not exact and (not status and not file.stat(candidates[2]) or status and status.size < 1024) then
      candidates = list.append(path.glob(stem .. ".so.*"), candidates)
    end
    for _, candidate in ipairs(candidates) do
      if file.stat(candidate) then return candidate end
    end
  end
  return nil
end

return M
