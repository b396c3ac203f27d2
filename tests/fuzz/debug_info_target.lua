-- The DWARF of an object file. An input is the bytes of .debug_abbrev, .debug_info, .debug_str and .debug_line, with
-- "\255\255\255" between them.
local debug_info = require "kiln.object.debug_info"

local function visit(info, entry, depth)
  for _, child in ipairs(depth < 100 and info:children(entry) or {}) do
    info:at(child.type)
    visit(info, child, depth + 1)
  end
end

local function read(bytes)
  local object, parts = { sections = {} }, (bytes .. "\255\255\255"):gmatch("(.-)\255\255\255")
  for index, name in ipairs({ "abbrev", "info", "str", "line" }) do
    object.sections[index] = { name = ".debug_" .. name, bytes = parts() or "" }
  end
  function object.contents(_, section) return section.bytes end
  function object.relocations() return next, {} end
  local info = debug_info.read(object)
  if info then visit(info, info.root, 0) end
end

return function(bytes)
  pcall(read, bytes)
end
