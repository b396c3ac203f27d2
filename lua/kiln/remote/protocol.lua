-- What both sides of a link agree on, beyond the frames of src/remote/link.h. docs/remote-protocol.md describes it.
local M = {}

M.VERSION = 1

---The line that `kiln serve` starts with, which every version spells alike. It holds the protocol's version and Kiln's.
M.GREETING = "\nkiln serve: protocol %d, Kiln %s\n"
M.GREETING_PATTERN = "\nkiln serve: protocol (%d+), Kiln ([%w.+-]+)(\r?)\n()"

M.REQUEST, M.RELEASE, M.CANCEL, M.DATA, M.RESULT, M.ERROR, M.PRINTED, M.BEAT = "Q", "F", "C", "D", "R", "E", "P", "B"
M.NOTICE = "N"

---What a link gives in place of a frame: none yet, and the end of its input.
M.NONE, M.ENDED = "-", "."

M.MAX_HANDLE = (1 << 22) - 1

---Raises unless something that the other side has sent is as the protocol says.
---@param holds any
---@param what string
function M.require(holds, what)
  if not holds then error("malformed message: " .. what, 0) end
end

---@generic T
---@param value T
---@param kind string a Lua type, or "integer"
---@param what string
---@return T
function M.expect(value, kind, what)
  if type(value) == kind and not (kind == "table" and getmetatable(value)) or math.type(value) == kind then
    return value
  end
  error(("malformed message: %s is no %s"):format(what, kind), 0)
end

---@param value any
---@return number
function M.expect_time(value)
  M.require(math.type(value) and value >= 0 and value < math.huge, "a time is no number of seconds")
  return value
end

---@param value table
---@return table copy made without its metamethods
function M.contents(value)
  local copy = {}
  for key, item in next, value do copy[key] = item end
  return copy
end

-- These add to a list for `may_differ`, of kiln.core.remote_message.

---@param cells table
---@param holder table
---@param before table its contents
---@param metatable table?
function M.watch_table(cells, holder, before, metatable)
  local at, count = cells.n or 0, 0
  for _ in next, before do count = count + 1 end
  cells[at + 1], cells[at + 2], cells[at + 3], cells[at + 4], cells.n = holder, before, count, metatable, at + 4
end

---@param cells table
---@param holder function
---@param before any the upvalue's value
---@param index integer
function M.watch_upvalue(cells, holder, before, index)
  local at = cells.n or 0
  cells[at + 1], cells[at + 2], cells[at + 3], cells.n = holder, before, index, at + 4
end

return M
