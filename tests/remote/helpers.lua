-- What the specs of remote machines share.
local kiln = require "kiln"
local support = require "support"

local M = {}

-- The command for a far side with its own cache. It is given none of this side's folders, so it has only what is sent.
function M.command(cache, environment)
  local words = { "env", "-C", "/", "KILN_CUDA=sim", "KILN_CACHE_DIR=" .. (cache or support.folder()) }
  for _, setting in ipairs(environment or {}) do words[#words + 1] = setting end
  return table.move({ support.kiln, "serve" }, 1, 2, #words + 1, words)
end

function M.open(options, cache, environment)
  options = options or {}
  options.command, options.name = M.command(cache, environment), options.name or "box"
  return kiln.remote(options)
end

-- Lua code that opens such a machine as `box`, for a script in another process.
function M.opening()
  local words = M.command()
  for index, word in ipairs(words) do words[index] = ("%q"):format(word) end
  return ('local box <close> = kiln.remote { name = "box", command = { %s } }\n'):format(table.concat(words, ", "))
end

function M.process_id(box)
  return box:run(function() return assert(io.open("/proc/self/stat")):read("n") end)
end

-- Whether a process ends within a few seconds. One that nobody has reaped has ended.
function M.ends(id)
  for _ = 1, 200 do
    local status <close> = io.open(("/proc/%d/stat"):format(id))
    if not status or (status:read("a") or ") Z"):find("%) Z") then return true end
    os.execute("sleep 0.05")
  end
  return false
end

return M
