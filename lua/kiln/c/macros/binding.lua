-- Turns a macro or a static constant into something that Lua can read or call. It is wrapped in a C function, which
-- is compiled with an excerpt of the module's unit, linked to the running module, and bound like any other.
-- Whatever cannot be bound raises the reason, as a clause that starts with "it".
local expansions = require "kiln.c.macros.expansion"
local linkages = require "kiln.c.linkage"
local list = require "kiln.util.list"
local requests = require "kiln.c.request"
local snapshots = require "kiln.source.snapshot"
local values = require "kiln.core.value"
local views = require "kiln.c.macros.view"

local M = {}

local ENTRY, FILE = "kiln_macro", "/macro.c"

---@class kiln.MacroScope
---@field part kiln.CPart
---@field variant kiln.Variant
---@field view kiln.View
---@field name string what is being bound

---@param scope kiln.MacroScope
---@param text string
---@return kiln.Request
local function request_for(scope, text)
  local flags = list.copy(scope.variant.request.flags)
  local source = { path = FILE, language = "c", text = text, headers = {} } -- `headers` has prototypes bound
  flags.forced, flags.link = {}, {}
  return requests.derive(scope.variant.request, {
    sources = { source }, snapshot = snapshots.take({ source }, {}), flags = flags, macros = {}, macro_probes = "",
    objects = {},
  })
end

---@param scope kiln.MacroScope
---@param code string
---@param exposed string? a static variable that is to be bound
---@return kiln.Variant that has the code, and the functions that it names
local function compile(scope, code, exposed)
  local owner, excerpt = scope.variant, scope.view:excerpt(code, exposed)
  local request = request_for(scope, excerpt.text .. code)
  local variant = scope.part:new_variant(request, nil)
  local module = {
    address = function(_, name) return owner:address(name) or owner.request.objects[1] and owner.code.symbol(name) end,
    add_code = function(_, found) owner:add_code(found) end,
  }
  local imports = list.append({ module }, owner.linkage.imports)
  variant.linkage = linkages.new(request.name, request.shared, imports, request.check)
  if variant.compiler == "cc" then variant.compiler = "auto" end -- there is nothing here to optimise
  local ok, compiled = pcall(variant.first_code, variant)
  if ok then
    variant:install(compiled)
    owner.is_used = true
    table.insert(owner.retired, compiled) -- C may keep the address of a string in it
    return variant
  end
  require("kiln.build.task").pass_on_interrupt(compiled)
  local message = tostring(compiled)
  for _, name in ipairs(excerpt.hidden) do
    if message:find("'" .. name .. "'", 1, true) then error(("it uses '%s', which is static"):format(name), 0) end
  end
  error(("it does not compile: %s"):format(message:match("error: ([^\n]*)") or message:match("[^\n]*")), 0)
end

---@param scope kiln.MacroScope
---@param code string
---@param entry string a function that it defines or names
---@return function that errors call by the macro's name
local function bind(scope, code, entry)
  local variant = compile(scope, code)
  local items = variant.code.interface.items
  items[scope.name] = items[entry] or error(("it stands for '%s', which is the compiler's own"):format(entry), 0)
  return variant:bind(scope.name)
end

---Binds a function that the unit only declares. Naming it brings its declaration into the excerpt.
---@param scope kiln.MacroScope
---@param name string
---@return function
local function bind_declared(scope, name)
  return bind(scope, ("typedef __typeof__(%s) kiln_type;"):format(name), name)
end

---Asks the compiler for an expression's type.
---@param scope kiln.MacroScope
---@param expansion kiln.Expansion
---@param parameters string[] their declarations
---@return { name: string, kind: string? }
local function type_of(scope, expansion, parameters)
  local call = expansion:only_call()
  if call then return call.type.target end
  if expansion:is_statement() then return { name = "void" } end
  local candidates, lines = expansion:candidates(), { ("int %s(void) {"):format(ENTRY) }
  for _, parameter in ipairs(parameters) do lines[#lines + 1] = parameter:gsub(" KILN_LEN%b()$", "") .. ";" end
  lines[#lines + 1] = ("typedef __typeof__((%s)) kiln_type;"):format(expansion:text())
  local test = "if (__builtin_types_compatible_p(kiln_type, %s)) return %d;"
  list.append(candidates, { { name = "void" } })
  for index, type in ipairs(candidates) do lines[#lines + 1] = test:format(type.name, index) end
  candidates[#candidates + 1] = { name = "const char *" } -- that of a choice between string literals
  lines[#lines + 1] = test:format("char *", #candidates) .. " return 0; }"
  return candidates[bind(scope, table.concat(lines, "\n"), ENTRY)()] or error("it has a type that Lua cannot hold", 0)
end

---@param scope kiln.MacroScope
---@param expansion kiln.Expansion
---@param parameters string[] their declarations
---@return function
---@return { name: string, kind: string? } result
local function wrap(scope, expansion, parameters)
  local result, body = type_of(scope, expansion, parameters), expansion:text()
  local has_literal, is_call = list.contains(expansion.tokens, "{"), expansion:only_call()
  if result.kind == "pointer" and has_literal and not is_call then error("it points to a temporary value", 0) end
  local code = ("__typeof__(%s) %s(%s) { %s %s; }"):format(result.name, ENTRY,
    parameters[1] and table.concat(parameters, ", ") or "void", result.name == "void" and "" or "return", body)
  return bind(scope, code, ENTRY), result
end

---@param scope kiln.MacroScope
---@param code string
---@param name string a variable that it defines or names
---@return any box
local function define(scope, code, name)
  local variant = compile(scope, code, name)
  return variant:box(scope.name, variant.code.interface.items[name])
end

---@param tokens string[]
---@param first integer
---@param last integer
---@return boolean
local function is_string(tokens, first, last)
  for at = first, last do
    if not (tokens[at]:find('^"') or tokens[at] == "u8") then return false end
  end
  return true
end

---A null pointer reads as nil, which no parameter takes.
---@param value any
---@return any
local function or_null(value)
  if value == nil then return values.null end
  return value
end

---A C value can be written to or closed, so each read gets its own.
---@param read fun(): any
---@return kiln.Meaning
local function meaning_of_constant(read)
  local value = read()
  local has_sign = math.type(value) == "integer" and value < 0 and require("kiln.core.signs").note_unsigned()
  return (type(value) == "userdata" or has_sign) and { read = read } or { value = value }
end

---C cannot return an array, so a literal one comes back in a struct.
---@param scope kiln.MacroScope
---@param type string
---@param initialiser string
---@return kiln.Meaning
local function bind_array(scope, type, initialiser)
  local literal = ("((%s)%s)"):format(type, initialiser)
  local sized = type:gsub("%[ %]", function() return ("[sizeof %s / sizeof *%s]"):format(literal, literal) end, 1)
  local code = "struct kiln_array { __typeof__(%s) items; } %s(void) { return (struct kiln_array){ %s }; }"
  local make = bind(scope, code:format(sized, ENTRY, initialiser), ENTRY)
  return { read = function() return make().items end }
end

---An expression with no parameters. It is evaluated at each read, as in C, unless it is a constant number or string.
---@param scope kiln.MacroScope
---@param expansion kiln.Expansion
---@return kiln.Meaning
local function bind_value(scope, expansion)
  local view, tokens, first, last = scope.view, expansion.tokens, expansion:bare(1, #expansion.tokens)
  if is_string(tokens, first, last) then
    local array = define(scope, ("const char %s[] = %s;"):format(ENTRY, expansion:text(first, last)), ENTRY)[0]
    return { value = values.string(array, #array - 1) }
  end
  if tokens[1] == "{" then error("it is an initialiser, which has no type", 0) end
  if expansion:is_statement() then error("it is a statement", 0) end
  local brace = expansion:array_literal(first, last)
  if brace then return bind_array(scope, expansion:text(first + 1, brace - 2), expansion:text(brace, last)) end
  local is_constant = true
  for at, token in ipairs(tokens) do
    local declared = view:declarations(token)[1]
    local is_fixed = declared and declared.item.const and view:is_static(token) and declared.item.type.kind ~= "pointer"
    local reads_memory = token == "->" or token == "*" and tokens[at + 1] ~= ")" and not expansion:ends_operand(at - 1)
    if declared and not is_fixed or reads_memory or token:find("^__builtin") then is_constant = false end
    if declared and view:is_static(token) and expansion:takes_address(at) then
      error(("it is the address of '%s', which is static"):format(token), 0)
    end
  end
  local read, type = wrap(scope, expansion, {})
  if type.name == "void" then error("it has no value", 0) end
  if type.kind == "record" and not (is_constant or expansion:only_call() or list.contains(tokens, "{")) then
    read = bind(scope, ("%s *%s(void) { return &(%s); }"):format(type.name, ENTRY, expansion:text()), ENTRY)
  end
  local function read_or_null()
    return or_null(read())
  end
  return is_constant and meaning_of_constant(read_or_null) or { read = read_or_null }
end

---What stands at each place of the call that a macro expands to: one of its parameters, or a value.
---@param scope kiln.MacroScope
---@param expansion kiln.Expansion
---@param call kiln.MacroCall
---@param names string[]
---@return (integer|kiln.Meaning)[]
local function read_arguments(scope, expansion, call, names)
  local positions, arguments = {}, {}
  for position, name in ipairs(names) do positions[name] = position end
  for index, argument in ipairs(call.arguments) do
    local text, parameter = expansion:text(expansion:bare(argument.first, argument.last)), call.type.members[index]
    if text == views.REST and index == #call.arguments then break end
    for word in text:gmatch("%S+") do
      if word == views.REST or positions[word] and word ~= text then
        error("it does not pass its arguments on as they are, as a variadic call needs", 0)
      end
    end
    if parameter and not positions[text] then text = ("(%s)(%s)"):format(parameter.type.name, text) end
    arguments[index] = positions[text] or bind_value(scope, (expansions.read(scope.view, text)))
  end
  return arguments
end

---C cannot pass on a variable number of arguments, so such a macro is a Lua function that calls the bound one.
---@param scope kiln.MacroScope
---@param expansion kiln.Expansion
---@param names string[]
---@param takes_rest boolean
---@return function
local function forward(scope, expansion, names, takes_rest)
  local call = expansion:only_call() or error("it takes a variable number of arguments, and is more than one call", 0)
  local arguments, name = read_arguments(scope, expansion, call, names), scope.name
  local callee = scope.variant.code.interface.items[call.name] and scope.part:get(call.name)
    or bind_declared(scope, call.name)
  return function(...)
    local given, passed = table.pack(...), {}
    if given.n < #names or given.n > #names and not takes_rest then
      error(("%s: expected %s%d arguments, got %d"):format(name, takes_rest and "at least " or "", #names, given.n), 0)
    end
    for index, argument in ipairs(arguments) do
      if math.type(argument) then
        passed[index] = given[argument]
      elseif argument.read then
        passed[index] = argument.read()
      else
        passed[index] = argument.value
      end
    end
    table.move(given, #names + 1, given.n, #arguments + 1, passed)
    return callee(table.unpack(passed, 1, #arguments + given.n - #names))
  end
end

---@param expansion kiln.Expansion
---@return boolean
local function is_variadic_call(expansion)
  local call = expansion:only_call()
  return call ~= nil and call.type.variadic == true
end

---@param scope kiln.MacroScope
---@param text string its expansion
---@param parameters string[]? if it is like a function
---@return kiln.Meaning
function M.macro(scope, text, parameters)
  local expansion, names = expansions.read(scope.view, text, parameters)
  if not (scope.view.is_c or is_string(expansion.tokens, expansion:bare(1, #expansion.tokens))) then
    error("it is in a C++ source, and is neither a string nor a number", 0)
  end
  if not parameters then
    local first, last = expansion:bare(1, #expansion.tokens)
    local word = first == last and expansion.tokens[first]
    local declared = word and scope.view:declarations(word)[1]
    if not (word and declared and declared.item.type.kind == "function") then return bind_value(scope, expansion) end
    return { call = bind_declared(scope, word) }
  end
  if #parameters > #names or is_variadic_call(expansion) then
    return { call = forward(scope, expansion, names, #parameters > #names) }
  end
  local declarations = {}
  for position, name in ipairs(names) do declarations[position] = expansion:declare(name) end
  local bound = wrap(scope, expansion, declarations)
  if #names ~= 1 or not expansion:may_be_pointer(names[1]) then return { call = bound } end
  local for_pointer = wrap(scope, expansion, { "const void *" .. names[1] })
  return { call = function(...)
    if type((...)) == "userdata" then return for_pointer(...) end
    return bound(...)
  end }
end

---A copy of a `static const` variable.
---@param scope kiln.MacroScope
---@param name string
---@return kiln.Meaning
function M.constant(scope, name)
  local box = define(scope, ("const void *%s = &%s;"):format(ENTRY, name), name)
  return meaning_of_constant(function() return or_null(box[0]) end)
end

return M
