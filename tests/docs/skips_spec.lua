-- scripts/count-tests, which makes .ci/run fail on a skip that is not expected.
local support = require "support"

local LIST = "# a comment\n[always]\nno data\nno nvcc\n\n[sanitizer]\nit is sanitized\n"

local function count(log, ...)
  local folder = support.folder({ log = log, list = LIST })
  return support.run({ "env", "-C", folder, support.source_dir .. "/scripts/count-tests", "log", ... })
end

-- What the real runner prints for a spec.
local function log_of(spec)
  local path = support.write(support.folder() .. "/a_spec.lua", spec)
  return support.run({ support.kiln, support.source_dir .. "/tests/run.lua", path }).output
end

local function cmocka_log(reason)
  return "[ RUN      ] fine\n[       OK ] fine\n[ RUN      ] needs_sm90\n" .. reason .. "[  SKIPPED ] needs_sm90\n"
    .. "[  PASSED  ] 1 test(s).\n[  SKIPPED ] 1 test(s), listed below:\n[  SKIPPED ] needs_sm90\n"
end

describe("the check of skips", function()
  it("passes those that are listed, however they were made", function()
    local log = log_of 'it("a", function() pending("no data") end) pending("b (no nvcc)") it("c", function() end)'
    local result = count(log .. cmocka_log("no nvcc\n"), "list", "always")
    assert.equal(0, result.status, result.output)
    assert.matches("\n2 passed, 0 failed, 3 skipped\n$", result.output)
  end)

  it("fails on any other, and names it", function()
    for name, log in pairs({
      inside = log_of 'it("inside", function() pending("no data at all") end)',
      ["no data"] = log_of 'pending("no data")',
      needs_sm90 = cmocka_log(""),
    }) do
      local result = count(log, "list", "always")
      assert.equal(1, result.status, result.output)
      assert.matches("UNEXPECTED SKIP: " .. name, result.output, 1, true)
      assert.equal(0, count(log).status)
    end
  end)

  it("allows the sanitizer's skips only in its run", function()
    local log = cmocka_log("it is sanitized\n")
    assert.same({ 1, 0 }, { count(log, "list", "always").status, count(log, "list", "always", "sanitizer").status })
  end)

  it("fails without its list", function()
    assert.equal(1, count("", "absent", "always").status)
  end)
end)
