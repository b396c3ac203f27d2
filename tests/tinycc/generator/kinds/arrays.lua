-- Variable-length arrays: their sizes, pointers to them, parameters, and the stack that jumps must give back.
local scalars = require "tinycc.generator.scalars"

local USES = {
  "{ $type a[$n]; SEE(sizeof a); for (int i = 0; i < sizeof a / sizeof *a; i++) a[i] = i + 1; $s SEE(a[0]); }",
  "{ $type a[$n][$n]; SEE(sizeof a); SEE(sizeof a[0]); a[1][1] = 7; a[0][1] = 3; $s SEE(a[1][1] + a[0][1]); }",
  "{ $type a[$n][$n][$n]; SEE((char *)&a[1][1][1] - (char *)a); SEE(sizeof **a); }",
  "{ $type a[4][n], (*p)[n] = a; p[2][1] = 5; $move; SEE((char *)p - (char *)a); SEE(p - a); SEE(a[2][1]); }",
  "{ int k = $n; typedef $type row[k++]; k += 5; row a, b[2]; SEE(sizeof a); SEE(sizeof b); SEE(sizeof(row) + k); }",
  "{ int k = 2; SEE(sizeof($type[k++][$n])); SEE(k); }",
  "{ $type a[n]; SEE((char *)(&a + 1) - (char *)a); __typeof__(a) b; SEE(sizeof b); }",
  "{ $type a[n * m]; a[m + 1] = 9; SEE((($type (*)[m])a)[1][1]); }",
  "{ $type a[n][m]; a[n - 1][m - 1] = 4; a[1][0] = 6; SEE(PEER(callee@)(n, m, a)); }",
  "if (n > 50) { $type skipped[n]; skipped[0] = 1; SEE(skipped[0]); } $s",
  "if (0) { $type dead[n]; dead[0] = 1; } $s",
  "for (int i = 0; i < 3; i++) { $type a[$n + i]; a[0] = i; if (i == $turn) $leave; $s SEE(a[0]); }",
  "switch (n) { case 0: break; default: { $type a[$n]; a[1] = 2; $s SEE(a[1]); break; } }",
  "{ { $type a[$n]; a[0] = 1; $s if (a[0]) goto $label; SEE(0); } $label: SEE(1); }",
  -- Each turn must put its array where the last one was.
  "{ void *first = 0; int i = 0; $label:; $type a[n]; if (!i) first = a; if (++i < 3) goto $label; SEE(first == a); }",
  "{ void *first = 0; for (int i = 0; i < 3; i++) { $type a[m]; if (!i) first = a; SEE(first == a); continue; } }",
}

local function statement(w, type, depth)
  if depth == 0 then return "SEE(n);" end
  return w:fill(USES, {
    type = type, label = w:name("label"), turn = w:between(0, 3), leave = w:word "break continue",
    move = w:pick { "p++", "++p", "p += 2", "p = 1 + p", "p = &p[3]", "p += 3; p--", "p = p + 3 - 1" },
    n = function() return w:pick { "n", "m", "3", "n + m", "(char)n", "n * 2L" } end,
    s = function() return "\n" .. statement(w, type, depth - 1) .. "\n" end,
  })
end

return function(w)
  local type = w:pick(scalars.ALL).name
  w:add("static long callee@(int n, int m, %s %s) {", type, w:pick { "a[n][m]", "a[][m]", "(*a)[m]" })
  w:add("SEE(sizeof *a); return a[n - 1][m - 1] * 10 + a[1][0]; }")
  w:open_test()
  w:add("int n = %d, m = %d;", w:between(2, 9), w:between(2, 9))
  for _ = 1, 3 do w:add(statement(w, type, 2)) end
  w:add("SEE(m); }")
end
