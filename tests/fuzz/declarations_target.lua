-- All that reads C or C++ text on the way to a module, short of the compilers. No text may make any of it raise.
local declarations = require "kiln.c.declarations"
local glue_writer = require "kiln.c.glue"
local inventories = require "kiln.c.state.inventory"
local library_headers = require "kiln.c.tcc.library_headers"
local macros = require "kiln.c.declarations.macros"
local outlines = require "kiln.c.join.outline"
local type_names = require "kiln.c.declarations.type_names"
local types = require "kiln.ctypes"
local units = require "kiln.core.unit"

local REQUEST = { snapshot = { files = { ["/main.c"] = "" } }, flags = {} }
local SOURCES = { { language = "c" }, { language = "c", headers = {} }, { language = "c++" } }

local function follow_state(parser, source)
  local request = { snapshot = REQUEST.snapshot, sources = { source, source }, prefix = "glue_" }
  outlines.add(outlines.new(), parser.unit, 1, request)
  outlines.named_text(parser.unit, true, (select(2, inventories.take(parser, 1, request))))
end

local function bind(text, source, expansions)
  local unit <close> = units.scan(text, source.language == "c++")
  if not unit then return end
  local found, interface = declarations.read(unit, source, REQUEST, expansions), glue_writer.new_interface()
  local glue = glue_writer.write(interface, found, "glue_", {})
  glue:finish()
  glue:learn(function(_, size) return ("\4\0\0\0\0\0\0\0"):rep(size // 8 + 1):sub(1, size) end)
  assert(#unit:text(true) == #text)
  if source.language == "c" then follow_state(found.parser, source) end
  for name, item in pairs(interface.items) do
    if item.is_function and item.type then types.prototype(name, item.type) end
  end
  type_names.assemble(text:match("[^\n]*"), interface.named)
end

return function(bytes)
  local names = {}
  macros.collect(bytes, names)
  macros.probes(names)
  library_headers.check({ order = { "/library.h" }, files = { ["/library.h"] = bytes } }, {})
  local text, expansions = macros.cut(bytes)
  for _, source in ipairs(SOURCES) do bind(text, source, expansions) end
end
