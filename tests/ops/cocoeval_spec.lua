local clouds = require "support.clouds"
local kiln = require "kiln"
local ops = require "support.ops"
local support = require "support"
local reference = dofile(support.source_dir .. "/ops/cocoeval/reference.lua")

local DATA, same = support.source_dir .. "/tests/data/coco/", clouds.same
local RANGES = { { 0, 1e10 }, { 0, 32 ^ 2 }, { 32 ^ 2, 96 ^ 2 }, { 96 ^ 2, 1e10 } }

-- Keys come out in a random order.
local function encode(value)
  if type(value) == "string" then return '"' .. value:gsub("\\", "\\\\") .. '"' end
  if type(value) ~= "table" then return ("%.17g"):format(value) end
  local items = {}
  for _, item in ipairs(value) do items[#items + 1] = encode(item) end
  if #items > 0 or next(value) == nil then return "[" .. table.concat(items, ", ") .. "]" end
  for key, item in pairs(value) do
    table.insert(items, math.random(#items + 1), ('"%s": %s'):format(key, encode(item)))
  end
  return "{" .. table.concat(items, ", ") .. "}"
end

local TRUTH = [[{"images": [{"id": 7, "height": 20, "width": 30}], "categories": [{"id": 1, "name": "cat"}],
  "annotations": [{"id": 0, "image_id": 7, "category_id": 1, "bbox": [2, 2, 10, 10], "area": 100, "iscrowd": 0,
  "segmentation": [ [2, 2, 12, 2, 12, 12, 2, 12] ]}]}]]
local RESULT = '{"image_id": 7, "category_id": 1, "bbox": [2, 2, 10, 10], "score": 0.9}'
local MISS = RESULT:gsub("2, 2", "15, 15")

local function with(text, old, new)
  local start, stop = assert(text:find(old, 1, true))
  return text:sub(1, start - 1) .. new .. text:sub(stop + 1)
end

local function random_scene(shape)
  local truths, results = {}, {}
  for _, list in ipairs({ truths, results }) do
    for index = 1, list == truths and 25 or 70 do
      list[index] = shape { image_id = math.random(3) * 5, category_id = math.random(2) }
      if list == truths then list[index].iscrowd = math.random(6) // 6 else list[index].score = math.random(9) / 8 end
    end
  end
  return truths, results
end

ops.each_backend("cocoeval", function(backend)
  if backend.device ~= "cpu" then return end
  local folder

  local function evaluate(m, truth, results, options)
    folder = folder or support.folder()
    local gt_path, results_path = folder .. "/vérité terrain.json", folder .. "/results.json"
    return m.evaluate(support.write(gt_path, truth), support.write(results_path, results), options)
  end

  local function ap(...) return evaluate(...).stats[0] end

  local function agrees(m, truths, results, iou_type, iou)
    local thresholds, limits = { 0, 0.25, 0.5, 1 }, { 1, 4, 9 }
    local dataset = { images = { { id = 15 }, { id = 5 }, { id = 10 } }, categories = { { id = 2 }, { id = 1 } } }
    dataset.annotations = truths
    local got = evaluate(m, encode(dataset), encode(results),
      { iou_type = iou_type, iou_thresholds = thresholds, max_dets = limits })
    for cell = 0, got.recall:numel() - 1 do
      local t, k, a, l = cell // 24, cell // 12 % 2, cell // 3 % 4, cell % 3
      local curve, recall = reference.evaluate_cell(truths, results, { 5, 10, 15 },
        { category = k + 1, range = RANGES[a + 1], limit = limits[l + 1], threshold = thresholds[t + 1], iou = iou })
      assert.equal(recall or -1, got.recall:get(t, k, a, l))
      for point = 0, 100 do
        assert(math.abs((curve and curve[point + 1] or -1) - got.precision:get(t, point, k, a, l)) < 1e-12)
      end
    end
  end

  for _, iou_type in ipairs({ "bbox", "segm", "keypoints" }) do
    backend.it("gives pycocotools' figures for " .. iou_type, function(m)
      local path = DATA .. iou_type
      local result = m.evaluate(path .. "/gt.json", path .. "/dt.json", { iou_type = iou_type })
      same(kiln.read(path .. ".stats.npy"), result.stats, 1e-12)
      same(kiln.read(path .. ".recall.npy"), result.recall, 1e-12)
      same(kiln.read(path .. ".ap.npy"), result.precision:sum(1) / 101, 1e-12)
    end)
  end

  backend.it("gives pycocotools' figures on real annotations, and prints its summary", function(m)
    local path = support.real_data("coco_gt.json")
    if not path then return pending("the COCO sample is not beside the checkout") end
    local result = m.evaluate(path, support.real_data("coco_bbox_results.json"))
    same(kiln.read(support.real_data("coco_bbox_stats.npy")), result.stats, 1e-12)
    assert.equal(" Average Precision  (AP) @[ IoU=0.50:0.95 | area=   all | maxDets=100 ] = 0.505",
      tostring(result):match("[^\n]*"))
    assert.same({ 80, "person" }, { #result.categories, result.categories[1].name })
  end)

  backend.it("agrees with the reference on boxes full of ties", function(m)
    math.randomseed(6)
    for _ = 1, 4 do
      local truths, results = random_scene(function(object)
        object.bbox = { math.random(0, 2) * 16, math.random(0, 1) * 16, math.random(0, 4) * 32, math.random(4) * 32 }
        object.area = object.bbox[3] * object.bbox[4]
        return object
      end)
      agrees(m, truths, results, "bbox", reference.box_iou)
    end
  end)

  backend.it("agrees with the reference on run-length masks", function(m)
    math.randomseed(6)
    local filled = {} -- each mask as a bit for each of its 24 columns of 500 pixels
    local function count(bits) return bits == 0 and 0 or 1 + count(bits & bits - 1) end
    local truths, results = random_scene(function(object)
      local counts, column = {}, 0
      filled[object] = 0
      while column < 24 do
        local length = math.min(24 - column, math.random(0, #counts % 2 == 0 and 3 or 12))
        filled[object] = filled[object] | (#counts % 2 * ((1 << length) - 1)) << column
        counts[#counts + 1], column = length * 500, column + length
      end
      object.segmentation, object.area = { size = { 500, 24 }, counts = counts }, count(filled[object]) * 500
      return object
    end)
    agrees(m, truths, results, "segm", function(result, truth)
      local a, b = filled[result], filled[truth]
      return a & b == 0 and 0 or count(a & b) / count(truth.iscrowd == 1 and a or a | b)
    end)
  end)

  backend.it("scores a perfect match to annotation 0 as 1, and no results as 0", function(m)
    assert.near(1, ap(m, TRUTH, "[" .. RESULT .. "]"), 1e-15)
    assert.same({ 0, 0, 0, 0, -1, -1, 0, 0, 0, 0, -1, -1 }, evaluate(m, TRUTH, " [ ] ").stats:totable())
    assert.equal(-1, ap(m, '{"images": [], "annotations": [], "categories": []}', "[]"))
  end)

  backend.it("reads files as people have them", function(m)
    local list, mask = "[" .. RESULT .. "]", '"segmentation": [[2, 2, 12, 2, 12, 12, 2, 12]]'
    for _, case in ipairs({
      { "\xef\xbb\xbf" .. TRUTH:gsub("\n", "\r\n"), "\xef\xbb\xbf\t" .. list:gsub("[,:]", "\r\n%0\t") .. "\r\n" },
      { TRUTH:gsub("7", '"a\\u00e9\\ud83d\\ude00\\/.jpg"'), with(list, "7", '"aé😀/.jpg"') },
      { TRUTH:gsub("7", "123456789012345678901234"), with(list, "7", "123456789012345678901234") },
      { TRUTH:gsub("%d+", "%0.0"), with(list, "7", "0.7E+1") },
      { TRUTH, with(list, "7", '"7"') },
      { TRUTH:gsub("%d+", '"%0"'), (list:gsub("[%d.]+", '"%0"')) },
      { TRUTH, '{"info": {"a": [[], {}, "]\\"", null, -1e-3]}, "annotations": ' .. list .. ', "z": true}' },
      { TRUTH, '{"annotations": null, "results": ' .. list .. "}" },
      { TRUTH, with(list, '"score"', '"segmentation": [], "extra": {"score": NaN}, "sc\\u006fre"') },
      { TRUTH, with(list, '"bbox": [2, 2, 10, 10]', '"bbox": [], ' .. mask) },
      { with(TRUTH, '"area": 100, "iscrowd": 0', '"iscrowd": false, "area": null'), list },
      { with(TRUTH, '"bbox": [2, 2, 10, 10], "area": 100, "iscrowd": 0,', ""), list },
      { with(TRUTH, ', "categories": [{"id": 1, "name": "cat"}]', ""), list },
      { with(TRUTH, '"images"', '"note": "' .. ("x"):rep(400000) .. '", "images"'), (" "):rep(300000) .. list },
    }) do
      for _, iou_type in ipairs({ "bbox", "segm" }) do
        local stats = evaluate(m, case[1], case[2], { iou_type = iou_type }).stats
        assert.near(1, stats[3], 1e-15, case[2]:sub(-200))
      end
    end
  end)

  backend.it("reads a key only in the kind of record that it belongs to", function(m)
    local points = '"keypoints": [3, 3, 2, 9, 9, 2], "bbox"'
    local odd = '"image_id": [1], "category_id": {}, "bbox": "xywh", "score": "high", "keypoints": ["head", "tail"], '
    local truth = with(with(TRUTH, '"bbox"', '"score": "sure", ' .. points), '"height"', odd .. '"height"')
    truth = with(with(truth, '"name"', odd .. '"skeleton": [[1, 2]], "name"'), "[ [2, 2,", "[ [1, 1, 2, 2], [2, 2,")
    local results = "[" .. with(RESULT, '"bbox"', '"area": "big", "iscrowd": [], "id": {}, ' .. points) .. "]"
    for _, iou_type in ipairs({ "bbox", "segm", "keypoints" }) do
      assert.near(1, ap(m, truth, results, { iou_type = iou_type, sigmas = { 0.05, 0.05 } }), 1e-15)
    end
  end)

  backend.it("rounds numbers correctly, however they are written", function(m)
    math.randomseed(6)
    -- The hit comes first, for a precision of 1, only if its score is read as the higher.
    local function hit_wins(hit, miss)
      return ap(m, TRUTH, ("[%s, %s]"):format(with(MISS, "0.9", miss), with(RESULT, "0.9", hit))) > 0.75
    end
    for _ = 1, 40 do
      local text = ("%d.%0" .. math.random(12, 18) .. "d"):format(math.random(0, 9), math.random(10 ^ 12 // 1 | 0))
      local exact = ("%.60e"):format(tonumber(text))
      assert.is_false(hit_wins(text, exact) or hit_wins(exact, text), text)
    end
    assert.is_true(hit_wins("0.30000000000000004", "0.3"))
    assert.is_false(hit_wins("9007199254740993", "9007199254740992"))
    assert.is_false(hit_wins("0", "-0.0"))
    assert.is_true(hit_wins("-Infinity", "NaN"))
    assert.is_true(hit_wins("1e99999999999999999999", "1e-99999999999999999999"))
  end)

  backend.it("gives the line and column of malformed JSON", function(m)
    for text, problem in pairs({
      [""] = "line 1, column 1: expected a list, but the file ends",
      ['[\n {"é": 1 "b"'] = "line 2, column 10: expected ',' or '}', got '\"'",
      ["[{'score': 1}]"] = "line 1, column 3: expected a key in double quotes",
      ["[" .. RESULT .. ",\n]"] = "line 2, column 1: expected an object, got ']'",
      ["[]\n[]"] = "line 2, column 1: expected the end of the file",
      ['\xef\xbb\xbf[{"a": 1.}]'] = "line 1, column 10: expected a digit",
      ['[{"a": "\\x"}]'] = "line 1, column 10: expected an escape",
      ['[{"a": ' .. ("["):rep(100000)] = "nested more than 512 deep",
      ["[" .. (RESULT .. ",\n"):rep(5000) .. "  oops"] = "line 5001, column 3: expected an object, got 'o'",
      [RESULT .. "\r\n" .. RESULT] = "line 2, column 1: a second object, as in JSON Lines",
      [RESULT .. "\n"] = "the results must be a list",
      ["version https://git-lfs.github.com/spec/v1\n"] = "git lfs pull",
      ["\x1f\x8b\8"] = "unpack it first",
      ["\xff\xfe[\0]\0"] = "save it as UTF-8",
    }) do
      support.raises(function() evaluate(m, TRUTH, text) end, "results.json", problem)
    end
  end)

  backend.it("fails cleanly wherever a file is cut or damaged", function(m)
    math.randomseed(6)
    for cut = 0, #TRUTH - 1, 3 do
      support.raises(function() evaluate(m, TRUTH:sub(1, cut), "[]", { iou_type = "segm" }) end, "line ")
    end
    local truth, results = support.read(DATA .. "segm/gt.json"), support.read(DATA .. "segm/dt.json")
    local function damage(text)
      local at, pick = math.random(#text), math.random(14)
      return text:sub(1, at - 1) .. ('[]{}",:-9e.\\\0o'):sub(pick, pick) .. text:sub(at + 1)
    end
    for trial = 1, 60 do
      local ok, outcome = pcall(ap, m, trial % 2 == 0 and damage(truth) or truth,
        trial % 2 == 1 and damage(results) or results, { iou_type = "segm" })
      assert(ok and outcome >= 0 and outcome <= 1 or not ok and outcome:find("^evaluate: "), outcome)
    end
  end)

  backend.it("reads a token that straddles its window", function(m)
    local tail = '{"z": [true, "\\u00e9"], "image_id": 0.7e1, "category_id": 1, "bbox": [2, 2, 10, 10], "score": 9e-1}'
    for shift = 0, #tail + 2 do
      assert.near(1, ap(m, TRUTH, "[" .. (" "):rep((1 << 17) - 1 - shift) .. tail .. " ]"), 1e-15)
    end
  end)

  backend.it("says what is wrong with a record", function(m)
    local box = '"bbox": [2, 2, 10, 10]'
    for _, case in ipairs({
      { "7", "8", "line 1, column 15: this result is for image 8, which the ground truth does not list" },
      { "7", '"a.jpg"', 'image "a.jpg"' },
      { "7", "7.5", "an id must be a whole number" },
      { ', "score": 0.9', "", "column 2: this result has no 'score'" },
      { "0.9", '"high"', "expected a number" },
      { "10, 10", "10", "'bbox' must hold 4 numbers" },
      { box, '"bbox": null', "this result has no 'bbox'" },
      { box, '"segmentation": {"size": [20, 30], "counts": [1, 600]}', "do not fit its 'size'", "segm" },
      { box, '"segmentation": {"size": [20, 30], "counts": "b ~"}', "not a compressed run-length string", "segm" },
      { box, '"segmentation": {"size": [30, 20], "counts": [1, 5]}', "image 7: its mask's 'size' differs", "segm" },
      { box, '"segmentation": [[2, 2, 10, 10]]', "column 52: 'segmentation' holds 4 numbers, like a box", "segm" },
      { box, '"segmentation": [2, 2, 10, 10]', "like a box [x, y, width, height]" },
      { box, '"segmentation": [[2, 2], []]', "no polygon of three corners", "segm" },
      { box, '"keypoints": [1, 2, 2]', "holds 3 numbers, but 17 keypoints take 51", "keypoints" },
    }) do
      local results = "[" .. with(RESULT, case[1], case[2]) .. "]"
      support.raises(function() evaluate(m, TRUTH, results, { iou_type = case[4] }) end, case[3])
    end
    local boxed = with(TRUTH, "2, 2, 12, 2, 12, 12, 2, 12", "2, 2, 10, 10")
    support.raises(function() evaluate(m, boxed, "[]", { iou_type = "segm" }) end, "line 3, column 19", "like a box")
    assert.near(1, ap(m, boxed, "[" .. RESULT .. "]"), 1e-15)
    local zigzag = '"segmentation": [[' .. ("0, 0, 1e6, 1"):rep(500, ", ") .. "]]"
    support.raises(function() evaluate(m, with(TRUTH, "30", "1000000"), "[" .. with(RESULT, box, zigzag) .. "]") end,
      "at most 2^22 pixel columns")
    support.raises(function() evaluate(m, "[" .. RESULT .. "]", TRUTH) end, "it goes before the results")
    support.raises(function() evaluate(m, TRUTH, RESULT) end, "the results must be a list")
    support.raises(function() evaluate(m, '{"annotations": []}', "[]") end, "has no 'images'")
    support.raises(function() m.evaluate(DATA .. "absent.json", "") end, "cannot read", "absent.json")
    support.raises(function() m.evaluate(DATA, "") end, "cannot read")
  end)

  backend.it("narrows and pools by its options", function(m)
    local function bbox(options) return m.evaluate(DATA .. "bbox/gt.json", DATA .. "bbox/dt.json", options) end
    local second = bbox().categories[2]
    assert.near(kiln.read(DATA .. "bbox.ap.npy"):slice(1, 1, 2):slice(2, 0, 1):slice(3, 2, 3):sum():item() / 10,
      second.ap, 1e-12)
    assert.near(second.ap, bbox({ category_ids = { second.id } }).stats[0], 1e-12)
    local truth = with(with(TRUTH, '[{"id": 7', '[{"id": "other"}, {"id": 7'), '[{"id": 1,', '[{"id": 2}, {"id": 1,')
    local results = ("[%s, %s]"):format(RESULT, with(with(MISS, "7", '"other"'), "0.9", "1"))
    assert.near(0.5, ap(m, truth, results), 1e-15)
    assert.near(1, ap(m, truth, results, { image_ids = { 7 } }), 1e-15)
    results = ("[%s, %s]"):format(with(RESULT, ": 1,", ": 2,"), with(RESULT, ": 1,", ": 0,"))
    assert.same({ 0, 1 }, { ap(m, truth, results), evaluate(m, truth, results).unknown_categories })
    assert.matches("\n Results left out, .* category_id: 1$", tostring(evaluate(m, truth, results)))
    assert.equal(11, select(2, tostring(evaluate(m, truth, "[" .. RESULT .. "]")):gsub("\n", "")))
    assert.near(1, ap(m, truth, results, { use_categories = false }), 1e-15)
    support.raises(function() bbox { image_ids = { -5 } } end, "'image_ids' has -5")
    support.raises(function() bbox { iou_type = "box" } end, "'iou_type'", '"segm"', 'got "box"')
    support.raises(function() bbox { max_dets = { 0 } } end, "'max_dets'", "positive integers")
    support.raises(function() bbox { maxDets = { 1 } } end, "unknown option 'maxDets'")
  end)
end)

describe("cocoeval", function()
  it("moves from libtcc to the optimised tier", function()
    if not kiln.enabled("cc") then return pending("no C compiler is installed") end
    local m = require("kiln.ops.cocoeval"):load()
    assert(kiln.optimize(m))
    assert.equal("cc", kiln.info(m).tier)
  end)

  it("does not depend on the thread count, even where a file looks as if a record starts", function()
    local records = support.read(DATA .. "bbox/dt.json"):match("%[(.*)%]")
    local decoy = ('{"image_id": %s, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 1'):format(records:match("%d+"))
    local nested = decoy .. ', "parts": [' .. (decoy .. "}"):rep(20000, ", ") .. "]}"
    local folder = support.folder {
      plain = "[" .. records:rep(125, ",") .. "]",
      nested = '{"results": [' .. records:rep(60, ",") .. "," .. nested .. "," .. records:rep(20, ",") .. '], "a": 1}',
    }
    clouds.same_at_any_thread_count(([[
      local evaluate, truth, folder = require("kiln.ops.cocoeval"):load().evaluate, %q, %q
      return evaluate(truth, folder .. "/plain").precision, evaluate(truth, folder .. "/nested").precision
    ]]):format(DATA .. "bbox/gt.json", folder))
  end)
end)
