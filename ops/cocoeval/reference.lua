-- What COCO evaluation computes, written plainly over Lua tables: every category, area range, detection limit and
-- threshold is matched and accumulated on its own. The overlap of two objects is the caller's to define.
local M = {}

---Intersection over union of two boxes; over the result's own area against a crowd.
---@param result table
---@param truth table
---@return number
function M.box_iou(result, truth)
  local a, b = result.bbox, truth.bbox
  local width = math.min(a[1] + a[3], b[1] + b[3]) - math.max(a[1], b[1])
  local height = math.min(a[2] + a[4], b[2] + b[4]) - math.max(a[2], b[2])
  if width <= 0 or height <= 0 then return 0 end
  local shared, area = width * height, a[3] * a[4]
  return shared / (truth.iscrowd == 1 and area or area + b[3] * b[4] - shared)
end

local function select_from(list, image, category)
  local chosen = {}
  for _, object in ipairs(list) do
    if object.image_id == image and object.category_id == category then chosen[#chosen + 1] = object end
  end
  return chosen
end

local function sort_by_score(list)
  local place = {}
  for index, item in ipairs(list) do place[item] = index end
  table.sort(list, function(a, b)
    if a.score ~= b.score then return a.score > b.score end
    return place[a] < place[b]
  end)
  return list
end

local function outside(object, range)
  return object.area < range[1] or object.area > range[2]
end

local function ignored(truth, range)
  return truth.iscrowd == 1 or outside(truth, range)
end

local function best_truth(result, truths, taken, cell, among_ignored)
  local best, least = nil, math.min(cell.threshold, 1 - 1e-10)
  for _, truth in ipairs(truths) do
    if ignored(truth, cell.range) == among_ignored and (not taken[truth] or truth.iscrowd == 1) then
      local iou = cell.iou(result, truth)
      if iou >= least then best, least = truth, iou end
    end
  end
  return best
end

---Appends an outcome for each of the image's results that counts, and returns the number of its truths that do.
local function match_image(truths, results, cell, outcomes)
  local taken, countable = {}, 0
  for _, truth in ipairs(truths) do countable = countable + (ignored(truth, cell.range) and 0 or 1) end
  for rank, result in ipairs(sort_by_score(results)) do
    if rank > cell.limit then break end
    local truth = best_truth(result, truths, taken, cell, false) or best_truth(result, truths, taken, cell, true)
    if truth then taken[truth] = true end
    if truth and not ignored(truth, cell.range) or not truth and not outside(result, cell.range) then
      outcomes[#outcomes + 1] = { score = result.score, hit = truth ~= nil }
    end
  end
  return countable
end

---One cell's precision at the 101 recall points, and its recall; nil where no truth counts.
---@param truths table[] with image_id, category_id, area and iscrowd
---@param results table[] with image_id, category_id, area and score
---@param images (integer|string)[] rising
---@param cell { category: any, range: number[], limit: integer, threshold: number, iou: function }
---@return number[]?, number?
function M.evaluate_cell(truths, results, images, cell)
  local outcomes, countable = {}, 0
  for _, image in ipairs(images) do
    local own_truths = select_from(truths, image, cell.category)
    local own_results = select_from(results, image, cell.category)
    countable = countable + match_image(own_truths, own_results, cell, outcomes)
  end
  if countable == 0 then return nil end
  local curve, hits = {}, 0
  for point = 0, 100 do curve[point + 1] = 0 end
  for seen, outcome in ipairs(sort_by_score(outcomes)) do
    hits = hits + (outcome.hit and 1 or 0)
    for point = 0, 100 do
      if hits / countable >= point * 0.01 then curve[point + 1] = math.max(curve[point + 1], hits / seen) end
    end
  end
  return curve, hits / countable
end

return M
