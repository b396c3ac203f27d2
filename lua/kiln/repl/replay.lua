-- `require "kiln.repl"` under the command: what a script written by .save calls in place of the REPL's commands.
local show = require "kiln.repl.show"

local M = {}

---@param notes string[]
local function report(notes)
  for _, note in ipairs(notes) do io.stderr:write(note, "\n") end
end

---@param language "c"|"cuda"
---@return fun(text: string)
local function definer(language)
  return function(text)
    local record, notes = require("kiln.repl.natives").define(language, text)
    if record then rawset(_G, "_", record.exposed) end
    report(notes)
  end
end

M.c, M.cuda, M.show = definer("c"), definer("cuda"), show.results

---@param name string
function M.load(name)
  local notes = {}
  show.results(require("kiln.repl.loaded_files").load(name, notes))
  report(notes)
end

show.name_functions()

return M
