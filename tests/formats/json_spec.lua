local support = require "support"
local json = require "support.json"

local function random_value(depth)
  local kind = math.random(depth > 0 and 6 or 4)
  if kind == 1 then return math.random(0) >> math.random(0, 63) end
  if kind == 2 then return (math.random() - 0.5) * 10.0 ^ math.random(-300, 300) end
  if kind == 3 then return utf8.char(math.random(0, 127), math.random(0, 40), math.random(0xD7FF)) end
  if kind == 4 then return math.random(2) == 1 end
  local container = {}
  for index = 1, math.random(0, 4) do container[kind == 5 and index or "k\n" .. index] = random_value(depth - 1) end
  return container
end

describe("json", function()
  it("decodes each kind of value", function()
    local value = json.decode('\239\187\191 {"a" : [1, -0.5, 2E3, true, false, null],\r\n"\\u00e9\\/\\n":{},"b":[]} ')
    assert.same({ a = { 1, -0.5, 2000, true, false, json.null }, ["é/\n"] = {}, b = {} }, value)
    assert.same({ "integer", "float" }, { math.type(value.a[1]), math.type(value.a[3]) })
    assert.equal('{"a":[1,-0.5,2000.0,true,false,null],"b":[],"é/\\n":{}}', json.encode(value))
  end)

  it("refuses what is not JSON", function()
    for _, text in ipairs({
      "", "01", "1.", ".5", "+1", "0x10", "nan", "truex", "[1,]", "[1 2]", '{"a":1,}', "{a:1}", '{"a" 1}', '"a',
      '"\n"', '"\\x"', '"\\ud800"', '"\\udc00\\udc00"', '"\255"', "[] []", '{"a":1,"a":2}',
      ("["):rep(201) .. ("]"):rep(201),
    }) do
      local value, reason = json.decode(text)
      assert.is_nil(value, text)
      assert.matches("^expected ", reason)
    end
    assert.equal("expected a value at line 2, byte 5", select(2, json.decode("[1,\n]")))
  end)

  it("refuses to encode what JSON cannot hold", function()
    local loop = {}
    loop[1] = loop
    for _, value in ipairs({ 0 / 0, math.huge, print, "\255", { 1, nil, 3 }, { 1, a = 2 }, { [true] = 1 }, loop }) do
      support.raises(function() json.encode(value) end, "JSON")
    end
  end)

  it("decodes what it encodes", function()
    math.randomseed(2)
    for _ = 1, 500 do
      local value = random_value(3)
      assert.same(value, (json.decode(json.encode(value))))
    end
  end)
end)
