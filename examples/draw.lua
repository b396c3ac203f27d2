-- Draws boxes before and after nms, and the points that furthest-point sampling picks, to a PNG file.
--
--   kiln examples/draw.lua picture.png [boxes.npy scores.npy xyz.npy]
--
-- Without the three files it makes up a scene.
local kiln = require "kiln"

if #arg ~= 1 and #arg ~= 4 then
  io.stderr:write("usage: kiln examples/draw.lua picture.png [boxes.npy scores.npy xyz.npy]\n")
  os.exit(2)
end

local IOU, SAMPLES = 0.5, 512
local PANEL, MARGIN = 640, 16
local WIDTH, HEIGHT = 3 * PANEL, PANEL
local GREY, BLUE, RED = 1, 2, 3
local PALETTE = "\xff\xff\xff" .. "\xb4\xb4\xb4" .. "\x1f\x5f\xbf" .. "\xe0\x3c\x28"

local function made_up_scene()
  math.randomseed(1)
  local boxes, scores, xyz = {}, {}, {}
  for _ = 1, 12 do
    local x, y, size = math.random(500), math.random(500), math.random(50, 130)
    local function near(value) return value + size * (math.random() - 0.5) / 5 end
    for _ = 1, 10 do
      boxes[#boxes + 1], scores[#scores + 1] = { near(x), near(y), near(x + size), near(y + size) }, math.random()
    end
  end
  for i = 1, 20000 do -- a spiral, far denser at its centre
    local turn = math.random() ^ 3 * 20
    xyz[i] = { turn * math.cos(turn) + math.random() * 2, turn * math.sin(turn) + math.random() * 2, 0 }
  end
  return kiln.tensor(boxes), kiln.tensor(scores), kiln.tensor(xyz)
end

local boxes, scores, xyz
if arg[2] then
  boxes, scores, xyz = kiln.read(arg[2]), kiln.read(arg[3]), kiln.read(arg[4])
else
  boxes, scores, xyz = made_up_scene()
end

local keep = require("kiln.ops.nms"):load().nms(boxes, scores, IOU)
local picks = require("kiln.ops.points"):load().furthest_point_sample(xyz, math.min(SAMPLES, #xyz))

local canvas = kiln.zeros({ HEIGHT, WIDTH }, "uint8")

local function fill(left, top, right, bottom, colour)
  canvas:slice(0, top, bottom + 1):slice(1, left, right + 1):fill(colour)
end

-- Returns a function from coordinates to pixels that fits the points, rows of x and y, into a panel.
local function fit(panel, points, y_is_up)
  local low, high = points:min(0):totable(), points:max(0):totable()
  local scale = (PANEL - 2 * MARGIN) / math.max(high[1] - low[1], high[2] - low[2], 1e-9)
  return function(x, y)
    local across, down = (x - (low[1] + high[1]) / 2) * scale, (y - (low[2] + high[2]) / 2) * scale
    return math.floor((panel + 0.5) * PANEL + across), math.floor(PANEL / 2 + (y_is_up and -down or down))
  end
end

local function outline(to_pixels, box, colour)
  local left, top = to_pixels(box[0], box[1])
  local right, bottom = to_pixels(box[2], box[3])
  fill(left, top, right, top, colour)
  fill(left, bottom, right, bottom, colour)
  fill(left, top, left, bottom, colour)
  fill(right, top, right, bottom, colour)
end

local function dot(to_pixels, point, radius, colour)
  local x, y = to_pixels(point[0], point[1])
  fill(x - radius, y - radius, x + radius, y + radius, colour)
end

local corners = boxes:reshape(2 * #boxes, 2)
local before, after, from_above = fit(0, corners), fit(1, corners), fit(2, xyz, true)
for _, box in boxes:each() do outline(before, box, RED) end
for _, index in keep:each() do
  outline(before, boxes[index], BLUE)
  outline(after, boxes[index], BLUE)
end
for _, point in xyz:each() do dot(from_above, point, 0, GREY) end
for _, index in picks:each() do dot(from_above, xyz[index], 1, RED) end
for panel = 1, 2 do fill(panel * PANEL, 0, panel * PANEL, HEIGHT - 1, GREY) end

-- PNG's two checksums are loops over every byte, so they are C.
local checksums = kiln.load {
  c = [[
    #include <stdint.h>

    uint32_t crc(const uint8_t *bytes KILN_LEN(n), int64_t n) {
      uint32_t sum = 0xffffffff;
      for (int64_t i = 0; i < n; i++) {
        sum ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) sum = sum >> 1 ^ (sum & 1) * 0xedb88320;
      }
      return ~sum;
    }

    uint32_t adler(const uint8_t *bytes KILN_LEN(n), int64_t n) {
      uint32_t low = 1, high = 0;
      for (int64_t i = 0; i < n; i++) low = (low + bytes[i]) % 65521, high = (high + low) % 65521;
      return high << 16 | low;
    }
  ]],
}

local function chunk(kind, data)
  return string.pack(">I4", #data) .. kind .. data .. string.pack(">I4", checksums.crc(kind .. data, #data + 4))
end

-- Each row, after its filter byte, is one uncompressed deflate block.
local rows, blocks = {}, {}
for y, pixels in ipairs(canvas:totable()) do
  rows[y] = string.char(0, table.unpack(pixels))
  blocks[y] = string.pack("<BI2I2", y == HEIGHT and 1 or 0, #rows[y], #rows[y] ~ 0xffff) .. rows[y]
end
local plain = table.concat(rows)
local file <close> = assert(io.open(arg[1], "wb"))
assert(file:write(
  "\x89PNG\r\n\x1a\n",
  chunk("IHDR", string.pack(">I4I4BBBBB", WIDTH, HEIGHT, 8, 3, 0, 0, 0)),
  chunk("PLTE", PALETTE),
  chunk("IDAT", "\x78\x01" .. table.concat(blocks) .. string.pack(">I4", checksums.adler(plain, #plain))),
  chunk("IEND", "")))

print(("left: %d boxes, with those that nms drops in red"):format(#boxes))
print(("middle: the %d that it keeps at IoU %g"):format(#keep, IOU))
print(("right: %d points from above, with %d samples in red"):format(#xyz, #picks))
