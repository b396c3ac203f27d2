local kiln = require "kiln"
local support = require "support"

local function too_deep(source)
  return function()
    support.raises(function() kiln.load { c = source } end, "nests too deeply")
  end
end

local function chain(count, link, last)
  local links = {}
  for index = count, 1, -1 do links[#links + 1] = link:gsub("@", index) end
  return function()
    local source = ("int f(int x) { %s %s }"):format(table.concat(links), last)
    assert.equal(7 * 7, kiln.load { c = source, compiler = "tcc" }.f(7))
  end
end

local NOTS = ("!"):rep(1000000)

return {
  { "operators", too_deep("int f(int x) { return " .. NOTS .. "x; }") },
  { "operators that are read from saved tokens",
    too_deep("static inline int g(int x) { return " .. NOTS .. "x; } int f(int x) { return g(x); }") },
  { "operators in a condition", too_deep("#if " .. NOTS .. "1\n#endif") },
  { "10,000 branches of else if are within the limit", chain(10000, "if (x == @) return @ * x; else ", "return 0;") },
  { "as are 10,000 labels", chain(10000, "label@: ", "return x * x;") },
}
