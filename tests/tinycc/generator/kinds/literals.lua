-- The values and types of numbers, characters and strings, in each spelling.
local scalars = require "tinycc.generator.scalars"

local function digits(w, alphabet, low, high)
  return table.concat(w:some(low, high, function()
    local at = w:between(1, #alphabet)
    return alphabet:sub(at, at)
  end))
end

local function integer(w)
  local value = scalars.bits(w)
  local format = w:word(value < 0 and "0x%x 0X%X 0%o" or "%d %d 0x%x 0%o")
  return format:format(value) .. w:pick { "", "", "U", "l", "Lu", "uL", "LL", "llU" }
end

-- Long runs of 0 and f after an 8 lie near the middle between two reals, where rounding twice shows.
local function real(w)
  return w:fill({ "$d.$d$suffix", ".$de$e$suffix", "$dE$e$suffix", "0x$h.$hp$e$suffix", "0x1.$tiep$e$suffix" }, {
    d = digits(w, "0123456789", 1, 24), h = function() return digits(w, "0123456789abcDEF", 1, 20) end,
    de = digits(w, "0123456789", 1, 30) .. "e", dE = digits(w, "0123456789", 1, 5) .. "E",
    hp = digits(w, "0123456789abcdef", 0, 20) .. "p", e = w:word "0 +3 -3 10 -40 -140",
    tiep = ("0"):rep(w:pick { 5, 12, 13, 15 }) .. w:word "1 8 18" .. digits(w, "0", 0, 12) .. w:pick { "p", "1p" },
    suffix = w:pick { "", "f", "L" },
  })
end

-- What follows a numeric escape here never continues it.
local PIECES = {
  "z", " ", "\\n", "\\t", "\\\\", "\\'", '\\"', "\\?", "\\a", "\\e", "\\0", "\\17", "\\377", "\\x7f", "\\xe9",
  "/*", "//",
}
local UNICODE = { "é", "€", "😀", "\\u00e9", "\\u20aca", "\\U0001F6000", "\\u0024" }
local WIDE_CHARACTERS = { "z", "\\377", "\\xffff", "é", "€", "\\u20ac" }

local function text(w, prefix)
  local pieces = w:some(0, 5, function() return w:pick(w:one_in(3) and UNICODE or PIECES) end)
  return ('%s"%s"'):format(prefix, table.concat(pieces))
end

return function(w)
  w:open_test()
  for _ = 1, 2 do
    local whole, fraction = integer(w), real(w)
    w:add("SEE(%s); SEE_TYPE(%s);", whole, whole)
    w:add("SEE_REAL(%s); SEE_TYPE(%s);", fraction, fraction)
  end
  w:add("SEE('%s');", table.concat(w:some(1, w:pick { 1, 4 }, function() return w:word "z \\377 \\n \\x80 \\' \"" end)))
  local wide = ("%s'%s'"):format(w:word "L u U", w:pick(WIDE_CHARACTERS))
  w:add("SEE(%s); SEE_TYPE(%s);", wide, wide)
  local prefix = w:pick { "", "", "u8", "L", "u", "U" }
  local parts = w:some(0, 2, function() return text(w, w:pick { prefix, "" }) end)
  table.insert(parts, 1, text(w, prefix))
  w:add("%s __typeof__(*%s\"\") text[] = %s;", w:pick { "", "static" }, prefix, table.concat(parts, " "))
  w:add("SEE_TYPE(*text); for (int i = 0; i < sizeof text / sizeof *text; i++) SEE(text[i]);")
  w:add("SEE(sizeof %s); SEE(%s[0]); }", table.concat(parts, " "), table.concat(parts, " "))
end
