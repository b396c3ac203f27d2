local kiln = require "kiln"
local raises = require("support").raises

require("support.tiers")("C values", function(load)
  local m = load [[
    #include <stdint.h>
    #include <stdlib.h>
    #include <string.h>
    #include <sys/time.h>
    #define COUNT (2 + 1)
    #define HALF 0.5f
    #define MASK (UINT64_C(1) << 40)
    #define ROUNDED ((int)2.5)
    #define LETTER 'a'
    #define TEXT "no number"
    #define CALL abort()
    #define TWICE(x) (2 * (x))
    #define LOCAL_SIZE (sizeof(buffer) / sizeof(buffer[0]))
    #define BY_ZERO (100 / (COUNT - 3))
    #define SIX TWICE(COUNT)
    typedef enum { RED = -1, GREEN = COUNT, BLUE } colour;
    typedef float real; typedef real length; typedef const length *lengths;
    struct vec { length x, y, z; };
    typedef struct {
      struct vec at;
      double weights[COUNT];
      union { int32_t whole; float part; };
      struct { unsigned low : 3; int high : 5; } bits;
      char name[4];
    } body;
    struct node { const char *label; struct node *next; };
    struct handle { int value; };

    int counter = 5;
    const int limit = 9;
    struct vec origin = {1, 2, 3};
    short table[] = {4, 5, 6};
    const char *title;
    int released;

    colour next(colour c) { return c + 1; }
    length first(lengths values) { return values[0]; }
    struct vec doubled(struct vec v) { v.x *= 2, v.y *= 2, v.z *= 2; return v; }
    void grow(struct vec *v) { v->y += 1; }
    float sum_x(const struct vec *v KILN_LEN(n), int n) { float s = 0; while (n--) s += v[n].x; return s; }
    body touched(body b) { b.weights[2] += b.at.z; b.bits.high--; b.whole++; return b; }
    int read_counter(void) { return counter; }
    int title_length(void) { return (int)strlen(title); }
    int chain_length(const struct node *n) { return n ? (int)strlen(n->label) + chain_length(n->next) : 0; }
    int open_handle(int value, struct handle **out) { *out = malloc(sizeof **out); (*out)->value = value; return 0; }
    void close_handle(struct handle *h) { released++; free(h); }
    int32_t *squares(int n) { int32_t *p = malloc(n * sizeof *p); for (int i = 0; i < n; i++) p[i] = i * i; return p; }
    void release(void *p) { released++; free(p); }
    struct vec *same(struct vec *v) { return v; }
    const float *second(const float *x) { return x + 1; }
    struct node labelled(const char *label) { return (struct node){label, 0}; }
    void set_whole(body *b) { b->whole = 3; }
    const struct vec *constant(void) { return &origin; }
    int total_length(const char **words) { return *words ? (int)strlen(*words) + total_length(words + 1) : 0; }
  ]]

  it("binds enums, typedef chains and numeric macros", function()
    assert.same({ -1, 3, 4 }, { m.RED, m.GREEN, m.BLUE })
    assert.equal(0, m.next(m.RED))
    assert.equal(1.5, m.first({ 1.5 }))
    assert.same({ 3, 0.5, 1 << 40, 2, 97, 6 }, { m.COUNT, m.HALF, m.MASK, m.ROUNDED, m.LETTER, m.SIX })
    assert.equal("integer", math.type(m.ROUNDED))
    assert.is_true(kiln.has(m, "TEXT"))
    for _, name in ipairs({ "CALL", "TWICE", "LOCAL_SIZE", "EXIT_FAILURE", "malloc" }) do
      assert.is_false(kiln.has(m, name))
    end
  end)

  it("passes 12-byte and 48-byte structs by value", function()
    local v = m.doubled({ x = 1, z = 3 })
    assert.same({ 2, 0, 6 }, { v.x, v.y, v.z })
    assert.equal(12, m.doubled(v).z)
    local b = m.touched({ at = { 1, 2, 3 }, weights = { 0, 0, 0.5 }, whole = 7, bits = { low = 7, high = -15 },
      name = "abc" })
    assert.same({ 3.5, 8, 7, -16, "abc" }, { b.weights[2], b.whole, b.bits.low, b.bits.high, kiln.string(b.name) })
  end)

  it("names the field that is wrong", function()
    raises(function() m.doubled({ w = 1 }) end, "argument 1 'v' (struct vec): it has no field 'w'")
    raises(function() m.touched({ at = { x = "a" } }) end, "field 'at', field 'x' (length): expected a number")
    raises(function() m.touched({ bits = { low = 8 } }) end, "field 'low'", "(0 to 7)")
    raises(function() m.touched({ weights = { 1, 2, 3, 4 } }) end, "4 elements do not fit")
    raises(function() m.touched({ name = "abcd" }) end, "do not fit")
    raises(function() m.touched({ whole = 1, part = 2 }) end, "share their bytes")
    raises(function() m.doubled(kiln.new(m, "body")) end, "got body")
    raises(function() return kiln.new(m, "body").wieghts end, "did you mean 'weights'?")
  end)

  it("passes structs by pointer", function()
    local v, plain = kiln.new(m, "struct vec", { y = 1 }), { x = 0.1, y = 5 }
    m.grow(v)
    m.grow(plain)
    assert.equal(2, v.y)
    assert.same({ x = 0.1, y = 6, z = 0 }, plain)
    local either = {}
    m.set_whole(either)
    m.set_whole(either)
    assert.same({ whole = 3 }, either)
    assert.equal(4, m.sum_x({ { x = 1 }, { x = 3 } }, 2))
    assert.equal(5, m.sum_x(kiln.tensor({ { 1, 0, 0 }, { 4, 0, 0 } }), 2))
    raises(function() m.sum_x(v, 2) end, "has 1 element")
    raises(function() m.grow(m.constant()) end, "const")
    raises(function() m.constant().x = 1 end, "const")
  end)

  it("keeps nested fields as references, and their owner alive", function()
    local b = kiln.new(m, "body")
    local at = b.at
    b.at.x, b.weights[1], b.part = 4, 2, 1
    assert.same({ 4, 2, 0x3f800000, 3 }, { at.x, b.weights[1], b.whole, #b.weights })
    raises(function() return b.weights[3] end, "out of range")
    raises(function() b.at = { x = 9, y = false } end, "field 'y'")
    at = kiln.new(m, "body", { at = b.at }).at
    collectgarbage()
    assert.equal(4, at.x)
  end)

  it("keeps alive what a field or a global points to", function()
    local head = kiln.new(m, "struct node", { label = ("a"):rep(100) })
    head.next = kiln.new(m, "struct node", { label = ("b"):rep(200) })
    m.title = ("c"):rep(300)
    collectgarbage()
    for index = 1, 100 do local _ = ("\0"):rep(index * 3) end
    assert.equal(300, m.chain_length(head))
    assert.equal(300, m.title_length())
  end)

  it("keeps alive what copies and results point into", function()
    local nodes = kiln.new(m, "struct node[2]")
    nodes[0].label = ("a"):rep(100)
    nodes[1] = nodes[0]
    nodes[0].label = "z"
    local returned, vec = m.labelled(("b"):rep(200)), m.same(kiln.new(m, "struct vec", { x = 5 }))
    local element, copied = m.second(kiln.ones({ 9999 })), m.second({ 1, 7 })
    collectgarbage()
    collectgarbage()
    for size = 1, 300 do local _ = { ("x"):rep(size), kiln.zeros({ 9999 }) } end
    assert.same({ ("a"):rep(100), ("b"):rep(200), 5, 1, 7 }, { nodes[1].label, returned.label, vec.x, element[0],
      copied[0] })
  end)

  it("ends a view with its pointer, and shares a tensor's storage", function()
    local p, t = kiln.gc(m.squares(4), m.release), kiln.ones({ 9999 })
    local of_pointer, of_tensor = kiln.view(p, 4), kiln.view(kiln.ptr(t), 9999, "float32")
    kiln.close(p)
    t:free()
    raises(function() return of_pointer[0] end)
    assert.equal(0, kiln.zeros({ 9999 }):sum():item())
    assert.equal(9999, of_tensor:sum():item())
  end)

  it("takes a C function pointer as a finalizer, and leaves a global open when a variable for it closes", function()
    local own = kiln.load { c = [[
      int slots[2], released;
      static void release(int *slot) { released += *slot; }
      void (*releaser)(int *) = release;
      int *take(void) { slots[1] = 7; return slots + 1; }
    ]] }
    do
      local _ <close> = own.slots
      local _ <close> = kiln.gc(own.take(), own.releaser)
    end
    assert.same({ 7, 7 }, { own.released, own.slots[1] })
  end)

  it("reads and writes globals", function()
    m.counter = m.counter + 1
    m.origin.y, m.table[2] = 7, 8
    assert.same({ 6, 7, 8, 3, 9 }, { m.read_counter(), m.constant().y, m.table[2], #m.table, m.limit })
    raises(function() m.limit = 1 end, "limit is const")
    raises(function() m.counter = 0.5 end, "counter (int): expected an integer")
    raises(function() m.countr = 1 end, "did you mean 'counter'?")
    raises(function() m.COUNT, m.SIX = nil, nil; m.COUNT = 1 end, "not a variable")
  end)

  it("makes any type that C can name", function()
    assert.equal(3, kiln.new(m, "uint8_t", 3)[0])
    assert.equal(6, kiln.new(m, "int[2][3]", { { 1, 2, 3 }, { 4, 5, 6 } })[1][2])
    assert.equal(6, #kiln.new(m, "double[COUNT * 2]"))
    assert.equal(5, kiln.new(m, "struct timeval", { tv_usec = 5 }).tv_usec)
    raises(function() kiln.new(m, "nonesuch") end, "has no type 'nonesuch'")
    raises(function() kiln.new(m, "struct nonesuch") end, "size", "not known")
    raises(function() kiln.new(m, "int) x; int evil(void) { return 1; } typedef __typeof__(int") end, "has no type")
  end)

  it("reads, views and casts returned pointers", function()
    local p <close> = kiln.gc(m.squares(4), m.release)
    assert.equal(9, p[3])
    local view = kiln.view(p, { 2, 2 })
    view:set(0, 0, 65)
    assert.same({ { 65, 1 }, { 4, 9 } }, view:totable())
    assert.equal("A\0", kiln.string(p, 2))
    assert.equal(4, kiln.cast(m, "uint8_t *", p)[8])
    assert.equal(2, kiln.cast(m, "const float *", kiln.ptr(kiln.tensor({ 1, 2 })))[1])
    raises(function() m.first(p) end, "got int32_t *")
    raises(function() kiln.view(kiln.new(m, "int[2]"), { 3 }) end, "needs 12 bytes")
    local constant = kiln.cast(m, "const int32_t *", p)
    raises(function() kiln.view(constant, 4) end, "the memory is const", "kiln.cast")
    assert.equal(9, kiln.view(kiln.cast(m, "int32_t *", constant), 4):totable()[4])
    raises(function() return kiln.cast(m, "int *", 8)[0] end, "segmentation fault")
    raises(function() return kiln.cast(m, "int *", kiln.null)[0] end, "null")
  end)

  it("runs a finalizer exactly once", function()
    local function open()
      local out = kiln.new(m, "struct handle *")
      m.open_handle(42, out)
      return kiln.gc(out[0], m.close_handle)
    end
    collectgarbage()
    m.released = 0
    assert.equal(42, open().value)
    local closed, passed = open(), open()
    kiln.close(closed)
    m.close_handle(passed)
    raises(function() return closed.value end, "closed")
    raises(function() m.close_handle(passed) end, "closed")
    kiln.close(closed)
    closed, passed = nil, nil -- luacheck: ignore
    collectgarbage()
    collectgarbage()
    assert.equal(3, m.released)
  end)

  it("passes lists of strings, ended by a null", function()
    assert.equal(5, m.total_length({ "ab", "cde" }))
    assert.equal(0, m.total_length({}))
  end)

  it("keeps a function and a result valid after the module is dropped", function()
    local function make()
      local own = load "static const int values[] = {7, 8}; const int *get(void) { return values; }"
      return own.get, own.get()
    end
    local get, pointer = make()
    collectgarbage()
    collectgarbage()
    assert.equal(7, get()[0])
    get = nil -- luacheck: ignore
    collectgarbage()
    collectgarbage()
    assert.equal(8, pointer[1])
  end)
end)
