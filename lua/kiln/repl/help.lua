-- .help NAME. The topics come from the annotations, by way of the file that scripts/reference.lua writes.
local M = {}

local MAGIC = "kiln help 1\n"

---@type table<string, string>?
local topics

---@return table<string, string> text by name, such as "kiln.load" or "Tensor:sum"
function M.topics()
  if topics then return topics end
  local name = require("kiln.util.install").find("share/kiln/help.txt")
  local text = name and require("kiln.core.file").read(name) or ""
  topics = {}
  for topic, body in (text:sub(1, #MAGIC) == MAGIC and text or ""):gmatch("\f([^\n]*)\n([^\f]*)\n") do
    topics[topic] = body
  end
  return topics
end

---@param name string
---@return string?
function M.find(name)
  local all, found = M.topics(), {}
  local exact = all[name] or all["kiln." .. name]
  if exact then return exact end
  for _, topic in ipairs(require("kiln.util.list").keys(all)) do
    if topic:match("[%w_]*$") == name:match("[%w_]*$") then found[#found + 1] = all[topic] end
  end
  return found[1] and table.concat(found, "\n\n")
end

return M
