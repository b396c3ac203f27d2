-- Writes the C file behind src/bind/core/embedded.h:
--
--   lua5.4 embed.lua OUTPUT SOURCE_DIR TCC_DIR STRIP SYSTEM PROCESSOR LIST
--
-- LIST is a file with a path on each line.
-- lua/**/*.lua becomes bytecode, src/bind/*/NAME.c is searched for bind_open_NAME, lua/kiln/api/*.lua for
-- public names, and every other file is kept as it is under /<kiln>/. With STRIP 1 the bytecode has no line numbers,
-- and loads in half the time.
local output, source_dir, tcc_dir, strip = arg[1], arg[2], arg[3], arg[4] == "1"
local chosen = {
  ["kiln.target." .. arg[5]] = "kiln.target.system", ["kiln.target." .. arg[6]] = "kiln.target.processor",
}
local files, modules, openers, public = {}, {}, {}, {}

local function read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

local function under(folder, path)
  return path:sub(1, #folder + 1) == folder .. "/" and path:sub(#folder + 2) or nil
end

-- Stripping leaves an empty name after the 32-byte header. It is put back, since frames are told apart by it.
local function compile(text, name)
  local bytes = string.dump(assert(load(text, name, "t")), strip)
  if not strip then return bytes end
  bytes = bytes:sub(1, 32) .. string.char(0x80 | #name + 1) .. name .. bytes:sub(34)
  assert(debug.getinfo(assert(load(bytes)), "S").source == name)
  return bytes
end

local function add_module(relative, text)
  local name = relative:match("^lua/(.*)%.lua$"):gsub("/init$", ""):gsub("/", ".")
  modules[name] = compile(text, "=[kiln] " .. relative:sub(#"lua/kiln/" + 1))
  if chosen[name] then modules[chosen[name]] = modules[name] end
  if not name:find("^kiln%.api%.") then return end
  for line in text:gmatch("[^\n]+") do
    local key = line:match("^function M%.([%w_]+)%(") or line:match("^M%.([%w_]+) =")
    if key then public[#public + 1] = ("%s = %q"):format(key, name) end
  end
end

for path in read(arg[7]):gmatch("[^\r\n]+") do
  local text = read(path)
  local relative = under(source_dir, path)
  if under(tcc_dir, path) then
    files["/<kiln>/tcc/" .. under(tcc_dir, path)] = text
  elseif relative:find("^src/bind/") then
    for name in text:gmatch("\nint bind_open_([%w_]+)%(lua_State %*L%) {") do
      assert(relative:find("/" .. name .. "%.c$"), ("%s must be named %s.c, after its module"):format(relative, name))
      openers[name] = true
    end
  elseif relative:find("^lua/.*%.lua$") then
    add_module(relative, text)
  else
    files["/<kiln>/" .. relative:gsub("^src/", "")] = text
  end
end
modules["kiln.public"] = string.dump(assert(load("return {" .. table.concat(public, ", ") .. "}")), true)

local out = { '#include "bind/core/embedded.h"\n' }
local escapes = {}
for byte = 0, 255 do escapes[string.char(byte)] = ("\\%03o"):format(byte) end

local function sorted_names(entries)
  local names = {}
  for name in pairs(entries) do names[#names + 1] = name end
  table.sort(names)
  return names
end

local function write_table(variable, entries)
  local names, offset, texts = sorted_names(entries), 0, {}
  out[#out + 1] = ("const embedded_table %s = {%d, (const embedded_file[]){"):format(variable, #names)
  for index, name in ipairs(names) do
    assert(#name < 56, name .. " is too long for embedded_file")
    out[#out + 1] = ('{"%s", %d, %d},'):format(name, offset, #entries[name])
    texts[index] = '"' .. entries[name]:gsub("[^a-zA-Z_ ]", escapes) .. '\\000"'
    offset = offset + #entries[name] + 1
  end
  out[#out + 1] = "},\n" .. table.concat(texts, "\n") .. "};"
end

write_table("embedded_files", files)
write_table("embedded_modules", modules)
local digest = 0xcbf29ce484222325 -- FNV-1a
for _, line in ipairs(out) do
  for index = 1, #line do digest = (digest ~ line:byte(index)) * 0x100000001b3 end
end
out[#out + 1] = ('const char embedded_digest[] = "%016x";'):format(digest)
local rows = {}
for _, name in ipairs(sorted_names(openers)) do
  out[#out + 1] = ("int bind_open_%s(lua_State *L);"):format(name)
  rows[#rows + 1] = ('{"kiln.core.%s", bind_open_%s},'):format(name, name)
end
out[#out + 1] = "const luaL_Reg embedded_openers[] = {" .. table.concat(rows, "\n") .. "{0, 0}};\n"

local file <close> = assert(io.open(output, "wb"))
assert(file:write(table.concat(out, "\n")))
