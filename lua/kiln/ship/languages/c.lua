-- C and C++ in an export, as a kiln.ship.Language. Opening an export reads this file, and only exporting c_pieces.lua.
local open = require "kiln.ship.open"
local parts = require "kiln.c.part"

local M = {}

local REQUESTS = "kiln.c.request" -- required where it is used, since opening an export needs no sources

---@param node kiln.ship.Node
---@param loaded kiln.CPart?
function M.gather(node, loaded)
  require("kiln.ship.languages.c_pieces").gather(node, loaded)
end

-- The pieces are all that C stores, and the fingerprint covers all that decides them.
function M.store() end
function M.compare() end

---A request with no sources, for a part whose code is ready.
---@param name string
---@param shared string[]
---@return kiln.Request
function M.bare_request(name, shared)
  local snapshot = { files = {}, order = {}, missing = {} }
  return { name = name, sources = {}, snapshot = snapshot, shared = shared, objects = {}, check = false }
end

---@param record kiln.Record
---@param stored kiln.ship.Module
---@param opened kiln.ship.Library
---@param may_compile boolean
---@return kiln.Part
function M.open(record, stored, opened, may_compile)
  -- A machine may have the sources, yet lack the headers or libraries that compiling them takes.
  local has_request, request = false, nil
  if may_compile then has_request, request = pcall(require(REQUESTS).new, record.plan) end
  if not has_request then request = M.bare_request(record.plan.name, open.find_libraries(stored, opened.path)) end
  local part = parts.new(record, assert(request))
  part.default_dtype = stored.default_dtype
  for _, piece in ipairs(stored.pieces) do part:add_ready(piece.dtype, open.code_of(opened, piece)) end
  return part
end

return M
