-- A line of flags, as pkg-config prints it or a person pastes it. Its words must come back once they are escaped.
local words = require "kiln.util.words"

return function(line)
  local ok, found = xpcall(words.split, tostring, line, ".")
  if not ok then return assert(found:find("a quote is not closed", 1, true)) end
  local quoted = {}
  for index, word in ipairs(found) do quoted[index] = "'" .. word:gsub("[\\']", "'\\%0'") .. "'" end
  local again = words.split(table.concat(quoted, " "), ".")
  assert(#again == #found and table.concat(again, "\0") == table.concat(found, "\0"))
end
