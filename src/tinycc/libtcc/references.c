#include "tinycc/libtcc/references.h"

#include <tcc.h>

/* Code that goes through the global offset table is left out, since the table's own word is listed. */
void tcc_list_references(TCCState *state, void *user, void (*visit)(void *, const tcc_reference *)) {
  const Elf64_Sym *symbols = (const Elf64_Sym *)state->symtab->data;
  for (int i = 1; i < state->nb_sections; i++) {
    const Section *section = state->sections[i];
    if (!section->reloc || !(section->sh_flags & SHF_ALLOC)) continue;
    const Elf64_Rela *relocations = (const Elf64_Rela *)section->reloc->data;
    for (size_t j = 0; j < section->reloc->data_offset / sizeof *relocations; j++) {
      const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(relocations[j].r_info)];
      uint32_t kind = ELF64_R_TYPE(relocations[j].r_info);
      if (ELF64_ST_TYPE(symbol->st_info) != STT_OBJECT) continue;
      if (kind != R_DATA_PTR && kind != R_GLOB_DAT && kind != R_X86_64_PC32) continue;
      uint64_t word = section->sh_addr + relocations[j].r_offset;
      visit(user, &(tcc_reference){word, symbol->st_value, kind == R_X86_64_PC32});
    }
  }
}
