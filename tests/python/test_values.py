"""Modules, and values other than arrays."""

import copy
import enum
import pickle
import random

import numpy as np
import pytest

import kiln

SOURCE = """
#include <stdint.h>
#include <string.h>
#define LIMIT 7
typedef struct { int x, y; } point;
typedef struct { uint64_t high, words[2]; int64_t low; uint32_t small; } digest;
int count;
uint64_t seed = ~0ull;
int64_t offset = -1;
int add(int a, int b) { return a + b; }
double half(double x) { return x / 2; }
_Bool negate(_Bool x) { return !x; }
int64_t same(int64_t x) { return x; }
uint64_t flip(uint64_t x) { return ~x; }
const char *tail(const char *text) { return text + 1; }
int total(const int *items KILN_LEN(n), int n) { return n ? *items + total(items + 1, n - 1) : 0; }
point mirror(point p) { return (point){p.y, p.x}; }
int fold(int (*f)(int, int)) { return f(2, 3); }
int is_null(const void *p) { return !p; }
void bump(void) { count++; }
"""


@pytest.fixture(scope="module")
def m():
    return kiln.load(name="values", c=SOURCE, compiler="tcc")


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("echo")
    (folder / "init.lua").write_text("return kiln.op { wrap = function() return function(...) return ... end end }")
    return kiln.load_op(folder)


def test_numbers(m):
    results = m.add(2, 3), m.half(3), m.negate(True), m.bump(), m.same(-(2**63))
    assert [(value, type(value)) for value in results] == [
        (5, int),
        (1.5, float),
        (False, bool),
        (None, type(None)),
        (-(2**63), int),
    ]
    assert m.add(np.int64(2), enum.IntEnum("E", "A").A) == 3
    assert (m.half(np.float32(1)), m.half(np.float64(1)), m.negate(np.False_)) == (0.5, 0.5, True)


def test_integers_beyond_int64_keep_their_value(m):
    assert [m.flip(0), m.flip(2**64 - 2), m.flip(2**63 + 1)] == [2**64 - 1, 1, 2**63 - 2]
    assert m.half(2**63 + 1) == 2.0**62
    with pytest.raises(kiln.Error, match="out of range"):
        m.same(2**63 + 1)
    with pytest.raises(kiln.Error, match="flip: argument 1: the integer does not fit"):
        m.flip(2**64)


def test_so_do_variables_fields_and_elements(m):
    digest = kiln.new(m, "digest")
    assert (m.seed, m.offset) == (2**64 - 1, -1)
    m.seed, digest.high, digest.words[1], digest.low = 2**63, 2**64 - 2, np.uint64(2**63 + 1), -3
    assert (m.seed, digest.high, digest.words[1], digest.low) == (2**63, 2**64 - 2, 2**63 + 1, -3)
    assert m.flip(digest.high) == 1
    for owner, name in [(digest, "low"), (digest, "small"), (m, "offset")]:
        with pytest.raises(kiln.Error, match="too large|out of range"):
            owner[name] = 2**64 - 1


WIDE = """return kiln.op {
  c = [[
    #include <stdint.h>
    #define ALL UINT64_MAX
    #define PRIME 0x9e3779b97f4a7c15ull
    #define LESS (-1)
    #define FLIP(x) (~(uint64_t)(x))
    static const uint64_t TOP = (1ull << 63) + 1;
    uint64_t flip(uint64_t x) { return ~x; }
    int64_t negate(int64_t x) { return -x; }]],
  cxx = [[
    #include <tuple>
    #include <vector>
    using u64 = unsigned long long;
    constexpr u64 NONE = ~0ull;
    enum class Flag : u64 { LAST = 1ull << 63 };
    struct Table {
      std::vector<u64> keys;
      u64 latest = ~2ull;
      u64 add(u64 key) { return keys.push_back(key), key + 1; }
      int size(int by) { return -by; }
      u64 size(u64 by, int) { return -by; }
    };
    std::tuple<u64, long> both(long n) { return {~0ull, n}; }]],
  cxxflags = "-O0",
  wrap = function(native)
    return {
      flips = function(a, b) return { native.flip(a), native.flip(b) }, native.negate(5), -7 end,
      element = function(x) return x[0] end,
      negate = function(x) return native.negate(x) end,
    }
  end,
}"""


def test_so_do_macros_members_and_wraps(tmp_path, echo):
    (tmp_path / "init.lua").write_text(WIDE)
    op, top = kiln.load_op(tmp_path), 2**64 - 1
    m = kiln.native(op)
    for _ in range(2):
        assert (m.ALL, m.PRIME, m.LESS, m.FLIP(1), m.TOP) == (top, 0x9E3779B97F4A7C15, -1, top - 1, 2**63 + 1)
        assert (m.NONE, m["Flag::LAST"]) == (top, 2**63)
    table = m.Table()
    assert (table.latest, table.add(top - 1), table.keys) == (top - 2, top, [top - 1])
    assert (table.size(1), table.size(1, 0), m.both(-2)) == (-1, top, (top, -2))
    assert (op.flips(0, top - 3), op.flips(1, 2)[0]) == (([top, 3], -5, -7), [top - 1, top - 2])
    assert (op.element(np.array([top], np.uint64)), echo([top, -1])) == (top, [top, -1])
    with pytest.raises(kiln.Error, match="may be signed or a uint64_t"):
        m.both(-1)
    with pytest.raises(kiln.Error, match="18446744073709551615 is out of range"):
        op.negate(top)


def test_so_do_a_kernels_constants(nvrtc):
    m = kiln.load(cuda="#define ALL (~0ull)\n__device__ const long LESS = -1;")
    assert (m.ALL, m.LESS, m.ALL) == (2**64 - 1, -1, 2**64 - 1)


def test_strings(m, tmp_path):
    assert [m.tail("xé"), m.tail(b"x\xff"), m.tail("x\udcff")] == ["é", "\udcff", "\udcff"]
    assert m.tail(tmp_path) == str(tmp_path)[1:]


def test_structs_lists_and_pointers(m):
    point = m.mirror({"x": 1, "y": 2})
    point.y = 9
    assert (point.x, m.mirror(point).x, m.total((1, 2, 3), 3), m.total(range(5), 5)) == (2, 9, 6, 10)
    items = kiln.new(m, "int[3]", [1, 2, 3])
    items[0] = 65
    assert (m.total(items, 3), kiln.string(items, 2), kiln.sizeof(m, "point")) == (70, b"A\0", 8)
    assert kiln.cast(m, "point *", items).y == 2
    assert (m.fold(m.add), m.is_null(kiln.null), m.is_null(items)) == (5, 1, 0)


def test_variables_are_read_each_time(m):
    m.count = 40
    assert m.count == 40
    m.bump()
    assert (m.count, m["LIMIT"]) == (41, 7)
    assert {"add", "count", "LIMIT"} <= set(dir(m))


def test_errors_name_their_cause(m):
    circle = []
    circle.append(circle)
    for arguments, message in [
        ((1,), "expected 2 arguments"),
        ((1, 2**40), "out of range"),
        ((1, "2"), "argument 2"),
        ((1, print), "add: argument 2: Kiln takes no builtin"),
        ((circle, 1), "too deeply"),
    ]:
        with pytest.raises(kiln.Error, match=message):
            m.add(*arguments)
    assert not hasattr(m, "ad")
    with pytest.raises(kiln.Error, match="has no 'mirrer'.*'mirror'"):
        m.mirrer()
    with pytest.raises(kiln.Error, match="sorces"):
        kiln.load(sorces=["a.c"])
    with pytest.raises(kiln.Error, match="neither a shipped op"):
        kiln.load_op("absent")
    with pytest.raises(TypeError, match="pickled"):
        pickle.dumps(m)
    assert copy.deepcopy([m, m.add]) == [m, m.add]


def test_diagnostics_point_into_the_python_file(run):
    done = run(
        '''import kiln
kiln.load(c="""
int fine;
int broken(void) { return oops; }""")''',
        status=1,
    )
    assert "script.py:4" in done.stderr.partition("kiln.Error")[2]


def test_code_from_the_prompt_is_the_modules_own():
    line = """kiln.load(cxx="unsigned long flip(unsigned long x) { return ~x; }").flip(0)"""
    assert eval(compile(line, "<stdin>", "eval")) == 2**64 - 1


def test_nested_values_come_back_as_they_went(echo):
    generator = random.Random(23)

    def make(depth):
        count = generator.randint(1, 4)
        return generator.choice(
            [
                lambda: generator.randint(-(2**63), 2**63 - 1),
                generator.random,
                lambda: count > 2,
                lambda: "a\0é" * count,
                lambda: [make(depth + 1) for _ in range(count - 1)],
                lambda: {f"k{index}": make(depth + 1) for index in range(count)},
            ][: 6 if depth < 4 else 4]
        )()

    for _ in range(300):
        values = tuple(make(0) for _ in range(generator.choice([2, 3, 40])))
        assert echo(*values) == values
    assert echo(None, 1, flag=True) == (None, 1, {"flag": True})


def test_reload_export_and_the_second_tier(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = tmp_path / "speed.c"
    source.write_text("int speed(void) { return 1; }")
    module = kiln.load(sources=["speed.c"])
    speed = module.speed
    kiln.optimize(module)
    assert (speed(), kiln.info(module)["tier"], kiln.reload(module)) == (1, "cc", False)
    source.write_text("int speed(void) { return 2; }")
    assert (kiln.reload(module), speed()) == (True, 2)
    assert kiln.load_module(kiln.export(module, tmp_path / "speed.so")).speed() == 2
    assert kiln.load(c="int speed(void); int more(void) { return speed() + 1; }", imports=[module]).more() == 3
    source.write_text("int speed(void) { return oops; }")
    with pytest.raises(kiln.Error, match="oops"):
        kiln.reload(module)
    assert speed() == 2
