-- The DWARF of an object file. An input is the bytes of .debug_abbrev, .debug_info, .debug_str and .debug_line, with
-- "\255\255\255" between them.
-- What binds C++ from it may raise on types that make no sense, and the module then says so; but it must end.
local debug_info = require "kiln.object.debug_info"
local declarations = require "kiln.cxx.declarations"
local glue_writer = require "kiln.c.glue"
local texts = require "kiln.cxx.text"

local TEXT = '# 1 "a.cpp"\nint add(int a, int b = 2); struct S { using Base::get; int i = 1; }; \z
  template class Box<int>;'
local EVERY_SYMBOL = setmetatable({}, { __index = function(_, name) return name and { name = name } end })

local function bind(info)
  local interface = glue_writer.new_interface()
  interface.cxx = { classes = {}, notes = {}, problems = {}, aliases = {}, undefined = {} }
  declarations.read({
    info = info, text = texts.read(TEXT, function() return true end), interface = interface, symbols = EVERY_SYMBOL,
    taken = {}, is_own = function(entry) return entry.file == 1 end,
  })
end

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
  if not info then return end
  xpcall(bind, tostring, info)
  visit(info, info.root, 0)
end

return function(bytes)
  pcall(read, bytes)
end
