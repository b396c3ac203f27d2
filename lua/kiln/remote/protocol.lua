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

---Whether a value has stayed as it was, where 1 is not 1.0, and NaN is NaN.
---@param before any
---@param now any
---@return boolean
function M.is_same(before, now)
  if type(before) ~= "number" then return rawequal(before, now) end
  return math.type(before) == math.type(now) and (before == now or before ~= before and now ~= now)
end

---@param before table
---@param now table
---@return table<any, true>? keys whose values differ, if any do
function M.changed_keys(before, now)
  local keys, is_same = nil, M.is_same
  for key, item in next, before do
    if not is_same(item, rawget(now, key)) then
      keys = keys or {}
      keys[key] = true
    end
  end
  for key in next, now do
    if before[key] == nil then
      keys = keys or {}
      keys[key] = true
    end
  end
  return keys
end

---@param value table
---@return table copy made without its metamethods
function M.contents(value)
  local copy = {}
  for key, item in next, value do copy[key] = item end
  return copy
end

---Adds a table or an upvalue to a list for `may_differ`, of kiln.core.remote_message.
---@param cells table
---@param holder table|function
---@param before table its contents; for a function, a list of the upvalue's value
---@param index integer? of that upvalue
function M.add_cell(cells, holder, before, index)
  local at, count = cells.n or 0, 0
  for _ in next, before do count = count + 1 end
  cells[at + 1], cells[at + 2], cells[at + 3], cells.n = holder, before, index or count, at + 3
  if index then cells[at + 2] = before[1] end
end

return M
