-- Builds the engine of docs/tutorial-engine.md from the page's own files, and follows its steps.
local support = require "support"

it("the tutorial's engine keeps its score through edits and a crash", function()
  local library = support.build_dir .. (support.is_windows and "/kiln.dll" or "/libkiln.so")
  if support.sanitized() or not support.exists(library) then
    return pending("there is no libkiln without sanitizers to link a host with")
  end
  local files = {}
  for name, text in support.read(support.source_dir .. "/docs/tutorial-engine.md"):gmatch("```%a+ (%S+)\n(.-)```") do
    files[name] = text
  end
  local folder = support.folder(files)
  assert.same({ output = "", status = 0 }, support.run { "cc", folder .. "/main.c", "-o", folder .. "/game",
    "-I" .. support.source_dir .. "/src/include", "-L" .. support.build_dir, "-lkiln",
    support.is_windows and "-llua54" or "-llua5.4", "-Wl,-rpath," .. support.build_dir })
  local function saving(step)
    local text = ("%q"):format((files["rules.c"]:gsub("10", step))):gsub("\n", "n")
    return ("do io.open('rules.c', 'w'):write(%s):close() end\n"):format(text)
  end
  local input = "\n" .. saving "1" .. "rules.tick()\n" .. saving "*(int *)8" .. saving "2" .. "\n"
  local environment = { PATH = support.is_windows and support.build_dir or nil }
  local result = support.run({ folder .. "/game" }, environment, { folder = folder, input = input })
  assert.matches("^10\n20\n21\n22\n23\n[^\n]*segmentation fault.*\n25\n$",
    (result.output:gsub("score ", ""):gsub("[^\n]*: waiting for [^\n]*\n", "")))
end)
