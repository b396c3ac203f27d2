-- Kiln's private JSON module, which scripts cannot require, read from the source tree.
local folder = require("support").source_dir .. "/lua/"

local environment = setmetatable({}, { __index = _G })
function environment.require(name)
  return assert(loadfile(folder .. name:gsub("%.", "/") .. ".lua", "t", environment))()
end

return environment.require "kiln.util.json"
