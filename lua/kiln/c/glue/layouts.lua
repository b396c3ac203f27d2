-- What the glue asks the compiler about a struct, a union or an enum.
local M = {}

---A bit-field has no offset to ask for, so a record is made with only that field's bits set.
---@param glue kiln.Glue
---@param spelling string
---@param record kiln.Type
---@param field kiln.Member
local function ask_bit_field(glue, spelling, record, field)
  local symbol = glue.prefix .. "bits" .. #glue.bit_fields
  table.insert(glue.lines, ("const %s %s = { .%s = -1 };"):format(spelling, symbol, field.name))
  table.insert(glue.bit_fields, { symbol = symbol, field = field, record = record })
end

---@param glue kiln.Glue
---@param type kiln.Type
---@param note kiln.Note
---@param visit fun(type: kiln.Type, expression: string?)
function M.ask_record(glue, type, note, visit)
  local spelling = assert(note.spelling)
  type.members, type.has_unnamed_bits = note.fields, note.has_unnamed_bits
  glue:fact(("sizeof(%s)"):format(spelling), type, "size")
  glue:fact(("__alignof__(%s)"):format(spelling), type, "align")
  for _, field in ipairs(note.fields) do
    if field.bit_size then
      ask_bit_field(glue, spelling, type, field)
      visit(field.type)
    else
      glue:fact(("__builtin_offsetof(%s, %s)"):format(spelling, field.name), field, "offset")
      visit(field.type, ("(*(%s *)0).%s"):format(spelling, field.name))
    end
  end
end

---@param glue kiln.Glue
---@param type kiln.Type
---@param spelling string?
function M.ask_enum(glue, type, spelling)
  type.signed = false -- as on a bit-field of an anonymous enum, which nothing can name
  if not spelling then return end
  glue:ask("facts", ("sizeof(%s)"):format(spelling), function(size) type.size, type.align = size, size end)
  glue:ask("facts", ("(long long)(%s)-1 < 0 && (%s)-1 < (%s)0"):format(spelling, spelling, spelling),
    function(is_signed) type.signed = is_signed ~= 0 end)
end

---@param field kiln.Member
---@param bytes string a record with only that field's bits set
function M.place_bit_field(field, bytes)
  local first = bytes:find("[^\0]") or 1
  field.offset, field.bit_offset, field.bit_size = first - 1, nil, 0
  for bit = 0, math.min(9, #bytes - first + 1) * 8 - 1 do
    if bytes:byte(first + bit // 8) >> bit % 8 & 1 == 1 then
      field.bit_offset, field.bit_size = field.bit_offset or bit, field.bit_size + 1
    end
  end
end

return M
