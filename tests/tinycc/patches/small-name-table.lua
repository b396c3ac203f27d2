local COUNT = 3000

local definitions, uses = {}, {}
for index = 1, COUNT do
  definitions[index] = ("#define M%d e%d\nenum { e%d = %d };"):gsub("%%d", index)
  uses[index] = "M" .. index
end

return {
  { "names from before and after the table grew are all found", COUNT * (COUNT + 1) // 2,
    ("%s\nint f(int x) { return x * (%s); }"):format(table.concat(definitions, "\n"), table.concat(uses, " + ")) },
}
