-- The lines of one case, and the random choices that make it. A seed gives the same choices on every machine.
local M = {}

local Writer = {}
Writer.__index = Writer

function M.new(seed)
  return setmetatable({ state = seed, lines = {}, names = 0 }, Writer)
end

-- 64 random bits, by SplitMix64.
function Writer:bits()
  self.state = self.state + 0x9e3779b97f4a7c15
  local mixed = (self.state ~ self.state >> 30) * 0xbf58476d1ce4e5b9
  mixed = (mixed ~ mixed >> 27) * 0x94d049bb133111eb
  return mixed ~ mixed >> 31
end

function Writer:between(low, high)
  return low + (self:bits() >> 1) % (high - low + 1)
end

function Writer:one_in(count)
  return self:between(1, count) == 1
end

function Writer:pick(choices)
  return choices[self:between(1, #choices)]
end

-- One of the words of a text.
function Writer:word(text)
  local words = {}
  for word in text:gmatch("%S+") do words[#words + 1] = word end
  return self:pick(words)
end

-- A list of `low` to `high` results of `make(index)`.
function Writer:some(low, high, make)
  local made = {}
  for index = 1, self:between(low, high) do made[index] = make(index) end
  return made
end

function Writer:shuffled(items)
  local result = {}
  for count, item in ipairs(items) do table.insert(result, self:between(1, count), item) end
  return result
end

-- A name that is new in the whole unit.
function Writer:name(stem)
  self.names = self.names + 1
  return stem .. self.names .. "@"
end

function Writer:add(format, ...)
  self.lines[#self.lines + 1] = select("#", ...) > 0 and format:format(...) or format
end

-- Opens the case's function. The kind closes it.
function Writer:open_test()
  self:add("static void test@(void *peer) {")
end

-- Reports the value of an expression of the given scalar type.
function Writer:see(scalar, text)
  self:add("%s((%s));", scalar.is_real and "SEE_REAL" or "SEE", text)
end

-- Picks one of the forms, and replaces each $name in it by what `holes[name]` is or returns.
function Writer:fill(forms, holes)
  return (self:pick(forms):gsub("%$(%a+)", function(name)
    local hole = assert(holes[name], name)
    return type(hole) == "function" and hole() or hole
  end))
end

return M
