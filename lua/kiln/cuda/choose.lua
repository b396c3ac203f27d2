-- From a name and its arguments to one compiled kernel, among dtypes, overloads and template instances.
local kernels = require "kiln.core.kernel"
local templates = require "kiln.cuda.templates"
local types = require "kiln.ctypes"

local M = {}

---What a script asked for, as in "ops::reduce<float, 256>(const float *, int)".
---@class kiln.cuda.Spelling
---@field text string
---@field name string
---@field arguments string? between the angle brackets
---@field parameters string? between the parentheses

---@class kiln.cuda.Candidate
---@field program kiln.cuda.Program
---@field image kiln.cuda.Image
---@field kernel kiln.cuda.Kernel

---@param kernel kiln.cuda.Kernel
---@return string
local function parameters_of(kernel)
  return kernel.type and kernel.type.name:match("^void %((.*)%)$") or "?"
end

---@return integer[] positions of the kernel's kiln_scalar pointers
local function scalar_positions(program, name)
  for _, kernel in ipairs(program.base.artifact.kernels) do
    if kernel.name == name then return kernel.scalars end
  end
  local positions, written = {}, templates.named(program, name)[1]
  for position, parameter in ipairs(written and written.parameters or {}) do
    if parameter.points_to == "kiln_scalar" then table.insert(positions, position) end
  end
  return positions
end

---@param program kiln.cuda.Program
---@param spelling kiln.cuda.Spelling
---@param values table
---@param dtype string? the calling C variant's
---@return string? dtype nil for the first
local function choose_dtype(program, spelling, values, dtype)
  if not program.dtypes then return nil end
  if program:has_dtype(spelling.arguments) then return spelling.arguments end
  local chosen_at
  for _, position in ipairs(dtype and {} or scalar_positions(program, spelling.name)) do
    local other = kernels.dtype_of(values[position])
    if not dtype then
      dtype, chosen_at = other, position
    elseif other and other ~= dtype then
      error(("%s: argument %d is %s, but argument %d is %s; both are kiln_scalar")
        :format(spelling.name, position, other, chosen_at, dtype), 0)
    end
  end
  if dtype and not program:has_dtype(dtype) then
    error(("%s: argument %s is %s, but the module's dtypes are %s")
      :format(spelling.name, chosen_at, dtype, table.concat(program.dtypes, ", ")), 0)
  end
  for position = 1, values.n or 0 do dtype = dtype or kernels.dtype_of(values[position]) end
  return program:has_dtype(dtype) and dtype or nil
end

local NO, MAYBE, EXACT = 0, 1, 2
local NUMBER_KINDS = { int = true, float = true, bool = true }
local KIND_OF_VALUE = { integer = "int", float = "float", boolean = "bool" }
-- As in C++, a template's instance loses a tie. The difference is less than one step of `fit`.
local INSTANCE_SCORE, PLAIN_SCORE = 1, 1.5

---How well a value suits a parameter, by its type alone.
local function fit(parameter_type, value)
  local resolved, dtype = types.resolve(parameter_type), kernels.dtype_of(value)
  local kind = KIND_OF_VALUE[type(value) == "number" and math.type(value) or type(value)]
  if kind == resolved.kind then return EXACT end
  if kind then return resolved.kind == "pointer" and NO or MAYBE end
  if not dtype then return MAYBE end
  if resolved.kind ~= "pointer" then return NO end
  local target = types.resolve(resolved.target)
  local element = target.dtype or (NUMBER_KINDS[target.kind] and target.id)
  if not element then return MAYBE end
  return element == dtype and EXACT or NO
end

---@return number closeness 0 if the kernel cannot take such values
local function closeness(kernel, values)
  local members = kernel.type and kernel.type.members or {}
  local score = kernel.name:find("<") and INSTANCE_SCORE or PLAIN_SCORE
  if not values.n then return score end
  if #members ~= values.n then return 0 end
  for position, member in ipairs(members) do
    local suits = fit(member.type, values[position])
    if suits == NO then return 0 end
    score = score + suits
  end
  return score
end

---@return string? why the candidate refuses the values
local function refusal(candidate, values)
  local ok, problem = pcall(function()
    local entry = candidate.program:entry(candidate.image, candidate.kernel)
    if values.n then entry:check(table.unpack(values, 1, values.n)) end
  end)
  return not ok and tostring(problem) or nil
end

local function refuse_overloads(candidates, spelling, values, fitting)
  local example = fitting and ('m["%s(%s)"]'):format(fitting.kernel.name, parameters_of(fitting.kernel))
  local heading = example and "several overloads fit; name one, as in " .. example or "no overload fits"
  local lines = { ("%s: %s:"):format(spelling.text, heading) }
  for index, candidate in ipairs(candidates) do
    local problem, kernel = refusal(candidate, values), candidate.kernel
    lines[index + 1] = ("  %s(%s)%s"):format(kernel.name, parameters_of(kernel), problem and ": " .. problem or "")
  end
  error(table.concat(lines, "\n"), 0)
end

---The overload closest to the values' types. Only between equals do the values themselves decide.
---@return kiln.cuda.Candidate
---@return boolean depends_on_values
local function resolve_overloads(candidates, spelling, values)
  local best, best_score, accepting = {}, 0, {}
  for _, candidate in ipairs(candidates) do
    local score = closeness(candidate.kernel, values)
    if score > best_score then best, best_score = {}, score end
    if score == best_score and score > 0 then best[#best + 1] = candidate end
  end
  if #best == 1 then return best[1], false end
  for _, candidate in ipairs(best) do
    if not refusal(candidate, values) then accepting[#accepting + 1] = candidate end
  end
  if #accepting ~= 1 then refuse_overloads(candidates, spelling, values, accepting[1]) end
  return accepting[1], true
end

---@class kiln.cuda.Search: { [integer]: kiln.cuda.Candidate }
---@field spelling kiln.cuda.Spelling
---@field values table
---@field calling_dtype string?
---@field problem string?

---@param search kiln.cuda.Search
local function add_instances(search, program, dtype)
  local spelling, values = search.spelling, search.values
  local overloads, given = templates.named(program, spelling.name), templates.given_arguments(program, spelling)
  for _, written in ipairs(overloads) do
    local is_ruled_out = overloads[2] and values.n and #written.parameters ~= values.n
    if not is_ruled_out then
      local instance, bound = templates.complete(program, written, given, values, search.calling_dtype)
      if instance then
        local parameters = spelling.parameters or overloads[2] and templates.parameters(written, bound)
        search[#search + 1] = templates.instantiate(program, dtype, instance, parameters)
        if spelling.parameters then return end
      else
        search.problem = ('%s: no tensor tells the template argument %s; spell the arguments out, as in m["%s<...>"]')
          :format(spelling.text, bound, spelling.name)
      end
    end
  end
end

---@param search kiln.cuda.Search
local function add_candidates(search, program)
  local spelling, values, is_settled = search.spelling, search.values, false
  local dtype = choose_dtype(program, spelling, values, search.calling_dtype)
  local image, is_plain = program:image(dtype), not spelling.arguments or program:has_dtype(spelling.arguments)
  for _, kernel in ipairs(is_plain and image.artifact.kernels or {}) do
    local parameters = parameters_of(kernel)
    if kernel.name == spelling.name and templates.same_text(spelling.parameters or parameters, parameters) then
      search[#search + 1] = { program = program, image = image, kernel = kernel }
      -- No template need be tried if this overload was named, or if it fits as well as any could.
      if spelling.parameters or closeness(kernel, values) > EXACT * (values.n or 0) then is_settled = true end
    end
  end
  if not is_settled then add_instances(search, program, dtype) end
end

---@param programs kiln.cuda.Program[] those that have the name
---@param spelling kiln.cuda.Spelling
---@param values table the arguments, packed; without `n` when they are not known
---@param calling_dtype string? the dtype of the C variant that is launching it
---@return any entry
---@return boolean depends_on_values
function M.entry(programs, spelling, values, calling_dtype)
  local search = { spelling = spelling, values = values, calling_dtype = calling_dtype }
  for _, program in ipairs(programs) do add_candidates(search, program) end
  local chosen, depends_on_values = search[1], false
  if not chosen then error(search.problem or M.describe_mismatch(programs, spelling), 0) end
  if search[2] then chosen, depends_on_values = resolve_overloads(search, spelling, values) end
  return chosen.program:entry(chosen.image, chosen.kernel), depends_on_values
end

---@param programs kiln.cuda.Program[]
---@param spelling kiln.cuda.Spelling
---@return string
function M.describe_mismatch(programs, spelling)
  local lines = { ("%s: no kernel matches; there are:"):format(spelling.text) }
  for _, program in ipairs(programs) do
    for _, kernel in ipairs(program.base.artifact.kernels) do
      local line = ("  %s(%s)"):format(kernel.name, parameters_of(kernel))
      if kernel.name == spelling.name then lines[#lines + 1] = line end
    end
    for _, written in ipairs(templates.named(program, spelling.name)) do
      lines[#lines + 1] = ("  %s<...>(%s)"):format(written.name, templates.parameters(written))
    end
    if program.dtypes then table.insert(lines, "  for the dtypes " .. table.concat(program.dtypes, ", ")) end
  end
  return table.concat(lines, "\n")
end

---Whether a spelling settles on one kernel with no arguments to look at.
---@param programs kiln.cuda.Program[]
---@param spelling kiln.cuda.Spelling
---@return boolean
function M.is_complete(programs, spelling)
  local program = programs[1]
  if programs[2] or program.dtypes and not program:has_dtype(spelling.arguments) then return false end
  local overloads = templates.named(program, spelling.name)
  if overloads[2] then return spelling.parameters ~= nil and spelling.arguments ~= nil end
  if overloads[1] then return #templates.given_arguments(program, spelling) >= #overloads[1].template end
  return spelling.parameters ~= nil
end

---Whether a spelling with template arguments can mean anything in this program.
---@param program kiln.cuda.Program
---@param spelling kiln.cuda.Spelling
---@return boolean
function M.takes_arguments(program, spelling)
  return program:has_dtype(spelling.arguments) or templates.named(program, spelling.name)[1] ~= nil
end

return M
