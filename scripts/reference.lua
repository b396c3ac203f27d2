-- Writes the reference from the annotations in lua/kiln/api/, as a page, as LuaLS definitions and as the REPL's help.
--
--   lua5.4 scripts/reference.lua               rewrites docs/reference.md
--   lua5.4 scripts/reference.lua --print       prints that page
--   lua5.4 scripts/reference.lua --share DIR   writes DIR/types/kiln.lua and DIR/help.txt, as the build does
local root = arg[0]:match("^(.*)scripts/reference%.lua$")
package.path = root .. "scripts/?.lua;" .. package.path
local sections = require("reference.read").sections(root)
local write = require "reference.write"

local function save(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

if arg[1] == "--share" then
  save(arg[2] .. "/types/kiln.lua", write.definitions(sections))
  save(arg[2] .. "/help.txt", write.help(sections))
elseif arg[1] == "--print" then
  io.write(write.page(sections))
else
  assert(not arg[1], "usage: lua5.4 scripts/reference.lua [--print | --share DIR]")
  save(root .. "docs/reference.md", write.page(sections))
end
