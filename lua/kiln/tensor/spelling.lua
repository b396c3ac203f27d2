-- What to tell someone who asks a tensor for a name that NumPy's or PyTorch's have. The nearest spelling is no
-- guide to those: it would offer `set` for `std`.
local suggest = require "kiln.util.suggest"

local M = {}

local advice = {
  ["use reshape"] = "view view_as flatten ravel",
  ["use transpose"] = "T t mT swapaxes",
  ["use slice"] = "narrow select split chunk",
  ["use to, as in t:to('cuda') or t:to('float64')"] = "cpu cuda half float double int long bool astype type type_as",
  ["use totable"] = "tolist numpy",
  ["use fill(0)"] = "zero zero_",
  ["use detach"] = "data",
  ["use device"] = "is_cuda",
  ["use kiln.ptr(t)"] = "data_ptr",
  ["use kiln.empty or kiln.zeros"] = "new new_empty new_zeros",
  ["use expand"] = "expand_as broadcast_to",
  ["use matmul"] = "mm bmm mv dot",
  ["use clamp"] = "clip clamp_min clamp_max relu",
  ["use kiln.where"] = "where masked_fill",
  ["use the operators + - * /, and copy to write in place"] = "add add_ sub sub_ mul mul_ div div_ neg",
  ["Kiln leaves that to ops: write it in C, with kiln.load"] = "prod norm std var tan log2 log1p scatter scatter_add",
}

---Text to end the message about an unknown name, or "".
---@param name string
---@param known table<string, any>
---@return string
function M.hint(name, known)
  for text, names in pairs(advice) do
    for other in names:gmatch("%S+") do
      if other == name then return "; " .. text end
    end
  end
  return suggest.hint(name, known)
end

return M
