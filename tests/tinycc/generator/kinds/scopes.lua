-- One name declared again and again, as a variable, a type, a constant or a tag, in each place that opens a scope.
-- `sizeof(x@)` and `sizeof(struct x@)` are valid whichever it is, and tell which declaration is in sight.
local DECLARATIONS = {
  "char x@[$n];", "typedef char x@[$n];", "enum { x@ = $n };", "static short x@[$n];", "struct x@ { char c[$n]; };",
  "char before[sizeof(x@)], x@[sizeof(x@) + $n], after[sizeof(x@)]; SEE(sizeof before + 100 * sizeof after);",
  "long x@ = sizeof(x@); SEE(x@);", "struct x@; struct x@ *p; struct x@ { char c[$n]; }; SEE(sizeof *p);",
  "int prototype@(char x@[$n], char y[sizeof(x@)]);", "struct { char x@[$n]; } member; SEE(sizeof member.x@);",
  "extern int shared@; SEE(shared@);", "int shared@ = $n; { extern int shared@; SEE(shared@); }",
}
local STATEMENTS = {
  "{ $declaration $look $s $look }", "{ $declaration $s }", "{ $s $declaration $look }",
  "for (char x@[$n], once = 1; once; once = 0) { $look $s }",
  "for (long x@ = 0; x@ < 1; x@++) { $declaration $look }",
  "if (sizeof($inner)) $look", "if (!sizeof($inner)) ; else $look", "while (!sizeof($inner)) ;",
  "switch (sizeof($inner)) default: $look", "do (void)sizeof($inner); while (!NOTED(sizeof(x@) + sizeof(struct x@)));",
  "if (peer != &peer) (void)sizeof($inner);", "SEE(({ $declaration sizeof(x@); }));", "parameter@(0);",
}

local function write(w, forms, depth)
  if depth == 0 then return "" end
  return w:fill(forms, {
    look = "SEE(sizeof(x@) + 1000 * sizeof(struct x@));", n = function() return w:between(1, 99) end,
    inner = function() return write(w, { "enum { x@ = $n }", "struct x@ { char c[$n]; }" }, 1) end,
    declaration = function() return write(w, DECLARATIONS, 1) end,
    s = function() return "\n" .. write(w, STATEMENTS, depth - 1) .. "\n" end,
  })
end

return function(w)
  w:add(write(w, { "static char x@[$n];", "typedef char x@[$n];", "enum { x@ = $n };" }, 1))
  w:add(write(w, { "struct x@ { char c[$n]; }; extern int shared@;" }, 1))
  w:add(write(w, { "static void parameter@(short x@) { $look }", "static void parameter@(long *x@) { $look }" }, 1))
  w:open_test()
  for _ = 1, 4 do
    w:add(write(w, STATEMENTS, 3))
    w:add(write(w, { "$look" }, 1))
  end
  w:add(write(w, { "goto x@; SEE(0); x@: $look }" }, 1))
  w:add("int shared@ = %d;", w:between(100, 200))
end
