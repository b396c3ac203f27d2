-- `require "kiln.repl"`: what a script written by .save calls in place of the REPL's commands.
local show = require "kiln.repl.show"

---@param write fun(text: string)
---@param complain fun(message: string)
---@return table
return function(write, complain)
  local M = {}

  ---@param notes string[]
  local function report(notes)
    for _, note in ipairs(notes) do complain(note) end
  end

  ---@param language kiln.repl.Language
  ---@return fun(text: string)
  local function definer(language)
    return function(text)
      local record, notes = require("kiln.repl.natives").define(language, text)
      if record then rawset(_G, "_", record.exposed) end
      report(notes)
    end
  end

  M.c, M.cxx, M.cuda = definer("c"), definer("cxx"), definer("cuda")

  ---@param ... any
  function M.show(...)
    show.results(write, ...)
  end

  ---@param name string
  function M.load(name)
    local notes = {}
    M.show(require("kiln.repl.loaded_files").load(name, notes))
    report(notes)
  end

  return M
end
