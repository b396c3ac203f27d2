-- Names in an export. Its pieces are linked together, yet each must see what it sees when loaded alone: its own
-- symbols, its module's plain ones, its imports', and then the outside world. So every symbol gets a private name,
-- and public names are given on top.
local format = require "kiln.ship.format"
local list = require "kiln.util.list"

local M = {}

---@param node kiln.ship.Node
---@return kiln.ship.Piece?
local function plain_piece(node)
  local first = node.pieces[1]
  if first and first.dtype then return nil end
  return first
end

---The pieces that a module's undefined names are looked up in, in order.
---@param node kiln.ship.Node
---@param found kiln.ship.Piece[]
---@param seen table<kiln.ship.Node, true>
---@return kiln.ship.Piece[]
local function scope_of(node, found, seen)
  if seen[node] then return found end
  seen[node], found[#found + 1] = true, plain_piece(node)
  for _, import in ipairs(node.imports) do scope_of(import, found, seen) end
  return found
end

---@param piece kiln.ship.Piece
---@param scope kiln.ship.Piece[]
---@param name string
---@return string?
local function resolve(piece, scope, name)
  if piece.defined[name] then return piece.prefix .. name end
  for _, other in ipairs(scope) do
    if other.defined[name] and name:find("^_Z") then return other.prefix .. name end -- C++ has no items by symbol
    if other.importable[name] then return other.prefix .. other.importable[name] end
  end
  return nil
end

---The exported module has first choice. A name that is taken, or that some piece needs from outside, is led by its
---module's name.
---@param nodes kiln.ship.Node[]
---@param taken table<string, true>
local function give_public_names(nodes, taken)
  for index = #nodes, 1, -1 do
    for _, piece in ipairs(nodes[index].pieces) do
      piece.aliases = {}
      for _, name in ipairs(list.keys(piece.importable)) do
        local public = piece.dtype and ("%s_%s"):format(name, piece.dtype) or name
        while taken[public] do public = ("%s_%s"):format(format.identifier(nodes[index].name), public) end
        piece.aliases[piece.importable[name]], taken[public] = public, true
      end
    end
    for _, piece in ipairs(nodes[index].pieces) do -- a name with dtypes must not come to mean an import's
      for name in pairs(piece.importable) do taken[name] = true end
    end
  end
end

---Sets each piece's `prefix`, `resolved` and `aliases`.
---@param nodes kiln.ship.Node[]
---@param prefix string starts every private name; the services get it alone
---@param name string the export's
---@return boolean uses_services
function M.assign(nodes, prefix, name)
  local services, uses_services = require("kiln.core.ship").services(), false
  local count, taken = 0, { [name .. "_last_error"] = true }
  for _, node in ipairs(nodes) do
    local scope = scope_of(node, {}, {})
    for _, piece in ipairs(node.pieces) do
      count = count + 1
      piece.prefix, piece.resolved = ("%s%d_"):format(prefix, count), {}
      for wanted in pairs(piece.undefined) do
        local symbol = resolve(piece, scope, wanted)
        if not symbol and services[wanted] then symbol, uses_services = prefix .. wanted, true end
        if symbol then piece.resolved[wanted] = symbol else taken[wanted] = true end
      end
    end
  end
  give_public_names(nodes, taken)
  return uses_services
end

return M
