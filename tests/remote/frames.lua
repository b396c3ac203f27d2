-- The bytes of the remote protocol, written from docs/remote-protocol.md and with none of Kiln's own code.
local M = {}

function M.frame(kind, body) return string.pack("<c2c1Bs4", "Kn", kind, ~kind:byte() & 255, body) end
function M.text(value) return string.pack("<c1s4", "s", value) end
function M.integer(value) return string.pack("<c1i8", "i", value) end

return M
