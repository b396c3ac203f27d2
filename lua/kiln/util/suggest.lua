-- "Did you mean" for misspelt names.
local M = {}

---Edits (insert, delete, change, swap neighbours) that turn one string into the other.
---@param a string
---@param b string
---@return integer
local function distance(a, b)
  local older, previous = {}, {}
  for j = 0, #b do previous[j] = j end
  for i = 1, #a do
    local row = { [0] = i }
    for j = 1, #b do
      local best = math.min(previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a:byte(i) == b:byte(j) and 0 or 1))
      if i > 1 and j > 1 and a:byte(i) == b:byte(j - 1) and a:byte(i - 1) == b:byte(j) then
        best = math.min(best, older[j - 2] + 1)
      end
      row[j] = best
    end
    older, previous = previous, row
  end
  return previous[#b]
end

---Returns "; did you mean 'x'?" for the nearest candidate, or "" when none is near.
---@param name any
---@param candidates table a list of names, or a table whose keys are names
---@param max_edits integer? by default about a third of the name
---@return string
function M.hint(name, candidates, max_edits)
  if type(name) ~= "string" or #name > 100 then return "" end
  local nearest, least = nil, (max_edits or #name // 3 + 1) + 0.5
  for key, value in pairs(candidates) do
    local candidate = type(key) == "string" and key or value
    if math.abs(#candidate - #name) <= least then
      -- Case only breaks ties.
      local edits = distance(name:lower(), candidate:lower()) + distance(name, candidate) / 256
      if edits < least or edits == least and (not nearest or candidate < nearest) then
        nearest, least = candidate, edits
      end
    end
  end
  return nearest and ("; did you mean '%s'?"):format(nearest) or ""
end

---Raises unless every key of `options` is in `known`.
---@param caller string names the function in the message
---@param options table
---@param known table<string, any>
function M.check_keys(caller, options, known)
  for key in pairs(options) do
    if known[key] == nil then error(("%s: unknown key '%s'%s"):format(caller, key, M.hint(key, known)), 0) end
  end
end

return M
