-- Tables that stand for arrays and shapes: nothing in one may be dropped.
local kiln = require "kiln"
local raises = require("support").raises

local FLAWED = {
  { { [0] = 1, 2, 3 }, "key 0" },
  { { [0] = 1 }, "key 0" },
  { { [-1] = 1, 2 }, "key -1" },
  { { 1, nil, 3 }, "nil" },
  { { 1, nil, 3, name = 2 }, "nil" },
  { { [1] = 1, [3] = 3 }, "nil" },
  { { 1, 2, name = 3 }, "key 'name'" },
  { { 1, [1.5] = 2 }, "number as a key" },
  { table.pack(1, 2, nil), "item 3 is nil" },
  { setmetatable({}, { __len = function() return 2 end, __index = function() return 1 end }), "metatable" },
}

require("support.tiers")("a table with more in it than a list", function(load)
  local m = load [[
    struct row { int cells[4]; };
    struct pair { int a, b; };
    int table[4];
    int second(const int *p) { return p[1]; }
    int second_cell(struct row r) { return r.cells[1]; }
    int first_of(struct pair p) { return p.a; }
    void bump(struct pair *p) { p->a++, p->b++; }
  ]]

  it("is refused wherever it fills an array", function()
    for _, case in ipairs(FLAWED) do
      local list, text = case[1], case[2]
      raises(function() m.second(list) end, "second", "'p'", text)
      raises(function() m.second_cell({ cells = list }) end, "cells", text)
      raises(function() kiln.new(m, "int[4]", list) end, text)
      raises(function() m.table = list end, "table", text)
    end
    assert.equal(8, m.second(table.pack(7, 8)))
  end)

  it("is refused as a struct if a field is at position 0, or is given twice", function()
    raises(function() m.first_of({ [0] = 1, 2 }) end, "position 0")
    raises(function() m.first_of({ 1, a = 2 }) end, "field 'a' is given both")
    raises(function() kiln.new(m, "struct pair[2]", { [0] = { a = 1 } }) end, "key 0")
  end)

  it("gets each field back under the key that it was given by", function()
    local pair = { 1, b = 5 }
    m.bump(pair)
    assert.same({ 2, b = 6 }, pair)
  end)
end)

describe("a table with more in it than a list", function()
  it("is refused as a shape or as elements", function()
    local values = kiln.new(kiln.load { c = "int unused;" }, "float[64]")
    for _, case in ipairs(FLAWED) do
      local list, text = case[1], case[2]
      raises(function() kiln.zeros(list) end, text)
      raises(function() kiln.view(values, list) end, text)
      raises(function() kiln.tensor(list) end, text)
    end
    assert.is_false(pcall(kiln.tensor, { { 1, 2, [0] = 3 } }, "complex64"))
  end)

  it("is refused by a kernel, as an argument or as its launch", function()
    local m = kiln.load { cuda = "struct row { int cells[4]; }; __global__ void k(row r) {}" }
    for _, case in ipairs(FLAWED) do raises(function() m.k { n = 1 }({ cells = case[1] }) end, case[2]) end
    for _, grid in ipairs({ { [0] = 2, 2 }, { 2, nil, 2 }, { 2, w = 2 } }) do
      raises(function() m.k { grid = grid, block = 1 }({}) end, "grid")
    end
  end)
end)

describe("a shape", function()
  it("raises when it is read as though it counted from 0", function()
    local x = kiln.zeros({ 3, 4 })
    for _, list in ipairs({ x.shape, x.strides, x:size() }) do
      raises(function() return list[0] end, "no item 0", "t:size(0)")
      raises(function() return list[-1] end, "no item -1")
      assert.is_nil(list[3])
    end
    assert.same({ 3, 4 }, { table.unpack(x.shape) })
  end)
end)
