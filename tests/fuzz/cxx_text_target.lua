-- What reads C++ as text: a preprocessed unit, a name that a script asks for, and what a Paddle op declares. No text
-- may make any of it raise, and taking the insertions out of a unit must give it back.
local names = require "kiln.cxx.names"
local paddle = require "kiln.cxx.paddle.declaration"
local texts = require "kiln.cxx.text"

local function read_unit(whole)
  local text, added = texts.read(whole, function(file) return not file:find("^/usr") end), 0
  for _, insertion in ipairs(text.insertions) do
    added = added + #insertion.text
    assert(not insertion.text:find("\n"), "an insertion moves the lines")
  end
  assert(#text:code(whole, false, true) == #whole + added, "the insertions are out of order")
  text:code(whole, true, true)
  text:leading_headers()
  text:drop_insertions()
  assert(text:code(whole, false, true) == whole)
end

return function(bytes)
  read_unit('# 1 "main.cpp"\n' .. bytes)
  names.split(names.key(bytes:match("[^\n]*")))
  local op = paddle.read("op", "letters \n" .. bytes)
  if op then paddle.prototype(op) end
end
