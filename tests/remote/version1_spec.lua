-- A conversation in version 1 of the remote protocol. A Kiln that says it speaks that version must hold it, byte for
-- byte, so a change that fails this needs a new version, and a conversation of its own.
local frames = require "remote.frames"
local helpers = require "remote.helpers"
local kiln = require "kiln"
local support = require "support"

local text, integer = frames.text, frames.integer

local function request(name, ...) return frames.frame("Q", text(name) .. table.concat({ ... })) end
local function result(...) return frames.frame("R", table.concat({ ... })) end
local function floats(...) return frames.frame("D", string.pack("<fff", ...)) end
local function list(...) return "{" .. table.concat({ ... }) .. ";}" end
local function field(key, value) return "{;" .. text(key) .. value .. "}" end
local function named(name, handle) return "x" .. text(name) .. integer(handle) end

-- Three float32 elements at the start of a block.
local function tensor(position, block)
  return "x" .. text "tensor"
    .. list(integer(position), integer(block), integer(0), text "float32", list(integer(3)), list(integer(1)), "f")
end

local SOURCE = "int scale(float *x, int n, float by) { for (int i = 0; i < n; i++) x[i] *= by; return n; }"
local LAYER = "{;" .. text "folder" .. text "/" .. text "fields"
  .. "{;" .. text "c" .. text(SOURCE) .. text "compiler" .. text "tcc" .. "}}"

-- What the near side sends, and how the reply ends. What comes before that has keys in no fixed order.
local CONVERSATION = {
  { request("hello", integer(1)), result(field("version", text(kiln.version))) },
  { request("allocate", text "cpu", integer(12)), result(integer(1)) },
  { request("write", integer(1), integer(0), integer(12)) .. floats(1, 2, 3), result() },
  { request("builder", list(LAYER), list(), "n"), result(named("object", 2)) },
  { request("load", named("handle", 2)), "}" .. named("object", 3) .. named("object", 4) },
  { request("module", text "get", named("handle", 3), text "scale"), result(named("function", 5), "t") },
  { request("call", named("handle", 5), tensor(1, 1), integer(3), integer(2)), "}" .. integer(3) },
  { request("read", integer(1), integer(0), integer(12)), floats(2, 4, 6) .. result() },
}

describe("the far side", function()
  it("holds a conversation in version 1", function()
    local sent, folder = {}, support.folder()
    for index, turn in ipairs(CONVERSATION) do sent[index] = turn[1] end
    local _, received = support.start(helpers.command(folder), nil, { input = table.concat(sent) })()
    local at = assert(received:match("^\nkiln serve: protocol 1, Kiln [%w.]+\r?\n()"), received)
    for index, turn in ipairs(CONVERSATION) do
      local reply = ""
      repeat
        local kind, body
        kind, body, at = string.unpack("<xxc1xs4", received, at)
        if kind ~= "B" then reply = reply .. frames.frame(kind, body) end
        assert.are_not.equal("E", kind, body)
      until kind == "R"
      assert.equal(turn[2], reply:sub(-#turn[2]), "request " .. index)
    end
  end)
end)
