-- Fields of C values, beside Lua's tables and LuaJIT's FFI with its compiler off; and C values as arguments.
package.path = arg[0]:gsub("[^/]*$", "?/init.lua;") .. package.path
local bench = require "support"
local kiln = require "kiln"

local TYPES = "struct vec { float x, y; }; struct entity { struct vec p, v; };"
local HELD, LISTED, STEPS = 100, 10000, 200000

-- Every side runs this text. It returns a function that gives the seconds for one entity's step.
local LOOP = [[
  local list, first, count, steps = ...
  return function()
    local start = os.clock()
    for _ = 1, steps / count do
      for i = first, first + count - 1 do
        local e = list[i]
        e.p.x = e.p.x + e.v.x
        e.p.y = e.p.y + e.v.y
      end
    end
    return (os.clock() - start) / steps
  end
]]

local LUAJIT = [[
  local ffi = require "ffi"
  ffi.cdef(%q)
  local is_array, count, best = %s, %d, math.huge
  local list = is_array and ffi.new("struct entity[?]", count) or {}
  for i = 1, is_array and 0 or count do list[i] = ffi.new("struct entity") end
  local run = loadstring(%q)(list, is_array and 0 or 1, count, %d)
  for _ = 1, 5 do best = math.min(best, run()) end
  print(best)
]]

local m = kiln.load { c = TYPES .. [[
  struct holder { float *data; };
  float first(const struct holder *h) { return h->data[0]; }
  float first_x(const struct vec *v) { return v->x; }
  float last(const float *items, int n) { return items[n - 1]; }
]] }

local function list_of(count, make)
  local list = {}
  for i = 1, count do list[i] = make() end
  return list
end

local function garbage_of(run)
  collectgarbage("stop")
  local before = collectgarbage("count")
  run()
  local bytes = (collectgarbage("count") - before) * 1024 / STEPS
  collectgarbage("restart")
  return bytes
end

local function fields(measure, values, count, limit)
  local is_array = type(values) ~= "table"
  local tables = list_of(count, function() return { p = { x = 0.0, y = 0.0 }, v = { x = 0.0, y = 0.0 } } end)
  local run = load(LOOP)(values, is_array and 0 or 1, count, STEPS)
  local ours, theirs = bench.best(15, run, load(LOOP)(tables, 1, count, STEPS))
  local luajit = bench.run { "luajit", "-joff", "-e", LUAJIT:format(TYPES, is_array, count, LOOP, STEPS) }
  local bytes = garbage_of(run)
  bench.at_most(measure, ours, "tables", theirs, limit)
  bench.faster("", ours, "luajit -joff", tonumber(luajit), 1)
  bench.row("", ("%.0f bytes of garbage each"):format(bytes), "none", bytes < 1)
end

fields("e.p.x = e.p.x + e.v.x and y, held structs", list_of(HELD, function() return kiln.new(m, "struct entity") end),
  HELD, 6)
fields("the same over an array of 10,000", kiln.new(m, "struct entity[?]", LISTED), LISTED, 8)

local function calling(count, f, ...)
  local call = load(("local f, a, b = ... for _ = 1, %d do f(%s) end"):format(count, select(2, ...) and "a, b" or "a"))
  local a, b = ...
  return function()
    local start = kiln.now()
    call(f, a, b)
    return (kiln.now() - start) / count
  end
end

local items = list_of(1000, math.random)
local holding, plain, copied = bench.best(15,
  calling(STEPS, m.first, kiln.new(m, "struct holder", { kiln.zeros(4) })),
  calling(STEPS, m.first_x, kiln.new(m, "struct vec")), calling(500, m.last, items, #items))
bench.at_most("a call with a struct that holds a tensor", holding, "one that does not", plain)
bench.row("a table of 1,000 numbers as a C array", bench.duration(copied))
