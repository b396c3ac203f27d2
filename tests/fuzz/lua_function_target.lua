-- The reader of Lua's bytecode, by which graphs and remote calls find what a function uses. An input is Lua source,
-- which is compiled and never run. Each global that it finds must be spelled in the source.
local bytecode = require "kiln.util.bytecode"

return function(source)
  local _, compiled = xpcall(load, tostring, source, "", "t", {}) -- Lua's own limits are no findings
  if not compiled then return end
  bytecode.find_strings(compiled)
  for name in pairs(bytecode.find_globals(compiled, 1)) do
    assert(source:find(name, 1, true) or source:find("[\\\r\n]"), name)
  end
end
