-- Declarators of pointers, arrays and functions, with brackets and qualifiers where they are allowed. Each type is
-- also built from one typedef for each step, and the two must agree.
local scalars = require "tinycc.generator.scalars"

local FOLLOWERS = { start = "pointer array", pointer = "pointer array call", array = "pointer array", call = "pointer" }

-- The steps from a declared name to its base type.
local function choose_steps(w)
  local last = "start"
  return w:some(1, 5, function()
    last = w:word(FOLLOWERS[last])
    if last == "array" then return { kind = last, text = ("[%d]"):format(w:between(1, 5)) } end
    if last == "call" then
      return { kind = last, text = w:pick { "(void)", "(int)", "(char *, ...)", "(int (*)[2])" } }
    end
    return { kind = last, text = w:pick { "*", "*", "*const ", "*volatile " } }
  end)
end

local function declarator(w, steps, name)
  local text, is_pointer = name, false
  for _, step in ipairs(steps) do
    if (is_pointer and step.kind ~= "pointer") or (text ~= "" and w:one_in(4)) then text = "(" .. text .. ")" end
    is_pointer = step.kind == "pointer"
    text = is_pointer and step.text .. text or text .. step.text
  end
  return w:one_in(4) and "(" .. text .. ")" or text
end

local function respell(w, name)
  local words = {}
  for word in name:gmatch("%S+") do words[#words + 1] = word end
  if name:find("short") or name:find("long$") then words[#words + 1] = w:pick { "int", "" } end
  return table.concat(w:shuffled(words), " ")
end

return function(w)
  w:open_test()
  for _ = 1, 2 do
    local base, steps = w:pick(scalars.ALL).name, choose_steps(w)
    local stepwise, name = base, w:name("v")
    for index = #steps, 1, -1 do
      local alias = w:name("T")
      w:add("typedef %s %s;", stepwise, declarator(w, { steps[index] }, alias))
      stepwise = alias
    end
    w:add("%s%s %s, plain%s;", w:pick { "", "static " }, respell(w, base), declarator(w, steps, name), name)
    w:add("SEE_TYPE(plain%s); SEE(sizeof(%s %s));", name, respell(w, base), declarator(w, steps, ""))
    w:add("SEE(_Generic(&%s, %s *: 1, default: 0));", name, stepwise)
    local use = name
    for _, step in ipairs(steps) do
      if step.kind == "call" then
        use = ("%s(%s)"):format(use, step.text == "(void)" and "" or "0")
      else
        w:add("SEE(sizeof %s);", use)
        use = "(*" .. use .. ")"
      end
    end
  end
  w:add("}")
end
