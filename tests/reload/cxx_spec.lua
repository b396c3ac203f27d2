-- What a reload keeps of C++, and what it says when it cannot.
local kiln = require "kiln"
local support = require "support"

-- Returns the module, and a function that replaces text in its files, reloads it, and collects the old code.
local function project(files, spec)
  local root = support.folder(files)
  spec = spec or {}
  spec.root, spec.name, spec.sources = root, "game", spec.sources or { "*.cpp" }
  local m = kiln.load(spec)
  local function edit(changes)
    for name, text in pairs(files) do
      for at = 1, #changes, 2 do text = text:gsub(changes[at]:gsub("%p", "%%%0"), changes[at + 1]) end
      if text ~= files[name] then support.write(root .. "/" .. name, text) end
      files[name] = text
    end
    local reloaded, notice = kiln.reload(m)
    for _ = 1, 3 do collectgarbage() end
    assert(reloaded, notice)
    return notice
  end
  return m, edit
end

local GAME = {
  ["game.h"] = [[
    struct Point { Point(float x, float y); float x, y; };
    struct Stats { int kills; float time; };
    struct Counter { // each unit has a copy of `next`, and the linker drops all but one
      static inline int made = 0;
      __attribute__((noinline)) static int next() { static int last = 100; return ++last; }
    };
    int other();
  ]],
  ["game.cpp"] = [[
    #include <map>
    #include <string>
    #include <vector>
    #include "game.h"
    extern "C" int in_c();
    int score, speed = 5;
    static bool is_ready;
    static std::vector<int> table;
    namespace { int lives = 3; Stats stats; }
    std::map<std::string, int> bag;
    std::string title = "one";
    Point home(1, 2);
    static int *chosen;
    extern const std::string banner = "a banner that is too long to be kept inside its string";
    void play() {
      static int turns;
      if (!is_ready) table.assign(3, 7), is_ready = true;
      score += 10, lives--, stats.kills += 2, bag["gold"] += speed, home.x += 1, table[2] += ++turns;
      Counter::made++, Counter::next(), chosen = &stats.kills;
    }
    std::vector<int> show() { return {score, lives, *chosen, bag["gold"], int(home.x), table[2], other(), in_c()}; }
    int *where() { return &score; }
    int raise() { try { throw 4; } catch (int thrown) { return thrown; } }
  ]],
  ["other.cpp"] = [[
    #include "game.h"
    Point::Point(float x, float y) : x(x), y(y) {}
    static int lives = 1000;
    int other() { return ++lives + Counter::made * 10000 + Counter::next(); }
  ]],
  ["plain.c"] = "int in_c(void) { static int calls; return ++calls; }",
}

local ACTORS = [[
  #include <memory>
  struct Actor { int health = 10; virtual ~Actor() {} virtual int act() = 0; };
  int acts;
  namespace { struct Walker : Actor { int act() override { acts++; return health + 1; } }; }
  std::unique_ptr<Actor> boss;
  Actor *spawn() { return new Walker; }
  void slay(Actor *actor) { delete actor; }
  void summon() { boss.reset(spawn()); }
  int fight() { return boss->act(); }
]]

local function copy(files)
  local copied = {}
  for name, text in pairs(files) do copied[name] = text end
  return copied
end

if not support.target.LISTS_CXX_VARIABLES then
  return describe("a reload of C++", function()
    it("says once that its variables start afresh", function()
      local m, edit = project({ ["a.cpp"] = "int score; int add() { return score += 1; }" })
      m.add()
      assert.equal("game was reloaded, but its variables start afresh at each reload, since it has C++",
        edit({ "1", "2" }))
      assert.same({ 2 }, { m.add(), edit({ "2", "3" }) })
    end)
  end)
end

describe("a reload of C++", function()
  it("keeps numbers, containers and statics, and takes edited initialisers", function()
    local m, edit = project(copy(GAME), { sources = { "*.cpp", "plain.c" } })
    m.play()
    assert.same({ 10, 2, 2, 5, 2, 8, 1001 + 10000 + 102, 1 }, m.show())
    local place = m.where()
    m.title = "mine"
    assert.is_nil(edit({ "score += 10", "score += 100", "a banner", "A banner" }))
    m.play()
    assert.same({ 110, 1, 4, 10, 3, 10, 1002 + 20000 + 104, 2 }, m.show())
    assert.same({ 110, 110, 10, "mine", 3.0, 4 }, { m.score, place[0], m.bag.gold, m.title, m.home.x, m.raise() })
    assert.matches("^A banner", m.banner)
    m.score = 0
    assert.is_nil(edit({ "speed = 5", "speed = 50", "int kills;", "double first; int kills;", '"one"', '"two"',
      "home(1, 2)", "home(20, 2)" }))
    assert.same({ 0, 1, 4, 10, 20, 10, 1003 + 20000 + 105, 3 }, m.show())
    m.play()
    assert.same({ 100, 0, 6, 60, 21, 13, 1004 + 30000 + 107, 4 }, m.show())
    assert.equal("two", m.title)
  end)

  it("gives objects that exist the new virtual functions, unless their class has changed", function()
    local m, edit = project({ ["a.cpp"] = ACTORS, ["b.cpp"] = ACTORS:match("struct Actor[^\n]*") .. "Actor *make() { "
      .. "struct Idler : Actor { int act() { return 0; } }; return new Idler; }" }, { ldflags = "-Wl,-O1" }) -- GNU ld
    local first = m.spawn()
    m.summon()
    assert.is_nil(edit({ "health + 1", "health + 2" }))
    local second = m.spawn()
    assert.is_nil(edit({ "health + 2", "health + 3" }))
    assert.same({ 13, 13, 13, 3 }, { first:act(), second:act(), m.fight(), m.acts })
    m.slay(first)
    m.slay(second)
    assert.equal("game was reloaded, but its variables start afresh, since 'boss' depends on the old layout of Actor",
      edit({ "int health = 10;", "int armour = 1, health = 20;" }))
    local third = m.spawn()
    assert.same({ 23, 1 }, { third:act(), m.acts })
    m.slay(third)
    assert.equal("game was reloaded, but any Walker that exists goes on in the old code, since Walker has changed",
      edit({ "Walker : Actor {", "Walker : Actor { int pace;" }))
  end)

  it("lets a kept object outlive the code that made what it owns", function()
    local code = "#include <stdio.h>\n" .. ACTORS:gsub("~Actor%(%) {}", '~Actor() { puts("gone"); }')
    local root = support.folder({ ["a.cpp"] = code })
    local output = support.eval(([[
      local kiln, name = require "kiln", %q
      local m, text = kiln.load({ sources = name }), io.open(name):read("a")
      io.open(name, "w"):write((text:gsub("health %%+ 1", "health + 2"))):close()
      assert(kiln.reload(m))
      m.summon()
    ]]):format(root .. "/a.cpp"))
    assert.matches("gone\n$", output)
  end)

  it("lets the address that an initialiser has given away lead to the value", function()
    local registry = kiln.load({ c = "int *at; int note(int *p) { at = p; return 1; } int peek(void) { return *at; }" })
    local m, edit = project({ ["b.cpp"] = "int enrol(); static int is_enrolled = enrol();", ["a.cpp"] = [[
      extern "C" int note(int *);
      static int level;
      int enrol() { return note(&level); }
      void rise() { level += 1; }
    ]] }, { imports = { registry } })
    m.rise()
    assert.is_nil(edit({ "+= 1", "+= 10" }))
    m.rise()
    assert.equal(11, registry.peek())
  end)

  it("keeps none, and says why, when one that is in use cannot be kept", function()
    local m, edit = project({ ["a.cpp"] = [[
      #include <string>
      #include <vector>
      struct Enemy { int health; };
      struct Setting { Setting(); std::string text; };
      Setting::Setting() {}
      int count, version = 1;
      static std::vector<Enemy> enemies;
      static int (*rule)();
      static Setting setting;
      static int current() { return version; }
      void use(int which) {
        count++;
        if (which == 1) enemies.push_back({});
        if (which == 2) rule = current;
        if (which == 3) setting.text = "set";
        if (which == 4) { static std::vector<int> seen; seen.push_back(1); }
      }
    ]] })
    for which, reason in ipairs({
      "'enemies' depends on the old layout of Enemy", "'rule' holds functions, whose code would be old",
      "'setting' is made by Setting's constructor, which may have registered its address",
      "'seen' is a function's own, and was initialised by the old code",
    }) do
      m.use(which)
      assert.equal("game was reloaded, but its variables start afresh, since " .. reason,
        edit({ "int health", ("int more%d; int health"):format(which) }))
      assert.equal(0, m.count)
    end
    m.use(0)
    assert.is_nil(edit({ "Enemy {", "Enemy { char last;" }))
    assert.equal(1, m.count)
  end)

  it("keeps none when a class that only the heap has is edited", function()
    local m, edit = project({ ["a.cpp"] = [[
      #include <new>
      #include <vector>
      struct Hidden;
      Hidden *hide();
      struct Stats { int s; };
      struct Base { virtual ~Base() {} };
      struct Derived : Base { Stats *stats; };
      struct Untyped { int u; };
      enum Mood { idle, run };
      static Hidden *hidden;
      static Base *base;
      static void *untyped;
      static std::vector<Mood> moods;
      int count;
      extern "C" void *get();
      void use(int which) {
        count++;
        if (which == 1) hidden = hide();
        if (which == 2) base = new (get()) Derived;
        if (which == 3) untyped = new (get()) Untyped;
        if (which == 4) moods.push_back(run);
      }
    ]], ["b.cpp"] = [[
      struct Inner { int i; };
      struct Hidden { Inner *inner; };
      Hidden *hide() { static Hidden one; return &one; }
    ]] }, { imports = { kiln.load({ c = "void *get(void) { static long long memory[8]; return memory; }" }) } })
    for which, case in ipairs({
      { "hidden", "Inner", "int i;", "int more, i;" }, { "base", "Stats", "int s;", "int more, s;" },
      { "untyped", "Untyped", "int u;", "int more, u;" }, { "moods", "Mood", "idle, run", "idle, walk, run" },
    }) do
      m.use(which)
      assert.matches(("afresh, since '%s' depends on the old layout of %s$"):format(case[1], case[2]),
        edit({ case[3], case[4] }))
      assert.equal(0, m.count)
    end
  end)

  it("keeps the pointers between variables and the heap true", function()
    local m, edit = project({ ["a.cpp"] = [[
      #include <string>
      #include <vector>
      struct Body { __attribute__((noinline)) Body() : y(100) {} int y; };
      static Body bodies[4];
      static std::vector<Body *> falling;
      struct Idle { Idle() {} std::string text; } idle; // never used, so it starts afresh
      struct { Idle *idle = &::idle; std::string text; } owner;
      struct View { __attribute__((noinline)) View(std::string &text) : text(&text) {} std::string *text; };
      // later
      void start() { falling.push_back(&bodies[2]), owner.text = "abc"; }
      int step() { for (Body *body : falling) body->y -= 1; return bodies[2].y; }
      std::string text() { return owner.text; }
      bool is_linked() { return owner.idle == &idle; }
    ]] })
    m.start()
    assert.equal(99, m.step())
    assert.is_nil(edit({ "-= 1", "-= 10", "// later", "View view(owner.text); // later", "return owner.text",
      "return *view.text" }))
    assert.same({ 89, "abc", true }, { m.step(), m.text(), m.is_linked() })
    for _, case in ipairs({
      { "'bodies' starts with another value", "y(100)", "y(200)" },
      { "'bodies' has another layout, and 'falling' may point into it", "[4]", "[8]" },
      { "may be pointed to by what 'all' got", "// later", "const std::vector<std::string *> all = {&owner.text};" },
    }) do
      assert.matches(case[1], edit({ case[2], case[3] }))
      assert.equal(200, m.step())
      m.start()
      m.step()
    end
  end)

  it("lets old virtual functions share the variables, until their parameters change", function()
    local m, edit = project({ ["a.cpp"] = [[
      struct Base { virtual int add(int n) = 0; };
      struct Score { __attribute__((noinline)) Score() : points(0) {} int points; } score;
      template <class T> struct Adder : Base { int add(int n) { return score.points += n; } };
      static Base *adder;
      static int __calls;
      static union { int turns; float unused; };
      static short *depths;
      int play() {
        if (!adder) adder = new Adder<int>, depths = new short[1];
        adder->add(100);
        return score.points + ++__calls * 10 + ++turns;
      }
    ]] })
    assert.equal(111, m.play())
    assert.is_nil(edit({ "add(100)", "add(1000)" }))
    assert.equal(1122, m.play())
    assert.matches("since 'adder' depends on the old layout of", edit({ "(int n)", "(double n)" }))
    assert.equal(1011, m.play())
    assert.matches("since 'depths' points to another type", edit({ "short", "long" }))
  end)

  it("keeps the numbers that a library's templates give to types", function()
    local headers = support.folder({ ["family.h"] = [[
      inline int draw() { static int drawn; return drawn++; }
      template <class T> int family() {
        static const int number = draw();
        return number;
      }
    ]] })
    local m, edit = project({ ["a.cpp"] = [[
      #include <family.h>
      int of_int() { return family<int>(); }
      int of_char() { return family<char>(); }
    ]] }, { cxxflags = { "-isystem", headers } })
    assert.same({ 0, 1 }, { m.of_int(), m.of_char() })
    assert.is_nil(edit({ "int of_int() { return family<int>", "int of_long() { return family<long>" }))
    assert.same({ 2, 1 }, { m.of_long(), m.of_char() })
  end)

  it("keeps none if a destructor would release one twice, or a const pointer would lose what it owns", function()
    local m, edit = project({ ["a.cpp"] = [[
      #include <memory>
      static int *world;
      static struct Cleanup { ~Cleanup() { delete world; } } cleanup;
      // later
      void start() { world = new int(1); }
    ]] })
    m.start()
    assert.matches("since 'world' is used by a destructor",
      edit({ "// later", "const auto score = std::make_unique<int>();" }))
    assert.matches("since 'score' gets memory as the module loads", edit({ "int(1)", "int(2)" }))
  end)

  it("keeps the mutable fields of a const object", function()
    local m, edit = project({ ["a.cpp"] = [[
      struct Table {
        int step;
        mutable int hits;
      };
      static const Table table = { 2, 0 };
      int look() { return (table.hits += table.step) + 100; }]] })
    assert.same({ 102, 104 }, { m.look(), m.look() })
    assert.is_nil(edit({ "100", "200" }))
    assert.equal(206, m.look())
  end)

  it("keeps an enum by its name, and the old code when an initialiser crashes or throws", function()
    local m, edit = project({ ["a.cpp"] = [[
      enum class Mood : char { idle, run };
      static Mood mood;
      int *none, first = 0;
      bool toggle() { return (mood = mood == Mood::idle ? Mood::run : Mood::idle) == Mood::run; }
    ]] })
    assert.is_true(m.toggle())
    support.raises(function() edit({ "= 0", "= *none" }) end, "game: an initialiser: segmentation fault", "a.cpp:3")
    support.raises(function() edit({ "= *none", '= (throw "no", 0)' }) end, "an initialiser: C++ exception: no")
    assert.is_nil(edit({ '(throw "no", 0)', "0", "idle, run", "idle, walk, run" }))
    assert.is_false(m.toggle())
    assert.is_true(m.toggle())
    assert.is_nil(edit({ "idle, walk, run", "run, idle" }))
    assert.is_false(m.toggle())
  end)

  it("keeps none, and says so once, if it cannot see them all", function()
    local m, edit = project({ ["a.cpp"] = "int a; static int b; int add() { return (a += 1) * 10 + ++b; }" },
      { ldflags = "-Wl,--gc-sections" })
    m.add()
    assert.matches("afresh at each reload, since its flags", edit({ "a += 1", "a += 2" }))
    assert.same({ 21 }, { m.add(), edit({ "a += 2", "a += 3" }) })
  end)

  it("does not keep an old table in place of an edited one", function()
    local m, edit = project({ ["a.cpp"] = "#include <vector>\nstd::vector<int> costs = {1, 2};" })
    assert.matches("since 'costs' gets memory as the module loads", edit({ "2}", "3}" }))
    assert.same({ 1, 3 }, m.costs)
  end)
end)
