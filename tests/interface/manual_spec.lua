-- The released manual's examples still print what they showed.
local check_shown = require "support.shown"
local lacks = require("support.ops").lacks
local support = require "support"

local FOLDER = support.source_dir .. "/tests/data/manual/"

-- A result may differ only where the changelog gives the step to upgrade.
local CHANGES = {
  ["builders.lua"] = { was = "nil it has writable state (n)", is = "true" }, -- such a module now changes tiers
}

describe("the released manual", function()
  for _, name in ipairs(support.list(FOLDER)) do
    if name:find("%.lua$") then
      it("prints what it showed in " .. name, function()
        local script, change = support.read(FOLDER .. name), CHANGES[name]
        local reason = script:find("cuda") and lacks("cuda")
        if reason then return pending(reason) end
        if change then script = script:gsub(change.was:gsub("%p", "%%%0"), change.is) end
        check_shown(name, script)
      end)
    end
  end
end)
