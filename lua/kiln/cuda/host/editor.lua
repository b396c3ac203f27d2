-- Edits to preprocessed text, token by token. White space and directives stay where they are, so every line keeps its
-- number whatever is replaced.
local tokens = require "kiln.source.tokens"

local M = {}

---@class kiln.cuda.Editor
---@field text string
---@field tokens kiln.source.Tokens as they were read
---@field written table<integer, string> what stands in the place of each token that was edited
local Editor = {}
Editor.__index = Editor

---@param text string
---@return kiln.cuda.Editor
function M.new(text)
  return setmetatable({ text = text, tokens = tokens.read(text), written = {} }, Editor)
end

---@param at integer
---@return string token as it stands now
function Editor:current(at)
  return self.written[at] or self.tokens[at]
end

---@param first integer
---@param last integer
---@param text string? on one line
function Editor:replace(first, last, text)
  for at = first, last do self.written[at] = "" end
  self.written[first] = text or self.written[first]
end

---@param at integer
---@param text string
function Editor:before(at, text)
  self.written[at] = text .. " " .. self:current(at)
end

---@param at integer
---@param text string
function Editor:after(at, text)
  self.written[at] = self:current(at) .. " " .. text
end

---A range as it stands now, on one line.
---@param first integer
---@param last integer
---@return string
function Editor:spell(first, last)
  local source, pieces = self.tokens, {}
  for at = first, last do
    local touches = at == first or source.at[at] == tokens.last_offset(source, at - 1) + 1 -- as the halves of `+=` do
    pieces[#pieces + 1] = (touches and "" or " ") .. self:current(at)
  end
  return (table.concat(pieces):gsub("\n", " "))
end

---@return string
function Editor:result()
  local source, text, written, pieces, from = self.tokens, self.text, self.written, {}, 1
  for at = 1, #source do
    if written[at] then
      local token = source[at]
      local newlines = token:find("\n", 1, true) and token:gsub("[^\n]", "") or "" -- those of a raw string
      pieces[#pieces + 1] = text:sub(from, source.at[at] - 1) .. written[at]
      if not written[at]:find("\n", 1, true) then pieces[#pieces + 1] = newlines end
      from = tokens.last_offset(source, at) + 1
    end
  end
  return table.concat(pieces) .. text:sub(from)
end

return M
