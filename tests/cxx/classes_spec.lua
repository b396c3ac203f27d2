local kiln = require "kiln"
local support = require "support"

local function fails(text, ...)
  local ok, problem = pcall(...)
  assert(not ok, "it did not fail")
  assert(problem:find(text, 1, true), problem)
end

local function collect()
  for _ = 1, 4 do collectgarbage() end
end

describe("C++ classes", function()
  local m

  setup(function()
    m = kiln.load({ sources = { support.source_dir .. "/tests/cxx/classes.cpp" }, cxxflags = "-O1" })
  end)

  after_each(function()
    collect()
    assert.equal(0, m.count_living())
  end)

  it("have constructors, methods and fields", function()
    local c = m.Counter(3)
    assert.same({ 4, 4, 3, 8 }, { c:next(), c.total, c.start, m.Counter(3, 5):next() })
    c.total, c.label, c.place.x, c.weights[1] = 10, "ten", 2.5, 7
    assert.same({ 10, "ten", 2.5, 7 }, { c:peek(), c.label, c:where().x, c:data()[1] })
    assert.is_true(rawequal(c, c:add(1):add(m["Counter::zero"]())))
    assert.equal(11, c.total)
    fails("const", function() c.start = 1 end)
    fails("expected an integer", function() c.total = "a" end)
    fails("Counter has no public member 'step'", function() return c.step end)
    fails("did you mean 'next'", function() return c.nxet end)
    fails("expected a Counter, got a Point", c.next, m.Point())
    fails("C++ exception: negative", m.Counter, -1)
  end)

  it("destroy an object once, whether it is closed or collected", function()
    local before = m.count_destroyed()
    local kept
    do
      local c <close> = m.Counter(1)
      local _ <close> = c
      kept = c
      m.Counter(2)
    end
    collect()
    assert.equal(before + 2, m.count_destroyed())
    fails("the Counter has been closed", kept.next, kept)
    fails("the Counter has been closed", function() return kept.total end)
    assert.equal("Counter: closed", tostring(kept))
  end)

  it("keep an owner alive for what refers into it, which ends when that is closed", function()
    local place, data = m.Counter(1).place, m.Counter(1):data()
    collect()
    assert.same({ 2, 0, 3 }, { m.count_living(), place.y, data[2] })
    local weights
    do
      local c <close> = m.Counter(1)
      place, data, weights = c:where(), c:data(), c.weights
    end
    fails("has been closed", function() return place.x end)
    fails("has been closed", function() return data[0] end)
    fails("has been closed", function() return weights[0] end)
  end)

  it("refuse to close an object under a call", function()
    local c = m.Counter(1)
    fails("a call is still using it", c.during, c, function() local _ <close> = c end)
    assert.equal(2, c:next())
  end)

  it("keep const", function()
    fails("const", function() m.Counter(1):where().x = 1 end)
  end)

  it("outlast the objects that point at them", function()
    local function chain(class, count)
      local links = {}
      for index = 1, count do links[index] = class() end
      for index = 2, count do links[index - 1]:point_at(links[index]) end
      return links
    end
    chain(m.Link, 5000)
    collect()
    assert.same({ 0, 0 }, { m.count_living(), m["Link::broken"] })
    local links = chain(m.Link, 2)
    do local _ <close> = links[2] end
    assert.equal(2, m.count_living())
    do local _ <close> = links[1] end
    assert.same({ 0, 0 }, { m.count_living(), m["Link::broken"] })
    links = chain(m.Ring, 2)
    links[2]:point_at(links[1])
  end)

  it("do not pile up, though Lua cannot see how large they are", function()
    local most = 0
    for _ = 1, 150 do
      m.Large()
      most = math.max(most, m.count_living())
    end
    assert.is_true(most < 100, most)
  end)

  it("have operators", function()
    local p = -(m.Point(1, 2) + 2 * m.Point(3, 4))
    assert.same({ -7, -10 }, { p[0], p[1] })
    assert.is_true(p == m.Point(-7, -10) and p ~= m.Point())
    fails("Point has no operator/", function() return p / 2 end)
  end)

  it("are made from tables where they are only read", function()
    assert.equal(9, m.total_x({ m.Point(1, 0), { 3, 0 }, { x = 5 } }))
    assert.equal(4, m.total_x(kiln.tensor({ { 1, 2 }, { 3, 4 } }, "float64")))
    assert.same({ "default5", "a5" }, { m.describe({}), m.describe({ name = "a" }) })
    assert.equal("b1", m.describe(m.Options(1, "b")))
    fails("Options has no public member 'sise'", m.describe, { sise = 1 })
  end)

  it("inherit", function()
    local square = m.Square(3)
    assert.same({ 9, 9, "shape", 4 }, { square:area(), m.area_of(square), square.name, square.sides })
    assert.same({ true, false }, { m.is_null(kiln.null), m.is_null(square) })
    fails("expected a shapes::Shape", m.area_of, nil)
    fails("it is abstract", m.Shape)
  end)

  it("share objects through smart pointers, and keep what a method is given a pointer to", function()
    local scene = m.Scene()
    scene:add(m.Square(1))
    scene:add(m.make_shared(2))
    scene:watch(m.make_unique(3))
    do
      local closed <close> = m.Square(4)
      scene:add(closed)
    end
    collect()
    assert.same({ 4, 30, 3, 4 }, { m.count_living(), scene:area(), #scene, scene:at(1):area() })
  end)

  it("are handed over to a unique_ptr, but only by a call that starts", function()
    local square = m.Square(2)
    fails("expected an integer", m.take, square, "a")
    fails("another argument uses it", m.take_both, square, square)
    assert.same({ 4, 1 }, { m.look_at(square), m.count_living() })
    assert.same({ 4, 0, -1 }, { m.take(square), m.count_living(), m.take(nil) })
    fails("has been closed", m.take, square)
    fails("it is shared", m.take, m.make_shared(1))
    local group = m.Group(m.make_unique(3))
    fails("Lua does not own it", m.take, group.first)
    collect()
    assert.same({ 1, 9 }, { m.count_living(), group.first:area() })
    fails("cannot be called", m.reseat, m.Square(1))
    fails("cannot be called", m.take_all, { m.Square(1) })
  end)

  it("may be disowned, for C++ to delete", function()
    local square = m.Square(2)
    do
      local group <close> = m.Group(nil)
      group:adopt(square:disown())
      assert.equal(4, square:area())
      fails("Lua does not own it", square.disown, square)
    end
    assert.equal(0, m.count_living())
    fails("has been closed", square.area, square)
  end)

  it("keep the objects that they get pointers to in a container, or as temporaries", function()
    local given = { m.Counter(1), m.Counter(2) }
    local chain = m.Chain(given)
    given[1], given[2] = nil, nil
    for start = 3, 4 do
      chain:append({ start })
      chain:extend({ m.Counter(10 * start) })
    end
    collect()
    assert.same({ 6, 80 }, { m.count_living(), chain:total() })
  end)

  it("keep the containers, strings and numbers that a constructor stores references to", function()
    local sizes, all = {}, {}
    for index = 1, 3 do all[index] = m.Series({ 1, index }, ("n"):rep(30 + index), index, sizes) end
    collect()
    for index = 1, 3 do assert.equal(("n"):rep(30 + index) .. index * index, all[index]:last()) end
    assert.same({ 2, 2, 2 }, sizes)
  end)

  it("keep the latest of those that a method stores a reference to", function()
    local sign, sizes = m.Sign(), {}
    fails("no text", sign.front.show, sign.front, "", {})
    for count = 1, 2 do assert.equal(count, sign.front:show(("f"):rep(40 + count), sizes)) end
    sign.back:show(("b"):rep(42), sizes)
    collect()
    assert.same({ ("f"):rep(42), ("b"):rep(42), { 41, 42, 42 } }, { sign.front:shown(), sign.back:shown(), sizes })
  end)

  it("keep the latest tensor for each of their parts", function()
    local sign, alive = m.Sign(), setmetatable({}, { __mode = "k" })
    for _, side in ipairs({ "front", "back" }) do
      local colour = kiln.zeros({ 3 }, "float32")
      alive[colour] = side
      sign[side]:paint(colour)
    end
    collect()
    assert.is_not_nil(next(alive, (next(alive))))
  end)

  it("keep what a result may point into, and no chain of earlier results", function()
    local found = m.Index():find()
    for _ = 1, 10 do found = found:again() end
    collect()
    assert.same({ 2, 7 }, { m.count_living(), found.counter.total })
    local second
    do
      local index <close> = m.Index()
      second = m.of_second(m.Index(), index)
    end
    assert.same({ 4, 7 }, { m.count_living(), second.total })
  end)

  it("choose among inherited overloads as C++ does", function()
    assert.same({ 1, 2, 1, 3 }, { m.Dog():feed(1), m.Dog():feed(1.5), m.Puppy():feed(1), m.Cat():feed(1) })
    assert.same({ 1, 2, 2 }, { m.nearest(m.Animal()), m.nearest(m.Dog()), m.nearest(m.Puppy()) })
  end)

  it("are destroyed as the state closes, though they point at each other", function()
    local output = support.eval([[
      local m = require("kiln").load({ cxx = [=[
        extern "C" int puts(const char *);
        struct Ring { Ring *next; void point_at(Ring *other) { next = other; } ~Ring() { puts("gone"); } };
      ]=] })
      A, B = m.Ring(), m.Ring()
      A:point_at(B)
      B:point_at(A)
    ]])
    assert.equal("gone\ngone\n", output)
  end)

  it("include instances of templates", function()
    assert.same({ 5, 1.5 }, { m["Box<long>"](5):get(), m.unbox(m.FloatBox(1.5)) })
  end)

  it("load though some members cannot be bound", function()
    local c = m.Counter(1)
    fails("it is declared, but nothing defines it", c.undefined, c)
    fails("the compiler refuses to bind it", function() return c.owned end)
  end)
end)
