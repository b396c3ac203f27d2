-- The split of a .cu file into what NVRTC compiles and its host half, which must keep every line where it was. A form
-- feed on a line of its own starts the header "own.h".
local sources = require "kiln.cuda.source"
local translate = require "kiln.cuda.host.translate"

local function count_lines(text)
  return select(2, text:gsub("\n", ""))
end

return function(bytes)
  local joined = bytes:gsub("\\\n", "") -- the preprocessor leaves no line continued
  local is_translated, host_half = pcall(translate.run, joined, 1)
  if not is_translated then return assert(type(host_half) == "table" and host_half.limit, host_half) end
  assert(joined:find("\\\n") or count_lines(host_half) == count_lines(joined), "the host's lines moved")
  local main, header = bytes:match("^(.-)\n\f\n(.*)")
  local files = { ["/main.cu"] = main or bytes, ["/own.h"] = header or "" }
  local snapshot = { files = files, order = {}, missing = {}, include_dirs = {} }
  snapshot.files = setmetatable(files, { __index = function() return "" end }) -- so that nothing is read from disk
  local unit = { name = "main", sources = { { path = "/main.cu" } }, snapshot = snapshot }
  unit.flags = { definitions = { "GIVEN=4" } }
  local ok, prepared = pcall(sources.prepare, unit, "extra<T>", function(name) return name end, #bytes % 2 == 0)
  if not ok then return assert(prepared:find("the limit of"), prepared) end
  assert(count_lines(prepared.headers["kiln_file_0.h"]) == count_lines(files["/main.cu"]) + 3, "lines moved")
end
