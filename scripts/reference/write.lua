-- The three forms of the reference, from what reference.read gives.
local M = {}

local function short(text)
  return (text:gsub("kiln%.(%u)", "%1"))
end

local function each_entry(sections)
  return coroutine.wrap(function()
    for _, section in ipairs(sections) do
      for _, entry in ipairs(section.entries) do coroutine.yield(entry) end
    end
  end)
end

-- "fun(self: T, x: U): V", as the method or function that it is.
local function from_function_type(name, type)
  local parameters, rest = type:match("^fun(%b())(.*)")
  local own, is_method = parameters:gsub("^%(self[^,)]*,? ?", "(")
  return (is_method > 0 and name:gsub("%.([%w_]+)$", ":%1") or name) .. own .. rest
end

local function signature(entry, aliases)
  local type = entry.kind ~= "alias" and aliases[entry.type] or entry.type
  if entry.kind == "alias" then return short(entry.name .. " = " .. type) end
  if type and type:find("^fun%(") then return short(from_function_type(entry.name, type)) end
  if not entry.parameters then return short(entry.name .. (type and ": " .. type or "")) end
  local types, results = {}, {}
  for _, field in ipairs(entry.fields) do types[field.name] = field.name .. ": " .. field.type end
  for index, result in ipairs(entry.returns) do results[index] = result.type end
  local returned = results[1] and ": " .. table.concat(results, ", ") or ""
  return short(entry.name .. entry.parameters:gsub("[%w_]+", types) .. returned)
end

local function find_aliases(sections)
  local aliases = {}
  for entry in each_entry(sections) do
    if entry.kind == "alias" then aliases[entry.name] = entry.type end
  end
  return aliases
end

-- Rows of code and description: a class's fields, or what a function's annotations say beyond types.
local function details(entry)
  local rows = {}
  for _, field in ipairs(entry.fields) do
    if entry.kind == "class" then
      local is_function = field.type:find("^fun%(")
      local code = is_function and from_function_type("." .. field.name, field.type) or field.name .. ": " .. field.type
      local topic = short(entry.name) .. (code:match("^:") or ".") .. field.name
      rows[#rows + 1] = { code = short(code:gsub("^[.:]", "")), about = field.about, topic = topic }
    elseif field.about ~= "" then
      rows[#rows + 1] = { code = field.name, about = field.about }
    end
  end
  for _, result in ipairs(entry.returns) do
    local name, about = result.about:match("^(%S+) (.*)")
    rows[#rows + 1] = name and { code = "returns " .. name, about = about }
  end
  return rows
end

local function wrap(text, indent)
  local lines, line = {}, indent
  for word in text:gmatch("%S+") do
    if #line + #word > 116 then lines[#lines + 1], line = line, indent end
    line = line .. (line == indent and "" or " ") .. word
  end
  lines[#lines + 1] = line
  return table.concat(lines, "\n")
end

function M.page(sections)
  local aliases, parts = find_aliases(sections), {
    "# Reference",
    "Every public name. `lua5.4 scripts/reference.lua` writes this page from the annotations in `lua/kiln/api/`,\n"
      .. "which also give `.help NAME` in the REPL and the LuaLS definitions in `share/kiln/types/`. `?` allows `nil`.",
  }
  for _, section in ipairs(sections) do
    parts[#parts + 1] = "## " .. section.title
    for _, entry in ipairs(section.entries) do
      local code, rows = signature(entry, aliases), {}
      local name = code:match("^[%w_.:]*[%w_]")
      parts[#parts + 1] = "### " .. name
      parts[#parts + 1] = code ~= name and ("`%s`"):format(code) or nil
      parts[#parts + 1] = entry.about ~= "" and wrap(entry.about, "") or nil
      for index, row in ipairs(details(entry)) do
        rows[index] = ("- `%s`%s"):format(row.code, row.about ~= "" and ": " .. row.about or "")
      end
      parts[#parts + 1] = rows[1] and table.concat(rows, "\n")
    end
  end
  return table.concat(parts, "\n\n") .. "\n"
end

-- After a version line, each topic is a form feed, its name, a newline and its text.
function M.help(sections)
  local aliases, parts = find_aliases(sections), { "kiln help 1\n" }
  local function add(topic, text)
    parts[#parts + 1] = ("\f%s\n%s\n"):format(topic, text)
  end
  for entry in each_entry(sections) do
    local lines = { signature(entry, aliases), entry.about ~= "" and wrap(entry.about, "  ") or nil }
    for _, row in ipairs(details(entry)) do
      lines[#lines + 1] = "  " .. row.code .. (row.about ~= "" and "  -- " .. row.about or "")
      if row.topic then
        add(row.topic, row.topic:match("^%a+[.:]") .. row.code .. (row.about ~= "" and "\n  " .. row.about or ""))
      end
    end
    add(lines[1]:match("^[%w_.:]*[%w_]"), table.concat(lines, "\n"))
  end
  return table.concat(parts)
end

function M.definitions(sections)
  local parts = { "---@meta kiln\n-- Kiln's public interface, for lua-language-server.", "---@class kiln\nkiln = {}" }
  for entry in each_entry(sections) do
    local lines = table.move(entry.lines, 1, #entry.lines, 1, {})
    local fields = 0
    for index, line in ipairs(entry.kind == "class" and lines or {}) do
      if line:find("^%-%-%-@field") then
        fields = fields + 1
        local about = entry.fields[fields].about
        if not line:find(about, 1, true) then lines[index] = line .. " # " .. about end
      end
    end
    if entry.name == "kiln.Builder" then
      lines[#lines + 1] = "local Builder = {}"
    elseif entry.parameters then
      lines[#lines + 1] = ("function %s%s end"):format(entry.name, entry.parameters)
    elseif entry.kind == "function" or entry.kind == "value" then
      lines[#lines + 1] = ("%s = %s"):format(entry.name, entry.type and "nil" or "{}")
    end
    parts[#parts + 1] = table.concat(lines, "\n")
  end
  return table.concat(parts, "\n\n") .. "\n\nreturn kiln\n"
end

return M
