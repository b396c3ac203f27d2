-- A short stretch of each kind of generated C. compare.lua runs longer ones, and repeats a case by its seed.
local comparison = require "tinycc.generator.comparison"
local support = require "support"

local function mismatches(kind, count)
  local found = {}
  comparison.run(1, count, { kind }, function(case) found[#found + 1] = comparison.describe(case) end)
  return table.concat(found, "\n")
end

describe("TinyCC agrees with the system compiler on generated", function()
  for _, kind in ipairs(comparison.KINDS) do
    it(kind, function() assert.equal("", mismatches(kind, 60)) end)
  end
end)

describe("the comparison", function()
  it("lists every kind", function()
    local files = support.run({ "ls", support.source_dir .. "/tests/tinycc/generator/kinds" }).output
    assert.equal(table.concat(comparison.KINDS, ".lua\n") .. ".lua\n", files)
  end)

  for problem, only_on_tinycc in pairs({
    ["got line 3: 2, and wanted line 5: 1"] = "SEE(2);",
    ["segmentation fault"] = "*(volatile int *)0 = 0;",
    ["refused by tcc"] = "_Thread_local static int n;",
  }) do
    it("reports " .. problem, function()
      package.loaded["tinycc.generator.kinds.planted"] = function(w)
        w:open_test()
        w:add("#ifdef __TINYC__\n%s\n#endif\nSEE(1); SEE(1); }", only_on_tinycc)
      end
      assert.matches(problem, mismatches("planted", 1), 1, true)
    end)
  end
end)
