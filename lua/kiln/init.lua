-- The `kiln` table. Each public name lives in a file under api/, which loads when the name is first read.
local public = require "kiln.public"

local metatable = {}

function metatable.__index(kiln, name)
  local home = public[name]
  if not home then return nil end
  kiln[name] = require(home)[name]
  return rawget(kiln, name)
end

function metatable.__pairs(kiln)
  for name in next, public do local _ = kiln[name] end
  return next, kiln, nil
end

---Lets `require "kiln.ops.NAME"` find the shipped ops.
---@param module string
local function find_op(module)
  local name = module:match("^kiln%.ops%.([%w_.]+)$")
  if not name then return nil end
  local folder = require("kiln.util.install").find("share/kiln/ops")
  if not folder then return "the shipped ops are not installed beside Kiln" end
  local path, tried = package.searchpath(name, folder .. "/?/init.lua;" .. folder .. "/?.lua")
  if not path then return tried end
  return assert(loadfile(path)), path
end

if package and package.searchers then table.insert(package.searchers, find_op) end

return setmetatable({}, metatable)
