-- The sizes, offsets and alignments that packing, alignment and enums give, and the addresses of aligned variables.
local scalars = require "tinycc.generator.scalars"

local MEMBERS = {
  "$type $name;", "$type $name;", "$type $name[$count];", "$type $name __attribute__((aligned($alignment)));",
  "$type $name __attribute__((packed));", "_Alignas(16) $type $name;", "enum E@ $name;",
  "union { $type $name; char other$name[$count]; };", "struct { char first$name; $type $name; };",
}
local RECORDS = {
  "struct S@ { $members };", "struct __attribute__((packed)) S@ { $members };",
  "struct S@ { $members } __attribute__((packed));", "struct S@ { $members } __attribute__((aligned($alignment)));",
  "struct S@ { $members } __attribute__((packed, aligned($alignment)));",
  "#pragma pack(push, $packing)\nstruct S@ { $members };\n#pragma pack(pop)",
}

return function(w)
  local holes = {
    type = function() return w:pick(scalars.ALL).name end, count = function() return w:between(1, 5) end,
    alignment = function() return w:word "1 2 4 8 16 32 64" end, packing = w:word "1 2 4 8",
  }
  w:add("enum %sE@ { A@ = %s, B@, C@ = %s };", w:one_in(3) and "__attribute__((packed)) " or "",
    w:word "0 -1 126 254 -129 65534", w:word "5 300 70000 0x7fffffff 0x80000000 0x100000000")
  local members = w:some(1, 6, function(index)
    holes.name = "m" .. index
    return w:fill(MEMBERS, holes)
  end)
  holes.members = table.concat(members, " ")
  w:add(w:fill(RECORDS, holes))
  w:open_test()
  w:add("SEE(sizeof(enum E@)); SEE((enum E@)-1 < 0); SEE(B@); SEE(C@); SEE(sizeof A@); SEE(A@ - 200 < 0);")
  w:add("SEE(sizeof(struct S@)); SEE(_Alignof(struct S@));")
  for index = 1, #members do w:add("SEE(offsetof(struct S@, m%d));", index) end
  holes.storage, holes.alignment = w:pick { "", "static" }, w:word "16 32 64"
  w:add(w:fill({ "$storage char odd[$count]; $storage struct S@ s; $storage _Alignas($alignment) $type v;" }, holes))
  w:add("volatile size_t at = (size_t)&s; SEE(at % _Alignof(struct S@));")
  w:add("at = (size_t)&v; SEE(at %% %s); }", holes.alignment)
end
