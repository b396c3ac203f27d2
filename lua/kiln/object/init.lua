-- The system's format of objects and shared libraries: elf.lua or pe/. file.lua describes what their readers give.
-- The first tier's objects are ELF on every system, so what reads those names elf.lua itself.

---Runs the system compiler with these arguments, to make that file.
---@alias kiln.object.Run fun(arguments: string[], product: string): boolean, string

---A unit of C, compiled with -fdata-sections so that each variable and string can be found in the linked library.
---@class kiln.object.Compilation
---@field run kiln.object.Run
---@field flags string[]
---@field input string
---@field output string
---@field unit integer its place among the library's
---@field is_clang boolean

---A shared library, which is left to get the names that nothing defines when it is loaded.
---@class kiln.object.Link
---@field run kiln.object.Run
---@field arguments string[] all of them, with the inputs
---@field inputs string[] the objects and archives among those
---@field output string files of the link's own may be made beside it
---@field name string? of the file that it will be, where its importers must know it by that

---@class kiln.object.Format
---@field read fun(bytes: string): kiln.object.File raises if it is damaged
---@field extent fun(image: string): integer
---@field linked_base fun(image: string): integer the address that its debugging data counts from
---@field mend_merged fun(object: string): string after the linker has joined several into it
---@field soname fun(image: string): string?
---@field without_constructors (fun(image: string): string, integer, integer)? if its loader can leave them to Kiln
---@field imported_libraries fun(bytes: string): string[], boolean that an archive stands for, and if it has code too
---@field note_assembly fun(symbol: string): string
---@field room_in_code fun(symbol: string, size: integer, align: integer): string
---@field compile fun(job: kiln.object.Compilation): boolean, string
---@field link fun(job: kiln.object.Link): boolean, string, kiln.object.Borrowed?
---@field diverted fun(image: string, borrowed: kiln.object.Borrowed, find: function): string?, string? if it borrows

---@type kiln.object.Format
return require("kiln.object." .. require("kiln.target").OBJECT_FORMAT)
