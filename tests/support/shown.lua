-- Checks a script against the results that it shows in `--> text` comments.
local support = require "support"

local function squeeze(text)
  return (text:gsub("%s+", " "):gsub("^ ", ""):gsub(" $", ""))
end

-- Runs the script in a folder of its own. Each result must be a line of what it prints, in order, but for its blanks.
return function(name, script)
  local result = support.run({ "env", "-C", support.folder({ [name] = script }), support.kiln, name })
  assert(result.status == 0, result.output)
  local printed = result.output:gmatch("[^\n]*")
  for wanted in script:gmatch("%-%-> ?([^\n]*)") do
    repeat
      local line = printed()
      assert(line, ("%q is not in its place in:\n%s"):format(wanted, result.output))
    until squeeze(line) == squeeze(wanted)
  end
end
