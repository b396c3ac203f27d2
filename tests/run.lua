-- Runs spec files under busted, inside the kiln command: build/kiln tests/run.lua tests/AREA/NAME_spec.lua
--
-- Each run gets a scratch folder with its own cache, and the simulator unless KILN_CUDA is set.
local root = arg[0]:match("^(.*)tests/run%.lua$")
package.path = root .. "tests/?.lua;" .. root .. "tests/?/init.lua;" .. package.path
local support = require "support"

if not os.getenv("KILN_TEST_SCRATCH") then
  local scratch = support.run({ "mktemp", "-d", "-t", "kiln-test.XXXXXX" }).output:match("[^\n]+")
  local command = support.command({ arg[-1], table.unpack(arg, 0) }, {
    KILN_TEST_SCRATCH = scratch,
    KILN_CACHE_DIR = scratch .. "/cache",
    KILN_CUDA = os.getenv("KILN_CUDA") or "sim",
  })
  local _, how, status = os.execute(command)
  support.run({ "rm", "-rf", scratch })
  os.exit(how == "exit" and status or 1)
end

local file <close> = io.open(arg[-1])
support.kiln = file and support.run({ "realpath", arg[-1] }).output:match("[^\n]+") or arg[-1]
support.build_dir = support.kiln:match("^(.*)/")
support.source_dir = support.run({ "realpath", root .. "." }).output:match("[^\n]+")

table.insert(arg, 1, "--output=support.report")
table.insert(arg, 1, "--no-auto-insulate")
require("busted.runner")({ standalone = false })
