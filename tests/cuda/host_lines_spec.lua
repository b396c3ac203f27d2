-- The translation of a CUDA source into its host half must keep every line's number, whatever the source holds.
local support = require "support"

package.path = support.source_dir .. "/lua/?.lua;" .. package.path
local translate = require "kiln.cuda.host.translate"

local WORDS = { "<<<", ">>>", "__global__", "__device__", "__managed__", "template", "<", ">", "(", ")", "{", "}", "[",
  "]", ";", ",", "::", "=", ":", "...", "struct", "using", "operator", "extern", "\n", 'R"(\n)"' }

local function count_lines(text)
  return select(2, text:gsub("\n", ""))
end

it("keeps the lines of damaged sources", function()
  local lines, changed = {}, 0
  for line in io.lines(support.source_dir .. "/tests/fuzz/cuda_source/launchers") do lines[#lines + 1] = line end
  math.randomseed(18)
  for _ = 1, 2000 do
    local first, pieces = math.random(#lines), {}
    for piece in table.concat(lines, "\n", first, math.min(#lines, first + 6)):gmatch("[%w_]*[^%w_]?") do
      pieces[#pieces + 1] = piece
    end
    for _ = 1, math.random(3) do
      pieces[math.random(#pieces)] = math.random(2) == 1 and "" or " " .. WORDS[math.random(#WORDS)] .. " "
    end
    local source = table.concat(pieces)
    local result = translate.run(source, 1)
    assert.equal(count_lines(source), count_lines(result), source)
    if result ~= source then changed = changed + 1 end
  end
  assert.is_true(changed > 1000)
end)
