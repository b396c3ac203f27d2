-- Conditions that are partly constant, and the dead code around them, with labels and cases that lead back into it.
local CONDITIONS = {
  "($c && $c)", "($c || $c)", "($c && $c)", "($c || $c)", "($c && $c || $c)", "($c || $c && $c)", "!$c",
  "($c ? $c : $c)", "($c, $c)", "($c == $pure)", "($pure + $c)", "($c ?: $c)", "(long)$c", "($c ? 0.5 : 0)",
  "({ $s $c; })",
}
-- These have no side effects, so they may stand where the order of evaluation is open.
local PURE = {
  "0", "1", "0", "1", "2", "0.0", "0.5", "0x100000000", "sizeof(NOTED(9))", "yes", "no", "(yes > no)", "(half < 0)",
  "half", '!"text"', "!!peer", "(test@ != 0)", "(yes && 1)", "(no || 0)",
}
local STATEMENTS = {
  "if ($c) { $s }", "if ($c) { $s } else { $s }", "SEE($c);", "if ($c) n++;", "(void)$c;", "$s $s",
  "$c ? SEE($id) : (void)0;", "SEE(yes * 3 + !!$pure * (yes + !!$c));", "while (0) { $s }", "do { $s } while (0);",
  "for (int i = 0; i < 2 && $c; i++) { $s if ($c) continue; $s }", "while (1) { $s break; $s }",
  "do { if ($c) break; $s } while (0 && $c);", "for (; 0; NOTED($id)) { $s }",
  "switch (!!$c) { $s case 0: $s if (0) { case 1: $s } }",
}
-- A statement expression cannot be entered by a jump, but it can hold both ends of one.
local JUMPS = {
  "if ($c) goto $label; if (0) { $s $label: $s }", "goto $label; $s $label: $s",
  "if ($c) goto $label; while (0) { $s $label: $s }", "if ($c) goto $label; if (1) { $s } else { $label: $s }",
  "if ($c) goto $label; if (0) { static const int kept[] = { $id, $id }; $label: SEE(kept[1]); SEE_TEXT(\"alive\"); }",
}

local function write(w, forms, depth)
  local function id() return w:between(10, 999) end
  local function pure() return w:pick(PURE) end
  if depth == 0 then
    local leaves = forms == CONDITIONS and { "$pure", "$pure", "noted($id, 0)", "noted($id, 1)" } or { "SEE($id);" }
    return w:fill(leaves, { id = id, pure = pure })
  end
  return w:fill(forms, {
    id = id, label = w:name("label"), pure = pure,
    c = function() return write(w, CONDITIONS, w:between(0, depth - 1)) end,
    s = function() return write(w, w:one_in(4) and JUMPS or STATEMENTS, w:between(0, depth - 1)) end,
  })
end

return function(w)
  w:open_test()
  w:add("int yes = 1, no = 0, n = 0; double half = 0.5; SEE(0);")
  for _ = 1, 4 do w:add(write(w, w:one_in(4) and JUMPS or STATEMENTS, 4)) end
  w:add("SEE(n); }")
end
