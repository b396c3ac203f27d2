-- The preprocessor: #if in 64 bits, and macros that call, paste, quote and name each other. An expansion is
-- reported as a string, without its blanks, which compilers may place differently.
local scalars = require "tinycc.generator.scalars"

local CONDITIONS = {
  "($c $operator $c)", "$c $operator $c", "($c $operator $c)", "($unary $c)", "($c ? $c : $c)",
  "(($c) $division (($c) & 0xff | 2))", "(($c) $shift (($c) & 63))", "(0 && 1 / 0)", "(1 ? $c : 1 % 0)",
}
local LEAVES = { "defined A@", "defined(NONE)", "NONE", "'a'", "'\\377'", "L'a'", "HAS_A@", "ONE@", "__LINE__", "int" }

local function condition(w, depth)
  if depth == 0 then return w:one_in(4) and w:pick(LEAVES) or scalars.integer_literal(w) end
  return w:fill(CONDITIONS, {
    c = function() return condition(w, w:between(0, depth - 1)) end, unary = w:word "- ~ ! +",
    operator = w:word "+ - * & | ^ < > <= >= == != && ||", division = w:word "/ %", shift = w:word "<< >>",
  })
end

-- Every function-like macro takes any number of arguments, so that any call that an expansion forms is valid.
local SIGNATURES = {
  { name = "A@" }, { name = "B@" }, { name = "F@", parameters = "..." }, { name = "G@", parameters = "x, ..." },
  { name = "H@", parameters = "x, ..." },
}
local TOKENS = {
  "A@", "B@", "F@", "G@", "H@", "$f($t)", "$f($t, $t)", "$f()", "$f ($t)", "($t)", "()", "word", "1", "+", "-",
  "EMPTY@", "$t $t", "$f EMPTY@ ($t)", "'\"'", '"a\\n"', "A ## @",
}
local WITH_REST = { "__VA_ARGS__", "$f(__VA_ARGS__)", "__VA_ARGS__ ($t)", "__VA_OPT__($plain)", "(0 __VA_OPT__(,) $t)" }
local WITH_FIRST = { "x", "x", "x($t)", "$f(x)", "(x, ## __VA_ARGS__)", "QUOTED@(x)" }

local function tokens(w, signature, depth)
  if depth == 0 then return w:word "A@ B@ F@ G@ H@ word 2" end
  local forms = TOKENS
  if signature.parameters and w:one_in(2) then
    forms = signature.parameters ~= "..." and w:one_in(2) and WITH_FIRST or WITH_REST
  end
  local text = w:fill(forms, {
    f = function() return w:word "F@ G@ H@" end, plain = w:word "word , A@ __VA_ARGS__ F@(1)",
    t = function() return tokens(w, signature, depth - 1) end,
  })
  return signature.name and text or (text:gsub(" ## ", ""))
end

local PASTES = {
  "JOIN@(word, 1)", "JOIN@(, A@)", "JOIN@(A@, )", "JOIN@(,)", "JOIN@(1, e) JOIN@(<, <=)", "JOIN@(F, @)(1)",
  "JOIN@(ONE@, ONE@)", "JOIN@(a b, c d)", "JOIN@(., 5)", "JOIN@(L, 'a')", "JOIN@(-, >)",
}

local function define_macros(w)
  w:add("#define EMPTY@\n#define ONE@ 1\n#define HAS_A@ defined(A@)\n#define JOIN@(a, b) a ## b")
  w:add("#define QUOTED@(...) #__VA_ARGS__\n#define EXPANDED@(...) QUOTED@(__VA_ARGS__)")
  for _, signature in ipairs(SIGNATURES) do
    local body = w:some(0, 3, function() return tokens(w, signature, 2) end)
    local parameters = signature.parameters and "(" .. signature.parameters .. ")" or ""
    w:add("#define %s%s %s", signature.name, parameters, table.concat(body, " "))
  end
end

return function(w)
  define_macros(w)
  w:add("static void see_tokens@(int line, const char *from) { char text[4000], *to = text;")
  w:add("for (; *from && to < text + 3999; from++) if (*from != ' ') *to++ = *from; *to = 0; see_text(line, text); }")
  w:open_test()
  for _ = 1, 3 do
    local value = condition(w, 3)
    w:add("#if (%s) < 0\nSEE(1);\n#elif (%s) >> %d & 1\nSEE(2);\n#else\nSEE(3);\n#endif", value, value,
      w:between(0, 63))
    w:add("see_tokens@(__LINE__, EXPANDED@(%s %s));", tokens(w, {}, 2), tokens(w, {}, 2))
  end
  w:add("see_tokens@(__LINE__, EXPANDED@(%s));", w:pick(PASTES))
  w:add("SEE_TEXT(QUOTED@( %s  /* blank */ %s ));", tokens(w, {}, 1), tokens(w, {}, 1))
  w:add("see_tokens@(0, EXPANDED@(G@(1,\n#if %s\nA@\n#else\nword\n#endif\n)));", condition(w, 2))
  w:add("SEE(2 -EMPTY@-ONE@ +JOIN@(,)+ONE@); }")
end
