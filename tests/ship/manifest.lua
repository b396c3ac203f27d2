-- A reader of manifests that follows docs/export-format.md and shares no code with Kiln's.
local support = require "support"

local M = {}

local function decode(bytes)
  local at, seen, queue = 1, {}, {}
  local function byte()
    at = at + 1
    return bytes:byte(at - 1)
  end
  local function number()
    local low = byte()
    return low < 128 and low or low - 128 | number() << 7
  end
  local function value()
    local tag, result = byte(), {}
    if tag <= 2 then return ({ [1] = false, [2] = true })[tag] end
    if tag == 3 then return number() end
    if tag == 7 then return seen[number()] end
    if tag == 6 then
      queue[#queue + 1] = result
    else
      result, at = string.unpack(tag == 4 and "<d" or "c" .. number(), bytes, at)
    end
    seen[#seen + 1] = tag ~= 4 and result or nil
    return result
  end
  value()
  for _, map in ipairs(queue) do
    for key in value do map[key] = value() end
  end
  return queue
end

-- The fields that hold tables whose keys are the user's names.
local BY_NAME = { items = true, constants = true, named = true, symbols = true, files = true, requires = true,
  images = true, left_out = true, device_functions = true, types = true, settings = true, host_names = true,
  linkable = true, externs = true, classes = true, problems = true, aliases = true, undefined = true }

local function header(library)
  local _, last = library:find("\x9aKILN-EXPORT", 1, true)
  return string.unpack("<I4I8c32", library, last + 1)
end

function M.version(library)
  return (header(library))
end

-- The fields in a library's manifest that the page on the format does not name.
function M.undocumented(library)
  local page, found = support.read(support.source_dir .. "/docs/export-format.md"), {}
  local function visit(bytes)
    local tables, is_by_name = decode(bytes), {}
    for _, map in ipairs(tables) do
      for key, value in pairs(not is_by_name[map] and map or {}) do
        if type(key) == "string" and not page:find("`" .. key .. "`", 1, true) then found[key] = true end
        if BY_NAME[key] and not value[1] then is_by_name[value] = true end
        if tostring(key):find("_data$") then visit(value) end
      end
    end
  end
  local version, size, _, first = header(library)
  assert(version == 1 or version == 2)
  visit(library:sub(first, first + size - 1))
  return found
end

return M
