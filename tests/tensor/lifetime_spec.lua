local kiln = require "kiln"
local support = require "support"

-- Small tensors share a block, and larger ones have their own.
for _, length in ipairs({ 4, 1000, 100000 }) do
  describe(("a tensor of %d elements"):format(length), function()
    it("raises once it is freed, by free() or by <close>", function()
      local freed, closed = kiln.ones(length), kiln.ones(length)
      freed:free()
      freed:free()
      do local _ <close> = closed end
      for _, t in ipairs({ freed, closed }) do
        assert.equal("tensor(freed)", tostring(t))
        support.raises(function() return t[0] end, "has been freed")
        support.raises(function() return t + 1 end, "has been freed")
        support.raises(function() return t.shape end, "has been freed")
        support.raises(function() return kiln.ones(length):copy(t) end, "has been freed")
      end
    end)

    it("lives on in a view", function()
      local base = kiln.arange(length)
      local of_freed, of_collected = base:slice(0, 2), kiln.arange(length):slice(0, 2)
      base:free()
      for _ = 1, 100 do kiln.zeros(length) end
      collectgarbage()
      for _ = 1, 100 do kiln.zeros(length) end
      assert.same({ 3, 3 }, { of_freed[1], of_collected[1] })
    end)

    it("is found freed by a finalizer that runs after its memory has gone", function()
      local outcome
      do
        local holder = setmetatable({}, { __gc = function(self) outcome = { pcall(self.view.sum, self.view) } end })
        for _ = 1, 100 do kiln.zeros(4) end
        holder.view = kiln.ones(length):slice(0, 1)
        for _ = 1, 100 do kiln.zeros(4) end
      end
      collectgarbage()
      assert.same({ false, "sum: the tensor has been freed" }, outcome)
    end)
  end)
end

describe("the collector", function()
  it("keeps up with a loop of small tensors and views", function()
    for _, mode in ipairs({ "incremental", "generational" }) do
      local kilobytes = support.eval(([[
        local kiln = require "kiln"
        collectgarbage(%q)
        local small, large = kiln.ones(16), kiln.ones({ 100, 100 })
        for _ = 1, 100000 do local _, _, _ = small + small, large[1], large[2] + 1 end
        print(collectgarbage("count"))
      ]]):format(mode))
      assert.is_true(tonumber(kilobytes) < 4096, mode)
    end
  end)

  it("is driven by the size of large tensors", function()
    local alive = setmetatable({}, { __mode = "v" })
    for round = 1, 12 do alive[round] = kiln.empty(64 << 20, "uint8") end
    local count = 0
    for _ in pairs(alive) do count = count + 1 end
    assert.is_true(count <= 3)
  end)
end)
