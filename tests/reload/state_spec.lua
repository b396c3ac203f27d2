local kiln = require "kiln"
local support = require "support"

-- Loads a.c. Returns the module, and a function that saves other code, reloads it, and collects the old.
local function project(code, spec, is_joined)
  local root = support.folder({ ["a.c"] = code })
  spec = spec or { compiler = "tcc" }
  spec.root, spec.sources = root, spec.sources or { "a.c" }
  local m = kiln.load(spec)
  local function edit(text, options)
    if is_joined then assert(kiln.optimize(m)) end
    support.write(root .. "/a.c", text)
    local reloaded, problem = kiln.reload(m, options)
    collectgarbage()
    collectgarbage()
    return reloaded, problem
  end
  return m, edit, root
end

local GAME = [[
  int snprintf(char *, __SIZE_TYPE__, const char *, ...);
  void *malloc(__SIZE_TYPE__), free(void *);
  struct player { %s int hp; float x; unsigned level : 5; };
  int score;
  static int lives = 3, speed = %d;
  const int version = %d;
  static struct player players[%d] = { { .hp = 10 }, { .hp = 20, %s } }, *current;
  static struct { int *counter; const char *name; } *heap;
  static int idle(void) { return version; }
  static int (*action)(void);
  int *ticks(void) { static int count = 100; count++; return &count; }
  void play(void) {
    score += 5, lives--, speed++, action = idle;
    current = &players[1], current->hp--, current->x = 1.5, current->level = 17;
    heap = malloc(sizeof *heap), heap->counter = &lives, heap->name = "name %d";
  }
  void stop(void) { free(heap); }
  const char *show(void) {
    static char text[99];
    ++*heap->counter;
    snprintf(text, sizeof text, "%%d %%d %%d|%%d %%d %%g %%d %%d|%%s %%d %%d", score, lives, speed,
      (int)(current - players), current->hp, current->x, current->level, %s, heap->name, action == idle, action());
    return text;
  }
]]

local function game(version, speed, has_mana)
  if not has_mana then return GAME:format("", speed, version, 2, "", version, "-1") end
  return GAME:format("long long mana;", speed, version, 3, ".mana = 7", version, "(int)current->mana")
end

local HANDLERS = [[
  static struct { int (*handler)(void *); void *user; } slots[4];
  void subscribe(int at, void *handler, void *user) { slots[at].handler = handler, slots[at].user = user; }
  void *handler(int at) { return slots[at].handler; }
  int fire(int at) { return slots[at].handler(slots[at].user); }
]]

local TIERS = {
  { "the first tier", { compiler = "tcc" } },
  { "joined tiers", {}, true },
  { "the system compiler", { compiler = "cc" } },
  { "a flag that TinyCC lacks", { cflags = { "-fno-math-errno", "-fopenmp-simd" } } },
}

for _, tier in ipairs(TIERS) do
  describe("a reload on " .. tier[1], function()
    it("keeps what was written to a static that only a later version reads", function()
      local code = [[
        static int last = -1, grid[2][3];
        static struct { int kills; } stats;
        int hit(int x) { static int total; total += x; last = x, grid[1][2] = 2 * x, stats.kills++; return 0; }
      ]]
      local m, edit = project(code, tier[2], tier[3])
      if tier[3] then assert(kiln.optimize(m)) end
      m.hit(5)
      local reader = "int get(void) { return last * 1000 + grid[1][2] * 10 + stats.kills; }"
      assert(edit(code:gsub("return 0", "return total") .. reader))
      assert.same({ 5101, 7 }, { m.get(), m.hit(2) })
    end)

    it("keeps variables, and the pointers to them and in them", function()
      local m, edit = project(game(1, 50), tier[2], tier[3])
      m.play()
      local ticks = m.ticks()
      assert.equal("5 3 51|1 19 1.5 17 -1|name 1 1 1", m.show())
      assert(edit(game(2, 60)))
      assert.equal("5 4 60|1 19 1.5 17 -1|name 1 1 2", m.show())
      assert.is_nil((edit(game(3, 70, true) .. "oops")))
      assert.equal("5 5 60|1 19 1.5 17 -1|name 1 1 2", m.show())
      assert(edit(game(3, 60, true)))
      if tier[3] then assert(kiln.optimize(m)) end
      assert.equal("5 6 60|1 19 1.5 17 7|name 1 1 3", m.show())
      ticks[0] = ticks[0] + 10
      assert.same({ 112, 112, 5, 3 }, { m.ticks()[0], ticks[0], m.score, m.version })
      m.stop()
    end)

    it("has the function pointers in the heap follow, and stay equal", function()
      local code = [[
        void *calloc(__SIZE_TYPE__, __SIZE_TYPE__), free(void *);
        struct entity { int hp; int (*update)(struct entity *); };
        static int walk(struct entity *self) { return self->hp += %d; }
        int run(struct entity *self) { return self->hp += 10 * %d; }
        static int (*const moves[])(struct entity *) = { walk, run };
        struct entity *spawn(int move) { struct entity *e = calloc(1, sizeof *e); e->update = moves[move]; return e; }
        void drop(struct entity *e) { free(e); }
        int tick(struct entity *e) { return e->update(e); }
        int move_of(struct entity *e) { return e->update == walk ? 0 : e->update == run ? 1 : -1; }
      ]]
      local m, edit = project(code:format(1, 1), tier[2], tier[3])
      local walker, runner = m.spawn(0), m.spawn(1)
      assert(edit(code:format(2, 2)))
      local late = m.spawn(0)
      assert.same({ 2, 20, 2 }, { m.tick(walker), m.tick(runner), m.tick(late) })
      assert.is_nil((edit(code:format(9, 9) .. "oops")))
      assert(edit(code:format(3, 3)))
      if tier[3] then assert(kiln.optimize(m)) end
      assert.same({ 5, 50, 5 }, { m.tick(walker), m.tick(runner), m.tick(late) })
      assert.same({ 0, 1, 0 }, { m.move_of(walker), m.move_of(runner), m.move_of(late) })
      for _, entity in ipairs { walker, runner, late } do m.drop(entity) end
    end)

    it("has a library's handlers follow, or report that they cannot", function()
      local library = kiln.load { compiler = "tcc", c = HANDLERS .. "// " .. tier[1] }
      local code = [[
        void subscribe(int, void *, void *);
        struct { %s int score; } game;
        struct event { %s int size; } event = { .size = 7 };
        static int plain(void) { return game.score += %d; }
        static int untyped(void *user) { return *(int *)user + %d; }
        static int typed(struct event *e) { return e->size + %d; }
        void start(void) { %s }
      ]]
      local START = "subscribe(0, plain, 0), subscribe(1, untyped, &game.score), subscribe(2, typed, &event);"
      local function version(n, game_field, event_field, start)
        return code:format(game_field, event_field, n, n, n, start or START)
      end
      local spec = { imports = { library }, compiler = tier[2].compiler, cflags = tier[2].cflags }
      local m, edit = project(version(1, "", ""), spec, tier[3])
      m.start()
      assert(edit(version(2, "", "", "")))
      assert.same({ 2, 4, 9 }, { library.fire(0), library.fire(1), library.fire(2) })
      assert(edit(version(3, "long long added;", "")))
      assert.same({ 5, 10, 5 }, { library.fire(0), library.fire(2), m.game.score })
      assert.error_matches(function() library.fire(1) end, "a stale C pointer to 'untyped'")
      assert(edit(version(4, "long long added;", "long long added;")))
      assert.error_matches(function() library.fire(1) end, "a stale C pointer to 'untyped'")
      assert.error_matches(function() library.fire(2) end, "a stale C pointer to 'typed'")
      m.start()
      assert.same({ 9, 13, 11 }, { library.fire(0), library.fire(1), library.fire(2) })
    end)

    it("cuts off a handler whose untyped data has a new layout, until the edit is undone", function()
      local library = kiln.load { compiler = "tcc", c = HANDLERS .. "// undone on " .. tier[1] }
      local code = [[
        void subscribe(int, void *, void *), *calloc(__SIZE_TYPE__, __SIZE_TYPE__), free(void *);
        typedef struct { %s int hp; } mob;
        static int think(void *user) { mob *self = user; return self->hp + %d; }
        void *start(void) { mob *m = calloc(1, sizeof *m); m->hp = 70; subscribe(0, think, m); return m; }
        int is_think(void *handler) { return handler == think; }
        void stop(void *m) { free(m); }
      ]]
      local spec = { imports = { library }, compiler = tier[2].compiler, cflags = tier[2].cflags }
      local m, edit = project(code:format("", 1), spec, tier[3])
      local mob = m.start()
      assert(edit(code:format("int mana;", 2)))
      assert.error_matches(function() library.fire(0) end, "a stale C pointer to 'think'")
      assert(edit(code:format("", 3)))
      if tier[3] then assert(kiln.optimize(m)) end
      assert.same({ 73, 1 }, { library.fire(0), m.is_think(library.handler(0)) })
      m.stop(mob)
    end)

    it("keeps an enum by its name", function()
      local code = [[
        enum mood { %s };
        enum mood mood = RUN, none, gone, both;
        static struct { enum mood all[2], small : 4; } crowd;
        static union { enum mood mood; int number; } either;
        void start(void) { mood = HIDE, crowd.all[1] = crowd.small = RUN, either.number = 1, gone = 2, both = 9; }
        int is_right(void) {
          return mood == HIDE && none == IDLE && crowd.all[0] == IDLE && crowd.all[1] == RUN && crowd.small == RUN
            && either.number == 1 && gone == 0 && both == 9;
        }
      ]]
      local m, edit = project(code:format("IDLE, RUN, JUMP, HIDE"), tier[2], tier[3])
      m.start()
      assert(edit(code:format("WALK, IDLE, RUN, SWIM, FLY, HIDE")))
      assert.equal(1, m.is_right())
    end)

    it("does not hand the new version of a handler a variable's memory in an old layout", function()
      local code = [[
        void *calloc(__SIZE_TYPE__, __SIZE_TYPE__), free(void *);
        struct mob { %s int hp; };
        static int think(void *user) { return ((struct mob *)user)->hp; }
        static int (*handler)(void *);
        static void *user;
        void start(void) { struct mob *m = calloc(1, sizeof *m); m->hp = 7, free(user), user = m, handler = think; }
        int fire(void) { return handler(user); }
        void stop(void) { free(user); }
      ]]
      local m, edit = project(code:format(""), tier[2], tier[3])
      m.start()
      assert(edit(code:format("int mana;")))
      assert.error_matches(m.fire, "a stale C pointer to 'think'")
      m.start()
      assert.equal(7, m.fire())
      m.stop()
    end)

    it("keeps variables through an edit that is undone", function()
      local code = "int count; int next(void) { return count += %d; }"
      local m, edit = project(code:format(1), tier[2], tier[3])
      m.next()
      assert(edit(code:format(10)))
      m.next()
      assert(edit(code:format(1)))
      assert.equal(12, m.next())
    end)

    it("has an importer's pointers follow the import's functions and variables", function()
      local code = "struct world { %s int score; } world; int version(void) { return %d; }"
      local import, edit = project(code:format("", 1), tier[2], tier[3])
      local user = kiln.load { imports = { import }, compiler = tier[2].compiler, c = [[
        extern struct world world;
        int version(void);
        static int (*action)(void), *score;
        static struct world *held;
        void hold(int *field) { action = version, held = &world, score = field; }
        int show(void) { return 1000 * action() + 100 * (action == version) + 10 * (held == &world) + ++*score; }
      ]] }
      user.hold(kiln.cast(import, "int *", import.world))
      assert.equal(1111, user.show())
      assert(edit(code:format("", 2)))
      assert.equal(2112, user.show())
      assert(edit(code:format("long long added;", 3)))
      assert.same({ 3113, 3 }, { user.show(), import.world.score })
    end)
  end)
end

describe("state across a reload", function()
  it("comes from cached code, and goes to it", function()
    local code = "static int n; int g; int next(void) { static int k = 1; g++; return (n += %d) + 100 * k++; }"
    local first, edit, root = project(code:format(1), {})
    assert.same({ 101, true }, { first.next(), kiln.optimize(first) })
    local m = kiln.load { root = root, sources = { "a.c" } }
    assert.same({ "cache", 101 }, { kiln.info(m).origin, m.next() })
    assert(edit(code:format(2)) and kiln.optimize(first) and kiln.reload(m))
    assert.same({ "cache", 203, 2, 203 }, { kiln.info(m).origin, m.next(), m.g, first.next() })
  end)

  it("survives code that only reads it, and kiln.optimize can still reset it", function()
    local m, edit = project("static int n = 5, *p = &n; void set(void) { n = 7; } int get(void) { return *p; }", {})
    m.set()
    assert(edit("static int n = 5, *p = &n; int get(void) { return n + *p; }") and kiln.optimize(m))
    assert.equal(14, m.get())
    assert(kiln.optimize(m, { reset = true }))
    assert.equal(10, m.get())
  end)

  it("starts afresh on request", function()
    local code = "int n = 1; int f(void) { return %d; }"
    local m, edit = project(code:format(1))
    m.n = 9
    assert.same({ true, 1 }, { kiln.reload(m, { reset = true }), m.n })
    m.n = 8
    assert.same({ true, 8 }, { edit(code:format(2), { reset = false }), m.n })
    m, edit = project(code:format(1), { compiler = "tcc", keep_state = false })
    m.n = 9
    assert.same({ true, 1 }, { edit(code:format(2)), m.n })
    support.raises(function() kiln.reload(m, { rest = true }) end, "reset")
    support.raises(function() kiln.reload(m, true) end, "a table of options")
  end)

  it("is kept by kiln.poll", function()
    local m, _, root = project("int n;")
    m.n = 4
    support.write(root .. "/a.c", "int added = 2, n;")
    repeat until kiln.poll() or not kiln.has(m, "n") or kiln.has(m, "added")
    assert.same({ 4, 2 }, { m.n, m.added })
  end)

  it("is shared with importers, and untouched when one of them fails", function()
    local root = support.folder({ ["b.c"] = "int n = 1;", ["a.c"] = "extern int n; static int *p;"
      .. "void hold(void) { p = &n; } int bump(void) { return ++*p + 100 * (p == &n); }" })
    local import = kiln.op { root = root, sources = { "b.c" }, compiler = "tcc" }
    local a, b = kiln.load { root = root, sources = { "a.c" }, imports = { import }, compiler = "tcc" }, import:load()
    a.hold()
    support.write(root .. "/b.c", "int other, n = 1;")
    assert.same({ 102, true, 103, 3 }, { a.bump(), kiln.reload(b), a.bump(), b.n })
    support.write(root .. "/b.c", "static int n = 50;")
    assert.same({ nil, 104, 4 }, { kiln.reload(b), a.bump(), b.n })
  end)

  it("takes an initialiser that was edited to name another of an import's functions", function()
    local import, _, root = project("int one(void) { return 1; } int two(void) { return 2; }")
    local code = "int one(void), two(void), (*action)(void) = %s;"
    local m, edit = project(code:format("one"), { compiler = "tcc", imports = { import } })
    support.write(root .. "/a.c", "int one(void) { return 10; } int two(void) { return 20; }")
    assert.same({ true, 20 }, { edit(code:format("two")), m.action() })
  end)

  it("keeps what a script has stored", function()
    local code = [[
      struct s { %s const char *name; int (*f)(int); } a, b;
      struct s *second(void) { return &b; }
      int run(void) { return a.f(a.name[40]) + b.name[40]; }
    ]]
    local m, edit = project(code:format(""))
    m.a.name, m.second().name = ("\1"):rep(50), ("\2"):rep(50)
    m.a.f = kiln.callback(m, "int (*)(int)", function(x) return 10 * x end)
    for _, field in ipairs({ " ", "int pad;", "long long pad;" }) do
      assert(edit(code:format(field)))
      for size = 1, 100 do local _ = ("x"):rep(size) end
      assert.equal(12, m.run())
    end
  end)

  it("drops a pointer to memory in an outdated layout, and follows const tables and edited strings", function()
    local code = [[
      void *calloc(__SIZE_TYPE__, __SIZE_TYPE__);
      struct world { %s } *world;
      static const int levels[] = { 1, %d }, *level;
      static char buffer[64], *end;
      const char *title = "%s";
      void start(void) { world = calloc(1, 8), level = &levels[1], end = buffer + 64, title = "set"; }
      int get(void) { return *level + 10 * (level - levels) + 100 * (end - buffer); }
    ]]
    local m, edit = project(code:format("int a;", 2, "one"))
    m.start()
    local world = m.world
    assert(edit(code:format("int a;", 3, "one")))
    assert.same({ true, 6413, "set" }, { m.world == world, m.get(), m.title })
    assert(edit(code:format("int b, a;", 3, "two")))
    assert.same({ nil, "two" }, { m.world, m.title })
    kiln.load { compiler = "tcc", c = "void free(void *); void drop(void *p) { free(p); }" }.drop(world)
  end)

  it("knows a function's own types, and variables of one name", function()
    local code = [[
      int f(void) {
        enum { N = %d };
        typedef struct { %s short at[N]; } row;
        static struct tally { row rows[2]; union { int i; char *s; }; } t = { .i = 3 };
        { static int n = 10; t.i += n++; }
        { float static n = 0.5; n *= 2; return ++t.rows[1].at[1] + 10 * t.i + 1000 * n; }
      }
      int g(void) { typedef double row; static row n; return ++n; }
    ]]
    local m, edit = project(code:format(2, ""))
    assert.same({ 1131, 1 }, { m.f(), m.g() })
    assert(edit(code:format(5, "char tag;")))
    assert.same({ 2242, 2 }, { m.f(), m.g() })
  end)

  it("reaches the system compiler's code when that is loaded far away", function()
    local code = "static int n; int fresh%d[9000]; int next(void) { return ++n + ++fresh%d[8999]; }"
    local m, edit = project(code:format(1, 1), { compiler = "cc" })
    if support.is_windows then -- Kiln chooses a DLL's place there, wherever the system would have put it
      assert.equal(2, m.next())
      assert(edit(code:format(2, 2)))
      return assert.same({ 3, 5 }, { m.next(), m.next() })
    end
    local far = kiln.load { compiler = "tcc", c = [[
      #include <sys/mman.h>
      static void *taken[4096];
      static unsigned long sizes[4096];
      static int count;
      /* Takes every free address from the libraries down to 3 GiB below them, or up to 4 GiB above. */
      int crowd(void) {
        char *lowest = mmap(0, 3ul << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (lowest == MAP_FAILED) return 0;
        taken[0] = lowest, sizes[0] = 3ul << 30, count = 1;
        for (unsigned long size = 1 << 30; size >= 4096 && count < 4096;) {
          char *p = mmap(0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
          if (p != MAP_FAILED && p > lowest && p < (char *)&count + (4ul << 30))
            taken[count] = p, sizes[count++] = size;
          else munmap(p, size), size /= 2;
        }
        return count;
      }
      void leave(void) { while (count--) munmap(taken[count], sizes[count]); }
    ]] }
    assert.same({ 2, true }, { m.next(), far.crowd() > 0 })
    local reloaded, problem = edit(code:format(2, 2))
    far.leave()
    assert(reloaded, problem)
    assert.same({ 3, 5 }, { m.next(), m.next() })
  end)

  it("ends a script's pointers into a variable that has moved, and no others", function()
    local code = [[
      struct vec { float x; }; struct game { %s struct vec at; } game; struct vec other;
      struct game *whole(void) { return &game; }
      struct vec *part(void) { return &game.at; }
      struct vec *apart(void) { return &other; }
    ]]
    local m, edit = project(code:format(""))
    local whole, part, apart = m.whole(), m.part(), m.apart()
    local inner, view = whole.at, kiln.view(part, { 1 }, "float32")
    part.x, apart.x = 1, 2
    assert(edit(code:format("int added;")))
    for _, use in ipairs { function() return whole.at end, function() part.x = 5 end, function() return inner.x end } do
      assert.error_matches(use, "a variable that a reload has since moved")
    end
    assert.has_error(function() return view[0] end)
    assert.same({ 1, 2 }, { m.part().x, apart.x })
  end)

  describe("for a handler that an import holds", function()
    local SUBSCRIBE = "void subscribe(int, void *, void *);"
    local function subscriber(code, library_code)
      local library = kiln.load { compiler = "tcc", c = (library_code or HANDLERS) .. "// " .. code }
      return library, project(code, { imports = { library }, compiler = "tcc", sources = "*.c" })
    end

    for _, compiler in ipairs { "tcc", "cc" } do
      it("reports it for as long as it has gone, and runs it when it is back, with " .. compiler, function()
        local code = SUBSCRIBE .. "static int f(void *user) { return 1; } void start(void) { subscribe(0, f, 0); }"
        local library = kiln.load { compiler = "tcc", c = HANDLERS .. "// gone with " .. compiler }
        local m, edit = project(code, { imports = { library }, compiler = compiler })
        m.start()
        for version = 1, 2 do
          assert(edit(("int version(void) { return %d; }"):format(version)))
          assert.error_matches(function() library.fire(0) end, "a stale C pointer to 'f'")
        end
        assert(edit("static int f(void *user) { return 2; }"))
        assert.equal(2, library.fire(0))
      end)
    end

    it("follows it to another file", function()
      local start = "void start(void) { subscribe(0, f, 0); }"
      local library, m, edit, root = subscriber(SUBSCRIBE .. "static int f(void *user) { return 1; }" .. start)
      m.start()
      support.write(root .. "/b.c", "int f(void *user) { return 2; }")
      assert(edit(SUBSCRIBE .. "int f(void *);" .. start))
      assert.equal(2, library.fire(0))
    end)

    it("notices a change to a struct that only another file, or only the function, defines", function()
      local code = SUBSCRIBE .. [[
        struct mob; int hit(struct mob *);
        static int count(void *user) { struct tally { %s int n; } *t = user; return t->n; }
        void start(void *memory) { subscribe(0, hit, memory), subscribe(1, count, memory); }
      ]]
      local other = "struct mob { %s int hp; }; int hit(struct mob *self) { return self->hp; }"
      local library, m, edit, root = subscriber("")
      local memory = kiln.new(m, "int[2]", { 7, 8 })
      for slot, fields in pairs { [0] = { "int mana;", "" }, [1] = { "", "int first;" } } do
        support.write(root .. "/b.c", other:format(""))
        assert(edit(code:format("")))
        m.start(memory)
        assert.equal(7, library.fire(slot))
        support.write(root .. "/b.c", other:format(fields[1]))
        assert(edit(code:format(fields[2])))
        assert.error_matches(function() library.fire(slot) end, "a stale C pointer")
      end
    end)

    it("keeps its code after a reset, though it was handed over inside a struct or with no type", function()
      for _, parameter in ipairs { "const struct handlers *given", "void *given" } do
        local header = ("struct handlers { int (*run)(void); }; void subscribe(%s)"):format(parameter)
        local code = header .. [[; static int run(void) { return %d; }
          void start(void) { struct handlers mine = { run }; subscribe(&mine); }]]
        local library, m, edit = subscriber(code:format(1), "static int (*run)(void);" .. header
          .. "{ run = ((struct handlers *)given)->run; } int fire(void) { return run(); }")
        m.start()
        assert(edit(code:format(2), { reset = true }))
        assert(edit(code:format(3)))
        assert.equal(1, library.fire())
      end
    end)
  end)

  it("lets a handler run at exit, after it has followed a reload and after it has been cut off", function()
    local root = support.folder()
    local output = support.eval(([[
      local function save(code)
        assert(io.open(%q, "w")):write("int atexit(void (*)(void)), puts(const char *); ", code):close()
      end
      local both = 'static void a(void) { puts("a%%d"); } static void b(void) { puts("b%%d"); }'
      save(both:format(1, 1) .. "void start(void) { atexit(a), atexit(b); }")
      local m = kiln.load { root = %q, sources = "a.c", compiler = "tcc" }
      m.start()
      save(both:format(2, 2))
      assert(kiln.reload(m))
      save('static void a(void) { puts("a3"); }')
      assert(kiln.reload(m))
      m = nil
      collectgarbage()
      collectgarbage()
    ]]):format(root .. "/a.c", root))
    assert.equal("b2\na3\n", output)
  end)

  it("converts a script's value of an earlier layout", function()
    local code = "struct in { %s }; typedef struct { %s struct in in[2], *link; const char *name; } outer;"
    local m, edit = project(code:format("int a, gone;", "const int id;"))
    local old = kiln.new(m, "outer", { id = 4, ["in"] = { { a = 1 }, { a = 2 } }, name = ("n"):rep(50) })
    local row = kiln.new(m, "struct in[2]", { { a = 5 }, { a = 6 } })
    old.link = row
    assert(edit(code:format("char added; double a;", "int first; const long long id;")))
    local new, longer = kiln.new(m, "outer", old), kiln.new(m, "struct in[3]", row)
    old.name = "other"
    collectgarbage()
    assert.same({ 0, 4, 2, 0, ("n"):rep(50) }, { new.first, new.id, new["in"][1].a, new["in"][1].added, new.name })
    assert.same({ nil, 5, 6, 0 }, { new.link, longer[0].a, longer[1].a, longer[2].a })
    local counted, short = kiln.new(m, "struct in[?]", 3, row), kiln.new(m, "struct in[?]", 1, row)
    assert.same({ 3, 6, 0, 1, 5 }, { #counted, counted[1].a, counted[2].a, #short, short[0].a })
    support.raises(function() kiln.new(m, "struct in[?]", -1, row) end, "a count of elements")
    support.raises(function() kiln.new(m, "struct in", old) end, "expected")
  end)

  it("includes CUDA's variables", function()
    if not pcall(kiln.cuda.compile, { cuda = "__global__ void k() {}" }) then
      return pending("NVRTC is not installed")
    end
    local code = "__device__ int n = 1, edited = %d; __global__ void add() { n += %d; edited++; }"
    local root = support.folder({ ["a.cu"] = code:format(1, 1) })
    local m = kiln.load { root = root, sources = { "a.cu" } }
    m.add { n = 1, block = 1 }()
    support.write(root .. "/a.cu", code:format(50, 10))
    assert(kiln.reload(m))
    collectgarbage()
    m.add { n = 1, block = 1 }()
    assert.same({ 12, 51 }, { m.n, m.edited })
    assert.same({ true, 1 }, { kiln.reload(m, { reset = true }), m.n })
  end)

  it("carries the fields of random structs by name", function()
    local TYPES = { "signed char %s", "short %s", "int %s", "long long %s", "float %s", "double %s", "int %s : 9" }
    math.randomseed(17)
    local function version()
      local fields, initial = {}, {}
      for number = 1, 8 do
        if number == 1 or math.random(3) > 1 then
          table.insert(fields, math.random(#fields + 1), TYPES[math.random(#TYPES)]:format("f" .. number) .. ";")
          initial[#initial + 1] = (".f%d = %d"):format(number, number)
        end
      end
      return ("struct { %s } v[2] = { [1] = { %s } };"):format(table.concat(fields), table.concat(initial, ","))
    end
    local m, edit = project(version())
    local expected = {}
    for _ = 1, 40 do
      local code = version()
      assert.is_not_nil((edit(code)))
      for number = 1, 8 do
        local name = "f" .. number
        if code:find(name) then assert.equal(expected[name] or number, m.v[1][name]) end
        expected[name] = code:find(name) and math.random(-100, 100)
        if expected[name] then m.v[1][name] = expected[name] end
      end
    end
  end)
end)
