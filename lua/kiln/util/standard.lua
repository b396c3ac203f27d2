-- The names of Lua's own global functions and libraries.
local list = require "kiln.util.list"

return {
  FUNCTIONS = list.set [[assert collectgarbage dofile error getmetatable ipairs load loadfile next pairs pcall print
    rawequal rawget rawlen rawset require select setmetatable tonumber tostring type warn xpcall]],
  LIBRARIES = list.set "coroutine debug io math os package string table utf8",
}
