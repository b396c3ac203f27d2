-- COFF objects, DLLs and archives. Each is read whole, or refused in Kiln's own words.
local archives = require "kiln.object.archive"
local coff = require "kiln.object.pe.coff"
local import_libraries = require "kiln.object.pe.import_library"
local libraries = require "kiln.object.pe.library"
local pe = require "kiln.object.pe"

local function read_object(object)
  object:globals({}, {})
  object:find_state()
  object:data("value")
  for _, section in ipairs(object.sections) do
    assert(section.is_zeroed or #object:contents(section) == section.size, "a section has another size")
  end
  local notes = libraries.notes(object, 1)
  assert(#pe.read(object:with_symbols(notes)).symbols == #object.symbols + #notes, "symbols are lost")
  pe.read(object:renamed("private_", { other = "renamed" }, { get = "get", value = "value" }))
  pe.read(object:weakened(select(2, object:globals({}, {}))))
  pe.read(pe.mend_merged(object.bytes))
end

local function read(bytes)
  if bytes:find("^!") then return archives.members(bytes), import_libraries.read(bytes) end
  local file = pe.read(bytes)
  if coff.is_object(bytes) then return read_object(file) end
  pe.extent(bytes)
  pe.soname(bytes)
  file:loaded_words()
  require("kiln.object.pe.runtime").list(file, { "value", "get" })
end

return function(bytes)
  local ok, problem = pcall(read, bytes)
  assert(ok or problem:find("^it is "), problem)
end
