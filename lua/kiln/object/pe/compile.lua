-- Compiles C to a COFF object in which each variable and string can be told from the next. clang makes such an object
-- by itself. gcc puts all strings in one section with no names, aligns every section alike, and writes zeroed
-- variables out in full; so its assembly is given other sections on the way. No instruction changes.
local file = require "kiln.core.file"
local libraries = require "kiln.object.pe.library"
local list = require "kiln.util.list"
local pe = require "kiln.object.pe"

local M = {}

local DATA = list.set "ascii space byte word value short long quad"
local SECTION_CHANGES = list.set "section text data bss"
local MOST_PLAIN_SECTIONS = 30000

---@param line string?
---@return string? directive without its dot
local function directive_of(line)
  return line and line:match("^%s*%.(%l+)%f[%s\0]")
end

---Whether the section that starts after a line holds one variable, which is all zeros.
---@param lines string[]
---@param at integer
---@return boolean
local function is_zeroed(lines, at)
  at = at + (directive_of(lines[at + 1]) == "align" and 2 or 1)
  return directive_of(lines[at + 1]) == "space" and not DATA[directive_of(lines[at + 2])]
end

---The flag 0 leaves a section with no more alignment than its contents ask for.
---@param text string from gcc
---@return string text
---@return integer count of the sections that have been changed or added
local function with_sections(text)
  local lines, count, current, is_in_string = {}, 0, "\t.text", false
  for line in text:gmatch("([^\n]-)\r?\n") do lines[#lines + 1] = line end
  for at, line in ipairs(lines) do
    local directive = directive_of(line)
    local name, flags = line:match('^\t%.section\t(%.r?data%$[^,]+),"(%l+)"$')
    if name and flags == "w" and is_zeroed(lines, at) then name, flags = name:gsub("^%.data", ".bss"), "bw" end
    if name then lines[at], count = ('\t.section\t%s,"%s0"'):format(name, flags), count + 1 end
    if SECTION_CHANGES[directive] then current = lines[at] end
    if is_in_string and not DATA[directive] then
      lines[at - 1], is_in_string = lines[at - 1] .. "\n" .. current, false
    end
    local label = directive_of(lines[at + 1]) == "ascii" and line:match("^(%.LC%d+):$")
    if label then
      local first = directive_of(lines[at - 1]) == "align" and at - 1 or at
      lines[first] = ('\t.section\t.rdata$%s,"dr0"\n%s'):format(label, lines[first])
      is_in_string, count = true, count + 1
    end
  end
  return table.concat(lines, "\n") .. "\n", count
end

---@param job kiln.object.Compilation
---@return boolean ok
---@return string messages
local function compile_with_gcc(job)
  local assembly, flags = job.output:gsub("%.%w+$", "") .. ".s", {} -- where -save-temps=obj would leave it
  local ok, messages = job.run(list.append({}, job.flags, { "-S", job.input }), assembly)
  if not ok then return false, messages end
  local text, count = with_sections(assert(file.read(assembly)))
  assert(file.write(assembly, text))
  for _, flag in ipairs(job.flags) do
    if not flag:find("^%-g") then flags[#flags + 1] = flag end -- the assembler would describe its own input
  end
  -- The assembler takes a static whose name starts with L for a label, and would leave it out of the symbols.
  if text:find("\nL[^\n]*:\n") then flags[#flags + 1] = "-Wa,--keep-locals" end
  if count > MOST_PLAIN_SECTIONS then flags[#flags + 1] = "-Wa,-mbig-obj" end
  local is_assembled, more = job.run(list.append(flags, { "-c", assembly }), job.output)
  return is_assembled, messages .. more
end

---@param job kiln.object.Compilation
---@return boolean ok
---@return string messages
function M.run(job)
  local ok, messages
  if job.is_clang then
    ok, messages = job.run(list.append({}, job.flags, { "-c", job.input }), job.output)
  else
    ok, messages = compile_with_gcc(job)
  end
  local is_read, object = pcall(pe.read, ok and file.read(job.output) or "") -- with -flto, clang makes no object
  if is_read then assert(file.write(job.output, object:with_symbols(libraries.notes(object, job.unit)))) end
  return ok, messages
end

return M
