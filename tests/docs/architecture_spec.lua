-- Holds the source to the direction of dependencies that docs/architecture.md gives.
local support = require "support"

-- From the bottom up. A folder may use those in the layers before its own.
local C_LAYERS = {
  "include", "base", "os", "arch", "sim object fault scan", "tinycc tensor remote", "cuda", "cudart", "bind",
  "host", "cli",
}
local BIND_LAYERS = {
  "core", "tensor", "files", "call", "cxx", "cuda", "cudart", "replay", "remote", "build", "install",
}
local LUA_LAYERS = {
  "target", "util", "ctypes object source", "build", "autograd", "cxx", "c cuda", "launchers", "load", "formats tensor",
  "ship reload timing graph", "remote", "api host", "init", "repl", "cli",
}

local function is_module(name)
  local stem = support.source_dir .. "/lua/kiln/" .. name:gsub("%.", "/")
  local file <close> = io.open(stem .. ".lua") or io.open(stem .. "/init.lua")
  return file ~= nil
end

local function search(pattern, folder)
  return support.run({ "env", "-C", support.source_dir .. "/" .. folder, "grep", "-rE", pattern }).output
end

local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do set[word] = true end
  return set
end

local function ranks_of(layers)
  local rank = {}
  for level, folders in ipairs(layers) do
    for folder in folders:gmatch("%S+") do rank[folder] = level end
  end
  return rank
end

---Fails if a name leads back to itself. Returns the names that it has seen.
local function check_no_circle(needs)
  local state = {}
  local function visit(name, path)
    assert(state[name] ~= "open", "a circle: " .. path)
    if state[name] then return end
    state[name] = "open"
    for _, needed in ipairs(needs[name] or {}) do visit(needed, path .. " > " .. needed) end
    state[name] = "done"
  end
  for name in pairs(needs) do visit(name, name) end
  return state
end

---Each #include of Kiln's C. The headers that are only embedded for users' code are left out.
local function includes()
  local found = {}
  for file, mark, header in search("^ *# *include", "src"):gmatch('([^:\n]+): *# *include *([<"])([^>"]+)[^\n]*') do
    local is_embedded = file:find("^%l+/include/") or file:find("^include/kiln/.*/") or file:find("^tinycc/libc/")
    if file:find("%.[ch]$") and not is_embedded then
      found[#found + 1] = {
        file = file, folder = file:match("^%l+"), header = header, is_own = mark == '"',
        text = file .. " includes " .. header,
      }
    end
  end
  assert(#found > 500)
  return found
end

local function is_platform(path)
  return path:find("^os/.*/") or path:find("^arch/.*/")
end

describe("dependencies point one way", function()
  it("among the folders of C", function()
    local rank = ranks_of(C_LAYERS)
    for _, include in ipairs(includes()) do
      local from, to = include.folder, include.header:match("^(%l+)/")
      assert(rank[from], from .. " has no place among the layers")
      if include.is_own and to ~= from then
        assert(rank[to] and rank[to] < rank[from] and to ~= "sim", include.text)
      end
      if include.is_own and is_platform(include.header) then
        assert(to == from and is_platform(include.file), include.text)
      end
    end
  end)

  it("among the headers of C", function()
    local needs = {}
    for _, include in ipairs(includes()) do
      needs[include.file] = needs[include.file] or {}
      if include.is_own then table.insert(needs[include.file], include.header) end
    end
    assert.equal("done", check_no_circle(needs)["base/error.h"])
  end)

  it("among the folders of src/bind, and among its files, where a .c and its .h are one", function()
    local rank, needs = ranks_of(BIND_LAYERS), {}
    for _, include in ipairs(includes()) do
      local from, to = include.file:match("^bind/(.*)%."), include.header:match("^bind/(.*)%.")
      if from and to and from ~= to then
        local own_rank = assert(rank[from:match("^[^/]+")], from .. " has no place among the layers")
        assert(rank[to:match("^[^/]+")] <= own_rank, include.text)
        needs[from] = needs[from] or {}
        table.insert(needs[from], to)
      end
    end
    assert.equal("done", check_no_circle(needs)["call/call"])
  end)

  it("among the folders of Lua, wherever a module is named", function()
    local rank, count = ranks_of(LUA_LAYERS), 0
    for line, from in search("[\"']kiln\\.", "lua/kiln"):gmatch("(([%l_]+)[^\n]*)") do
      assert(rank[from], from .. " has no place among the layers")
      for name, to in line:gmatch("[\"']kiln%.(([%l_]+)[%l_.]*)[\"']") do
        if to ~= from and is_module(name) then
          count = count + 1
          assert(rank[to], to .. " has no place among the layers")
          assert.is_true(rank[to] < rank[from], line)
        end
      end
    end
    assert.is_true(count > 100)
  end)

  it("among the Lua modules that are required at the top of a file", function()
    local needs = {}
    for path, needed in search('^local .* = require[ (]"', "lua"):gmatch('([%w_/]+)%.lua:[^"]*"([^"]*)"') do
      local name = path:gsub("/init$", ""):gsub("/", ".")
      needs[name] = needs[name] or {}
      table.insert(needs[name], needed)
    end
    assert.equal("done", check_no_circle(needs)["kiln.load.loader"])
  end)
end)

it("only the platforms' folders in src/os and src/arch include the system's headers", function()
  -- Standard C, without the signals, threads, clocks and locales that src/os provides.
  local anywhere = set_of([[assert.h ctype.h errno.h fenv.h float.h inttypes.h limits.h math.h setjmp.h stdalign.h
    stdarg.h stdatomic.h stdbool.h stddef.h stdint.h stdio.h stdlib.h string.h tgmath.h wchar.h kiln/kiln.h kiln/op.h
    kiln/reference.h kiln/internal/node.h]])
  local lua = "lua.h lauxlib.h lualib.h "
  local libraries = {
    base = "xxhash.h", object = "elf.h", tinycc = "libtcc.h", bind = lua .. "zlib.h", host = lua, cli = lua,
  }
  for _, include in ipairs(includes()) do
    if not (include.is_own or is_platform(include.file)) then
      assert(anywhere[include.header] or set_of(libraries[include.folder] or "")[include.header], include.text)
    end
  end
end)

it("no C of the library's tests for a system or a processor outside src/os, src/arch and src/object", function()
  -- Users' compilers read the headers in src/include, and TinyCC those in src/tinycc.
  local exempt = { "^os/", "^arch/", "^object/", "^include/", "^tinycc/%l+/.*%.h$", "%.patch$" }
  local names = "_WIN(32|64)|_MSC_VER|__(MINGW|GLIBC|linux|unix|APPLE|x86_64|aarch64|AVX|SSE|ARM_)"
  local found = search("^ *# *(el)?if.*(" .. names .. ")", "src")
  assert.matches("arch/clones.h", found, 1, true)
  for name, line in found:gmatch("([^:\n]*):([^\n]*)") do
    local is_exempt = false
    for _, pattern in ipairs(exempt) do is_exempt = is_exempt or name:find(pattern) ~= nil end
    assert(is_exempt, name .. ": " .. line)
  end
end)

it("the bindings of tensors and of calls name no device but the CPU", function()
  assert.equal("", search("[Cc][Uu][Dd][Aa]", "src/bind/tensor"))
  assert.equal("", search("[Cc][Uu][Dd][Aa]", "src/bind/call"))
end)

describe("only one place in Lua knows", function()
  ---Each line of code under lua/kiln that has one of the patterns, outside the files whose paths start as given.
  local function offenders(patterns, ...)
    local found = {}
    for name, line in search(".", "lua/kiln"):gmatch("([^:\n]*):([^\n]*)") do
      local is_exempt, code = false, (" " .. line):gsub(" %-%-[ -].*", "")
      for _, start in ipairs({ ... }) do is_exempt = is_exempt or name:sub(1, #start) == start end
      for _, pattern in ipairs(is_exempt and {} or patterns) do
        if code:find(pattern) then found[#found + 1] = name .. ":" .. line end
      end
    end
    return found
  end

  it("the operating system and the processor", function()
    local spellings = {
      "/usr%f[%A]", "/proc/", "/opt/", "/dev/", "/tmp%f[%A]", "[Ll]inux", "%f[%l]unix", "%f[%w][Xx]86",
      "amd64", "aarch64",
      "%.so%f[%W]", '%.[ao]"', "%%%.%[[ao]+%]", "%-fPIC", '"%-shared', "%-Wl,", "%-march", "%-rpath", '"%-lm"',
      "%-lstdc", '"HOME"', '"XDG_', "LD_LIBRARY_PATH", "%f[%w]long = %d", 'long double"%] = %d', "wchar_t = { %d",
      "AVX", 'getenv.*"%[^:%]',
    }
    local exempt = {
      "c/flags.lua", "cuda/flags.lua", "cuda/source/known_headers.lua", -- they recognise what users write anywhere
      "ship/wasm.lua", -- it is for a target of its own
      "object/file.lua", -- it names the system that a foreign file is for
      "object/pe/coff.lua", -- it reads one processor's objects on any system
    }
    local only_advice = { "`nvcc -c -Xcompiler -fPIC`", "  -o, --output FILE", "  --cpu NAME" }
    local function is_advice(line)
      for _, text in ipairs(only_advice) do
        if line:find(text, 1, true) then return true end
      end
      return false
    end
    for _, line in ipairs(offenders(spellings, "target", table.unpack(exempt))) do assert(is_advice(line), line) end
    assert.is_true(#offenders(spellings, table.unpack(exempt)) > 30)
  end)

  it("what a language keeps in an export", function()
    local spellings = { ':part%("', "stored%.%l*_?cuda", '"kiln%.cuda%.', "left_out%.%u", "node%.cuda" }
    for _, line in ipairs(offenders(spellings, "ship/languages/")) do assert(not line:find("^ship/"), line) end
  end)

  it("which languages there are, when a module is loaded or reloaded", function()
    for _, line in ipairs(offenders({ ':part%("', '"kiln%.c%.', '"kiln%.cuda%.' }, "load/loader.lua")) do
      assert(not (line:find("^load/") or line:find("^reload/")), line)
    end
  end)

  it("the layout of object files", function()
    local spellings = {
      "127ELF", "!<ar", "%.info [&>]", "section%.flags", '"^?%%?%.eh_frame', '"^?%%?%.got', '"%.stab', "pushsection",
    }
    assert.same({}, offenders(spellings, "object/"))
    assert.is_true(#offenders(spellings) >= #spellings)
  end)
end)

it("every language implements the whole of a Part", function()
  local function text_of(name) return support.read(support.source_dir .. "/lua/kiln/" .. name .. ".lua") end
  local interface, languages = text_of("load/module"):match("@class kiln.Part\n(.-)\n\n"), 0
  for module in text_of("load/loader"):gmatch('module = "kiln%.([%l.]+)"') do
    local text = text_of(module:gsub("%.", "/"))
    for method in interface:gmatch("@field ([%l_]+) fun") do
      assert(text:find("Part[.:]" .. method .. "%f[^%w_]"), module .. " lacks " .. method)
    end
    languages = languages + 1
  end
  assert.is_true(languages >= 2)
end)

it("exports know every language that loads, so that none is silently left out", function()
  local function rows_of(folder)
    local names = {}
    for name in search("^  \\{ name = .*module = ", folder):gmatch('name = "([^"]*)"') do names[#names + 1] = name end
    return names
  end
  assert.is_true(#rows_of("lua/kiln/load") >= 2)
  assert.same(rows_of("lua/kiln/load"), rows_of("lua/kiln/ship/languages"))
end)
