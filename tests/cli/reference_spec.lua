local kiln = require "kiln"
local support = require "support"

describe("the reference", function()
  it("is up to date; `lua5.4 scripts/reference.lua` rewrites it", function()
    local fresh = support.run({ support.kiln, support.source_dir .. "/scripts/reference.lua", "--print" }).output
    assert.is_true(fresh == support.read(support.source_dir .. "/docs/reference.md"))
  end)

  it("describes every public name, and the definitions declare each", function()
    local help = support.read(support.build_dir .. "/share/kiln/help.txt")
    local definitions = support.read(support.build_dir .. "/share/kiln/types/kiln.lua")
    assert(load(definitions, "definitions", "t", {}))()
    for prefix, names in pairs({ ["kiln."] = kiln, ["kiln.cuda."] = kiln.cuda }) do
      for name in pairs(names) do
        local pattern = (prefix .. name):gsub("%.", "%%.")
        assert.matches("\n  %S", help:match("\f" .. pattern .. "\n([^\f]*)") or name)
        assert.is_truthy(definitions:find("\n" .. pattern .. " = ") or definitions:find("\nfunction " .. pattern
          .. "%("), name)
      end
    end
    for name in definitions:gmatch("\n%-%-%-@[^\n]-(kiln%.%u%a*)") do
      assert.is_truthy(definitions:find("@class " .. name .. "%f[%W]") or definitions:find("@alias " .. name .. " "),
        name)
    end
  end)

  it("lists only methods that tensors have", function()
    local tensor, count = kiln.ones({ 1 }), 0
    for name in support.read(support.build_dir .. "/share/kiln/help.txt"):gmatch("\fTensor:([%w_]+)") do
      assert.is_function(tensor[name], name)
      count = count + 1
    end
    assert.is_true(count > 15)
  end)
end)
