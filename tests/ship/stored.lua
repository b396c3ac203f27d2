-- The libraries in tests/data/exports, which are for Linux on x86-64. Elsewhere their sources are exported afresh, as
-- each folder's make.lua did, so the same specs show that all which a version holds works there too.
local kiln = require "kiln"
local support = require "support"

local M = { FOLDER = support.source_dir .. "/tests/data/exports/" }

M.are_originals = not support.is_windows and support.target.MACHINE == "x86_64"

local MAKERS = {
  ["version1.so"] = function(output)
    assert(loadfile(M.FOLDER .. "version1/init.lua"))(7):export(output, { kernels = { "ops::scale<int, 3>" } })
  end,
  ["version1.tar"] = function(output)
    kiln.op { name = "throws", sources = M.FOLDER .. "version1/throws.cc" }:export(output)
  end,
  ["version1.a"] = function(output)
    local folder = output:match("^.*/") -- the script writes into the folder above its own
    local copy = support.make_folder(folder .. "version1")
    support.write(copy .. "/make.lua", support.read(M.FOLDER .. "version1/make_static.lua"))
    local result = support.run({ support.kiln, "make.lua" }, nil, { folder = copy })
    assert(result.status == 0, result.output)
  end,
  ["version2.so"] = function(output)
    kiln.op { name = "version2", root = M.FOLDER .. "version2", sources = { "bound.cpp", "launcher.cu" } }
      :export(output)
  end,
}

-- The path of the file that stands for one of those names.
function M.path(name)
  if M.are_originals then return M.FOLDER .. name end
  local output = support.folder() .. "/" .. name:gsub("%.so$", support.target.SHARED_SUFFIX)
  MAKERS[name](output)
  return output
end

return M
