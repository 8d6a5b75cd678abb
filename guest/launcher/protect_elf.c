// Reads what a program or a library asks of the dynamic loader.
#include "protect.h"

#include <elf.h>

#ifdef __x86_64__
#define MACHINE EM_X86_64
#else
#define MACHINE EM_AARCH64
#endif

enum { MAX_SEGMENTS = 64, MAX_DYNAMIC_ENTRIES = 128 };

// A layer that cannot be read fails the start. A file that lies about its offsets does not.
static size_t read_at(int file, void *to, size_t bytes, uint64_t offset) {
  if (offset > INT32_MAX) return 0;
  return (size_t)must(pread(file, to, bytes, (off_t)offset), "read the image's shell");
}

// Empty if it does not fit.
static void read_string(int file, char *to, size_t capacity, uint64_t offset) {
  if (!memchr(to, '\0', read_at(file, to, capacity, offset))) *to = '\0';
}

static uint64_t offset_of(uint64_t address, const Elf64_Phdr *segments, size_t count) {
  for (const Elf64_Phdr *it = segments; it < segments + count; it++) {
    if (it->p_type != PT_LOAD || address - it->p_vaddr >= it->p_filesz) continue;
    return address - it->p_vaddr + it->p_offset;
  }
  return UINT32_MAX;
}

static void read_dynamic(int file, uint64_t offset, const Elf64_Phdr *segments,
                         size_t segment_count, Linkage *linkage) {
  Elf64_Dyn entries[MAX_DYNAMIC_ENTRIES];
  size_t read_count = read_at(file, entries, sizeof entries, offset) / sizeof *entries, count = 0;
  uint64_t strings = UINT32_MAX;
  for (; count < read_count && entries[count].d_tag != DT_NULL; count++) {
    if (entries[count].d_tag != DT_STRTAB) continue;
    strings = offset_of(entries[count].d_un.d_ptr, segments, segment_count);
  }
  for (const Elf64_Dyn *it = entries; it < entries + count; it++) {
    uint64_t at = strings + it->d_un.d_val;
    if (it->d_tag == DT_RUNPATH) read_string(file, linkage->run_path, PATH_MAX, at);
    if (it->d_tag != DT_NEEDED || linkage->needed_count == MAX_NEEDED) continue;
    read_string(file, linkage->needed[linkage->needed_count++], NAME_MAX + 1, at);
  }
}

bool read_linkage(int file, Linkage *linkage) {
  linkage->loader[0] = linkage->run_path[0] = '\0';
  linkage->needed_count = 0;
  Elf64_Ehdr header;
  if (read_at(file, &header, sizeof header, 0) != sizeof header) return false;
  if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) return false;
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != MACHINE) return false;
  Elf64_Phdr segments[MAX_SEGMENTS];
  size_t count = read_at(file, segments, sizeof segments, header.e_phoff) / sizeof *segments;
  if (count > header.e_phnum) count = header.e_phnum;
  for (const Elf64_Phdr *it = segments; it < segments + count; it++) {
    if (it->p_type == PT_INTERP) read_string(file, linkage->loader, PATH_MAX, it->p_offset);
    if (it->p_type == PT_DYNAMIC) read_dynamic(file, it->p_offset, segments, count, linkage);
  }
  return true;
}
