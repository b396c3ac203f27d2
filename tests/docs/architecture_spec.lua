-- Holds the source to the direction of dependencies that docs/architecture.md gives.
local support = require "support"

local MAY_INCLUDE = {
  base = "", sim = "", include = "", os = "object base", arch = "object os base", object = "os base",
  fault = "arch os base", scan = "base", tinycc = "fault arch os base", tensor = "os base",
  cuda = "tensor object os base",
  bind = "lua cuda tensor tinycc scan fault object arch os base",
  host = "lua bind cuda tensor tinycc scan fault object arch os base",
  cli = "lua host bind cuda tensor tinycc scan fault object arch os base",
}

-- From the bottom up. A folder may use those on the lines above its own.
local LUA_LAYERS = {
  "target", "util", "ctypes object source", "build", "c cuda", "load", "autograd formats tensor", "ship reload timing",
  "api host", "init", "repl", "cli",
}

local function is_module(name)
  local stem = support.source_dir .. "/lua/kiln/" .. name:gsub("%.", "/")
  local file <close> = io.open(stem .. ".lua") or io.open(stem .. "/init.lua")
  return file ~= nil
end

local function search(pattern, folder)
  return support.run({ "env", "-C", support.source_dir .. "/" .. folder, "grep", "-rE", pattern }).output
end

describe("dependencies point one way", function()
  it("among the folders of C", function()
    local lines, count = search("^#include", "src"):gsub("<laux", "<lua"), 0
    for line, from, to in lines:gmatch('((%l+)/[^\n]-#include [<"](%l+)[^\n]*)') do
      to = to:find("^lua") and "lua" or line:find(to .. "/[%w_/]+%.h") and MAY_INCLUDE[to] and to
      if to and to ~= from then
        count = count + 1
        assert.truthy(MAY_INCLUDE[from]:find("%f[%l]" .. to .. "%f[%L]"), line)
      end
    end
    assert.is_true(count > 0)
  end)

  it("among the folders of Lua, wherever a module is named", function()
    local rank, count = {}, 0
    for level, folders in ipairs(LUA_LAYERS) do
      for folder in folders:gmatch("%S+") do rank[folder] = level end
    end
    for line, from in search('"kiln\\.', "lua/kiln"):gmatch("(([%l_]+)[^\n]*)") do
      assert(rank[from], from .. " has no place among the layers")
      for name, to in line:gmatch('"kiln%.(([%l_]+)[%l_.]*)"') do
        if to ~= from and is_module(name) then
          count = count + 1
          assert.is_true(rank[to] < rank[from], line)
        end
      end
    end
    assert.is_true(count > 100)
  end)

  it("among the Lua modules that are required at the top of a file", function()
    local needs, state = {}, {}
    for path, needed in search('^local .* = require[ (]"', "lua"):gmatch('([%w_/]+)%.lua:[^"]*"([^"]*)"') do
      local name = path:gsub("/init$", ""):gsub("/", ".")
      needs[name] = needs[name] or {}
      table.insert(needs[name], needed)
    end
    local function visit(name)
      assert.not_equal("open", state[name], name .. " requires itself")
      if state[name] then return end
      state[name] = "open"
      for _, needed in ipairs(needs[name] or {}) do visit(needed) end
      state[name] = "done"
    end
    for name in pairs(needs) do visit(name) end
    assert.equal("done", state["kiln.load.loader"])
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
