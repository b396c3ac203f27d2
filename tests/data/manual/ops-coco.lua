local cocoeval = require("kiln.ops.cocoeval"):load()

local function saved(text)
  local path = os.tmpname()
  assert(io.open(path, "w")):write(text):close()
  return path
end
local truth = saved [[{
  "images": [{ "id": 1 }], "categories": [{ "id": 3, "name": "car" }],
  "annotations": [{ "image_id": 1, "category_id": 3, "bbox": [0, 0, 50, 50] }]
}]]
local results = saved '[{ "image_id": 1, "category_id": 3, "bbox": [0, 0, 50, 36], "score": 0.9 }]'

local result = cocoeval.evaluate(truth, results, { iou_type = "bbox" })
print(("%.3f"):format(result.stats[0]))   --> 0.500
print(result.categories[1].name)          --> car
local summary = tostring(result)          -- the twelve lines that print(result) shows
print(summary:match("Average.-\n"))       --> Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.500
os.remove(truth)
os.remove(results)
