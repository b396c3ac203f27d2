-- Runs each page's ```lua blocks as one script, and checks each `--> text` against what it prints.
local check_shown = require "support.shown"
local support = require "support"
local lacks = require("support.ops").lacks

-- The page with everything but its Lua blanked, so that errors keep their line numbers.
local function extract(page)
  local lines, inside = {}, false
  for line in page:gmatch("([^\n]*)\n") do
    local is_fence = line:find("^```")
    lines[#lines + 1] = inside and not is_fence and line or ""
    if is_fence then inside = line == "```lua" end
  end
  return table.concat(lines, "\n")
end

-- The anchors that GitHub gives a page's headings.
local function anchors_of(page)
  local anchors = {}
  for heading in ("\n" .. page:gsub("```.-```", "")):gmatch("\n#+ ([^\n]+)") do
    anchors[heading:lower():gsub("[^%w_ -]", ""):gsub(" ", "-")] = true
  end
  return anchors
end

local pages = support.run({ "find", support.source_dir .. "/README.md", support.source_dir .. "/docs", "-name",
  "*.md" })

for path in pages.output:gmatch("[^\n]+") do
  local page, name = support.read(path), path:match("[^/]*$")

  describe(name, function()
    local script = extract(page)
    if script:find("%S") then
      it("prints what its examples show", function()
        local reason = script:find("cuda") and lacks("cuda")
        if reason then return pending(reason) end
        check_shown(name, script)
      end)
    end

    if page:find("%]%([%w.#]") then
      it("links only to files and headings that exist", function()
        for file, anchor in page:gsub("```.-```", ""):gsub("`.-`", ""):gmatch("%]%(([%w._/-]*)#?([%w_-]*)%)") do
          local target = file == "" and path or path:match("^.*/") .. file
          assert.is_true(support.exists(target), file)
          if anchor ~= "" then assert.is_true(anchors_of(support.read(target))[anchor], file .. "#" .. anchor) end
        end
      end)
    end
  end)
end
