-- Small C programs that embed Kiln and link exported static libraries.
local support = require "support"

local M = {}

-- Builds one from its source and more arguments for the compiler. Gives a function that runs it with one argument and
-- returns what it prints, or else nil and the reason to skip the test.
function M.link(source, arguments)
  local libkiln = support.build_dir .. (support.is_windows and "/kiln.dll" or "/libkiln.so")
  if support.sanitized() or not support.exists(libkiln) then
    return nil, "there is no libkiln without sanitizers to link a host with"
  end
  local folder = support.folder({ ["host.c"] = source })
  local command = { "cc", folder .. "/host.c", "-I" .. support.source_dir .. "/src/include", table.unpack(arguments) }
  for _, word in ipairs({ "-L" .. support.build_dir, "-lkiln", support.is_windows and "-llua54" or "-llua5.4",
    "-Wl,--gc-sections,-s,-rpath," .. support.build_dir, "-o", folder .. "/host" }) do
    command[#command + 1] = word
  end
  local linked = support.run(command)
  assert(linked.status == 0, linked.output)
  return function(argument)
    local environment = { PATH = support.is_windows and support.build_dir or nil }
    local result = support.run({ folder .. "/host", argument }, environment)
    assert(result.status == 0, result.output)
    return result.output
  end
end

return M
