-- COCO evaluation, from files to figures, beside pycocotools, faster-coco-eval and hotcoco, at one and two threads.
-- Each run is a process of its own, timed after its imports. Every peer's figures are compared with Kiln's.
--
--   kiln bench/coco.lua [bbox|segm|keypoints]
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. arg[0]:gsub("[^/]*$", "?.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"
local sides = require "support.sides"

local ROUNDS, MOST_MEGABYTES = 3, 200

-- `targets` are for one thread; Kiln must beat every other peer too.
local ROWS = {
  { "bbox", "COCO boxes, 500,000 results", targets = { pycocotools = 100, hotcoco = 1.5 } },
  { "segm", "COCO masks, 50,000 results" },
  { "keypoints", "COCO keypoints, 50,000 results" },
}
-- The slow peers run once, on the one thread that they use.
local PEERS = { { "pycocotools", once = true }, { "faster_coco_eval", once = true }, { "hotcoco" } }

local function serve(folder, iou_type)
  local cocoeval = require("kiln.ops.cocoeval"):extend { compiler = "cc" }:load()
  local start = kiln.now()
  local result = cocoeval.evaluate(folder .. "/gt.json", folder .. "/dt.json", { iou_type = iou_type })
  print(("kiln %.9f"):format(kiln.now() - start))
  kiln.write(folder .. "/stats.npy", result.stats)
  local status <close> = assert(io.open("/proc/self/status"))
  print("kiln:megabytes " .. status:read("a"):match("VmHWM:%s*(%d+)") / 1024)
end

if arg[1] == "--worker" then return serve(arg[2], arg[3]) end

local script = bench.source_dir .. "/bench/peers/coco.py"

local function measure(iou_type, images, peers)
  local scratch <close> = bench.scratch()
  local figures = { {}, {} }
  bench.run { bench.python, script, scratch.path, iou_type, "write", images }
  for round = 1, ROUNDS do
    for threads, least in ipairs(figures) do
      for _ = 1, 2 do sides.measure(least, threads, bench.kiln, arg[0], "--worker", scratch.path, iou_type) end
      for _, peer in ipairs(peers) do
        if not peer.once or round * threads == 1 then
          sides.measure(least, threads, bench.python, script, scratch.path, iou_type, peer[1])
        end
      end
    end
  end
  return figures
end

local function report(row)
  local figures = measure(row[1], row[1] == "segm" and 500 or 5000, PEERS)
  for threads, least in ipairs(figures) do
    local heading = sides.heading(row[2], threads)
    for _, peer in ipairs(PEERS) do
      local name = peer[1]
      if least[name] then
        local difference = least[name .. ":differs"]
        local label = difference > 1e-12 and ("%s (differs by %.2g)"):format(name, difference) or name
        bench.faster(heading, least.kiln, label, least[name], threads == 1 and (row.targets or {})[name] or 1)
        heading = ""
      end
    end
  end
  local megabytes = math.max(figures[1]["kiln:megabytes"], figures[2]["kiln:megabytes"])
  bench.row("  peak memory", ("%.0f MB"):format(megabytes), "under " .. MOST_MEGABYTES, megabytes < MOST_MEGABYTES)
  if row[1] ~= "bbox" then return end
  local tenth = measure("bbox", 500, {})[1]
  bench.at_most("  growth", figures[1].kiln, "50,000 results", tenth.kiln, math.floor(100 * math.log(5e5, 5e4)) / 10)
end

for _, row in ipairs(ROWS) do
  if row[1] == (arg[1] or row[1]) then report(row) end
end
