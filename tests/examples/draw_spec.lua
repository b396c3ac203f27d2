local support = require "support"

describe("examples/draw.lua", function()
  it("draws each of its three panels into a PNG file", function()
    local path = support.folder() .. "/picture.png"
    local result = support.run({ support.kiln, support.source_dir .. "/examples/draw.lua", path })
    assert.equal(0, result.status, result.output)
    local png = support.read(path)
    assert.equal("\x89PNG\r\n\x1a\n", png:sub(1, 8))
    assert.equal("IEND\xae\x42\x60\x82", png:sub(-8))

    local width, height = string.unpack(">I4I4", png, 17)
    local pixels, row_header = png:find("IDAT", 1, true) + 6, 6 -- a stored block's five bytes, and the filter
    local function has(panel, colour)
      for y = 0, height - 1 do
        local start = pixels + y * (width + row_header) + row_header + panel * width // 3
        if png:sub(start, start + width // 3 - 1):find(colour, 1, true) then return true end
      end
      return false
    end
    local blue, red = "\2", "\3"
    assert.same({ true, true, true, false, false, true },
      { has(0, blue), has(0, red), has(1, blue), has(1, red), has(2, blue), has(2, red) })
  end)
end)
