-- Holds the command, the settings, the headers' names and the Python package's to released.lua.
local released = require "interface.released"
local support = require "support"

local function set(text, pattern)
  local found = {}
  for word in text:gmatch(pattern or "%S+") do found[word] = true end
  return found
end

local function run(...)
  return support.run({ "env", "-C", support.folder(), support.kiln, ... }).output
end

local function listed_options(help)
  local found = {}
  for line in help:gmatch("\n  (%-.-)  ") do
    for option in line:gmatch("%-%-?%a[%a-]*") do found[option] = true end
  end
  for option in help:match("[^\n]*"):gmatch("%[(%-%-[%a-]+)") do found[option] = true end
  return found
end

local function search(pattern, ...)
  local command = { "grep", "-rhoE", pattern }
  for _, folder in ipairs({ ... }) do command[#command + 1] = support.source_dir .. "/" .. folder end
  return support.run(command).output
end

describe("the command", function()
  it("has the released options", function()
    assert.same(set(released.options), listed_options(run("--help")))
    for option in pairs(set(released.options)) do -- it stops at the first word that it does not know
      assert.is_nil(run(option, "--never-released", "--never-released"):find("'" .. option .. "'", 1, true), option)
    end
    assert.matches("unknown option '--never-released'", run("--never-released"), 1, true)
  end)

  it("has the released subcommands, with their options", function()
    local names = set(run("--help"):match("\ncommands:(.*)"), "\n  (%l+)")
    for name, options in pairs(released.subcommands) do
      assert.is_true(names[name], name)
      names[name] = nil
      assert.same(set(options), listed_options(run(name, "--help")))
      for option in pairs(set(options)) do
        assert.matches("unknown option '--never-released'", run(name, option, "1", "--never-released"), 1, true)
      end
    end
    assert.same({}, names)
    for action in pairs(set(released.cache_actions)) do
      assert.equal(0, support.run({ support.kiln, "cache", action }).status, action)
    end
  end)

  it("has the released REPL commands", function()
    local help = support.run({ "sh", "-c", 'echo .help | "$0"', support.kiln }).output
    assert.same(set(released.repl_commands), set("\n" .. help, "\n%s*(%.%l+)"))
  end)

  it("has what saved scripts call, and gives scripts nothing else", function()
    local code = [[
      for _, names in ipairs { _G, package.loaded, package.preload } do
        for name in pairs(names) do print(name) end
      end]]
    local names = set(run("-e", 'kiln.load { c = "int f;", compiler = "tcc" }' .. code))
    for name in pairs(set(support.run({ "lua5.4", "-E", "-e", code }).output)) do names[name] = nil end
    assert.same(set("kiln kiln.repl"), names)
    assert.same(set(released.saved_script_calls),
      set(run("-e", 'for name in pairs((require "kiln.repl")) do print(name) end')))
  end)

  it("runs a script that the first release's REPL saved", function()
    local result = support.run({ "env", "-C", support.source_dir .. "/tests/data/sessions", support.kiln,
      "version1.lua" })
    assert.same({ status = 0, output = "42\n2\tloaded\n14\n" }, result)
  end)

  it("runs saved scripts with a kernel, and with C++", function()
    local reason = require("support.ops").lacks("cuda")
    if reason then return pending(reason) end
    local sessions = support.source_dir .. "/tests/data/sessions/"
    assert.equal("tensor({9.0}, float32, cuda:0, shape [1])\n9\n]]\n", run(sessions .. "version1_cuda.lua"))
    assert.equal("12\n", run(sessions .. "version1_cxx.lua"))
  end)
end)

describe("the headers", function()
  it("have the released names, and otherwise only private ones", function()
    local names = {}
    for _, header in ipairs({ "kiln.h", "op.h", "reference.h", "stream.h" }) do
      local code = support.read(support.source_dir .. "/src/include/kiln/" .. header):gsub("/%*.-%*/", "")
      for name in code:gmatch("#define ([%w_]+)") do assert.matches("^kiln_", name:lower()) end
      for name in code:gmatch("%f[%w_][Kk][Ii][Ll][Nn]_[%w_]+") do
        names[name] = not (name:lower():find("^kiln_internal_") or name:find("_H$")) or nil
      end
    end
    assert.same(set(released.c_names), names)
  end)

  it("have the released names of C++", function()
    local lines = { "#include <kiln/tensor.hpp>" }
    for name in released.cxx.names:gmatch("%S+") do lines[#lines + 1] = ("using kiln::%s;"):format(name) end
    for name in released.cxx.dtypes:gmatch("%S+") do
      lines[#lines + 1] = ("static_assert(sizeof kiln::Dtype::%s);"):format(name)
    end
    for class, members in pairs(released.cxx.members) do
      local used = members:gsub("%S+", "using " .. class .. "::%0;")
      lines[#lines + 1] = ("struct Has%s : %s { %s };"):format(class, class, used)
    end
    local source = support.write(support.folder() .. "/names.cpp", table.concat(lines, "\n"))
    assert.same({ status = 0, output = "" },
      support.run({ "g++", "-std=c++17", "-fsyntax-only", "-I" .. support.source_dir .. "/src/include", source }))
  end)
end)

describe("the Python package", function()
  local function source(name) return support.read(support.source_dir .. "/python/kiln/" .. name) end

  -- The parameters of a `def`, without their types and defaults.
  local function parameters(text, name)
    local declared = assert(text:match("\ndef " .. name .. "(%b())"), name)
    return (declared:gsub("%b[]", ""):gsub("= %b()", ""):gsub("[:=][^,)]*", ""):gsub("%s", ""):gsub(",%)", ")"))
  end

  it("has the released names, and each function its parameters", function()
    for file, listed in pairs(released.python) do
      local text = source(file)
      assert.same(set((listed:gsub("%b()", ""))), set(text:match("\n__all__ = (%b[])"), "[%w_]+"), file)
      for module in text:gmatch("\nfrom %.(_%l+) import") do text = text .. source(file:gsub("__init__", module)) end
      for name, given in listed:gmatch("([%w_]+)(%b())") do
        assert.equal(given:gsub("%s", ""), parameters(text, name), name)
      end
    end
  end)
end)

describe("the settings", function()
  local page = support.read(support.source_dir .. "/docs/compatibility.md")

  it("in the environment are the released ones, and are documented", function()
    local read = set(search('"KILN_[A-Z_]+"', "src", "lua", "python"), "[%u_]+")
    for name in pairs(read) do -- the same spelling serves C macros, and what Kiln passes to its own children
      if name:find("^KILN_INTERNAL_") or name:find("^KILN_SCALAR_") then read[name] = nil end
    end
    for macro in pairs(set("KILN_CUDA_VERSION KILN_INLINE KILN_LEN")) do read[macro] = nil end
    assert.same(set(released.variables), read)
    for name in pairs(read) do assert.matches("`" .. name .. "`", page) end
  end)

  it("of the build are all there, and are documented", function()
    local present = set(search("KILN_[A-Z_]+", "CMakeLists.txt", "cmake"))
    for name in pairs(set(released.cmake_options)) do
      assert.is_true(present[name], name)
      assert.matches("`" .. name .. "`", page)
    end
    for name in pairs(set(search("option.KILN_[A-Z_]+|KILN_[A-Z_]+ [^ ]+ CACHE", "CMakeLists.txt", "cmake"),
      "KILN_[%u_]+")) do
      assert.matches("`" .. name .. "`", page) -- as released, or as private
    end
  end)
end)
