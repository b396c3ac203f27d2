-- Compilers differ on the type of A in `enum { A, B = 0x80000000 }`, and the first tier must follow the system's. Few
-- sources have such an enum, so the compiler is asked only when TinyCC meets one, and its answer is cached.
local caches = require "kiln.build.cache"
local file = require "kiln.core.file"
local list = require "kiln.util.list"
local requests = require "kiln.c.request"
local tasks = require "kiln.build.task"

local M = {}

local PROBE = "enum { SMALL, LARGE = 0x100000000 };\nint is_wide[sizeof SMALL == sizeof LARGE ? 1 : -1];\n"

---@param request kiln.Request which has a compiler
---@return string option for TinyCC
function M.option(request)
  local compiler, cache = assert(request.compiler), requests.cache(request)
  local key = caches.key({ "enumerators", compiler.identity })
  local answer = cache:get(key)
  if not answer then
    local scratch <close> = tasks.scratch()
    local source = scratch.path .. "/probe.c"
    assert(file.write(source, PROBE))
    local command = list.append({}, compiler.command, { "-std=gnu17", "-w", "-fsyntax-only", source })
    local ok, output = tasks.start(request.name):run(command, {})
    answer = { is_wide = ok and output == "" } -- a host that reaps children hides the status
    cache:put(key, answer)
  end
  return answer.is_wide and "-fwide-enumerators" or ""
end

return M
