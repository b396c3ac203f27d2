local kiln = require "kiln"

local stem = os.tmpname()
local function save(code)
  assert(io.open(stem .. ".c", "w")):write(code):close()
end

save "int speed(void) { return 1; }"
local m = kiln.load { sources = { stem .. ".c" } }
local speed = m.speed

save "int speed(void) { return 2; }"
print(kiln.reload(m)) --> true
print(speed()) --> 2

save "int speed(void) { return oops; }"
local _, diagnostics = kiln.reload(m)
print(diagnostics:find("oops") ~= nil) --> true
print(speed()) --> 2
print(kiln.reload(m)) --> false

os.remove(stem .. ".c")
os.remove(stem)
