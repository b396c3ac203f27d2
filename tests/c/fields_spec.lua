-- The short cut for fields and elements, and what values remember between uses.
local kiln = require "kiln"
local raises = require("support").raises

describe("fields and elements", function()
  local m = kiln.load { c = [[
    #include <stdbool.h>
    #include <stdint.h>
    struct vec { float x, y; };
    struct entity { struct vec p; int id; struct vec v; const int fixed; };
    struct all { int8_t a; uint8_t b; int16_t c; uint16_t d; int32_t e; uint32_t f; int64_t g;
                 float h; double i; bool j; };
    struct holder { float *data; struct holder *next; };
    struct all shared;
    struct entity player;
    float first(struct holder *h) { return h->data[0]; }
    void spill(struct holder *h) { (h->next ? h->next : h)->data[2] = 1; }
  ]] }

  local function garbage(action)
    for _ = 1, 4 do action() end
    collectgarbage("stop")
    local before = collectgarbage("count")
    action()
    local made = collectgarbage("count") - before
    collectgarbage("restart")
    return made
  end

  local function step(e) e.p.x = e.p.x + e.v.x end

  it("hold the bytes that string.pack gives, in Lua's memory and in C's", function()
    local FORMATS = { a = "i1", b = "I1", c = "i2", d = "I2", e = "i4", f = "I4", g = "i8", h = "f", i = "d" }
    math.randomseed(17)
    for _, value in ipairs { kiln.new(m, "struct all"), m.shared } do
      for _ = 1, 50 do
        local wanted = {}
        for name, format in pairs(FORMATS) do
          local bytes = #format == 1 and format:pack(math.random() - 0.5) or ("i8"):pack(math.random(0))
          wanted[name] = format:unpack(bytes)
          value[name] = wanted[name]
        end
        local bytes = kiln.string(value, kiln.sizeof(value))
        for name, format in pairs(FORMATS) do
          assert.equal(wanted[name], value[name])
          assert.equal(wanted[name], (format:unpack(bytes, kiln.offsetof(m, "struct all", name) + 1)))
        end
      end
      value.j = true
      assert.is_true(value.j)
      raises(function() value.b = 256 end, "out of range")
    end
  end)

  it("make no garbage once they have been used", function()
    local list, held, global = kiln.new(m, "struct entity[100]"), kiln.new(m, "struct entity"), m.player
    for i = 0, 99 do list[i].v.x = i end
    assert.equal(0, garbage(function()
      step(held)
      step(global)
      for i = 0, 99 do step(list[i]) end
    end))
    for i = 0, 99 do assert.equal(5 * i, list[i].p.x) end
  end)

  it("are not kept after one pass over an array", function()
    local list, seen = kiln.new(m, "struct entity[100]"), setmetatable({}, { __mode = "k" })
    for i = 0, 99 do seen[list[i]] = true end
    collectgarbage()
    assert.is_nil(next(seen))
  end)

  it("are checked however often they have been used", function()
    local e = kiln.new(m, "struct entity")
    local p = e.p
    step(e)
    raises(function() e.fixed = 1 end, "it is const")
    raises(function() kiln.cast(m, "const struct entity *", e).p.x = 1 end, "it is const")
    kiln.close(e)
    raises(function() return e.p end, "has been closed")
    raises(function() return p.x end, "has been closed")
    raises(function() p.x = 1 end, "has been closed")
  end)

  it("let go of a part that is given a finalizer", function()
    local e, ended = kiln.new(m, "struct entity"), 0
    step(e)
    kiln.gc(e.p, function() ended = ended + 1 end)
    collectgarbage()
    e.p.x = 2
    assert.same({ 1, 2 }, { ended, e.p.x })
  end)

  it("show a call the tensors that they hold at the time", function()
    local holder = kiln.new(m, "struct holder", { data = kiln.ones(4) })
    for _ = 1, 2 do m.spill(holder) end
    local short = kiln.ones(2)
    holder.data = short
    for _ = 1, 2 do raises(function() m.spill(holder) end, "past the end") end
    short:free()
    raises(function() m.spill(holder) end, "past the end")

    local inner = kiln.new(m, "struct holder", { data = kiln.ones(4) })
    local outer = kiln.new(m, "struct holder", { data = kiln.ones(4), next = inner })
    for _ = 1, 2 do m.spill(outer) end
    inner.data = kiln.ones(2)
    raises(function() m.spill(outer) end, "past the end")
  end)
end)
