// What keeps a task from replacing the shell that runs later commands.
#pragma once
#include "launcher.h"

#include <limits.h>

// protect_shell.c. Shows the image's own bash and sh, with their loader and libraries, in the folder
// `name` of the overlay `target`. guest/agent/shell.c has the layout, and moves it out of the root.
// `lowers` are the overlay's folders, topmost first.
void show_shells(const int *lowers, int count, const char *target, const char *name);

// protect_elf.c. Nothing in the file is trusted.
enum { MAX_NEEDED = 32 };
typedef struct {
  // Empty if it has none.
  char loader[PATH_MAX], run_path[PATH_MAX];
  char needed[MAX_NEEDED][NAME_MAX + 1];
  int needed_count;
} Linkage;
// False, with `linkage` empty, unless it is an ELF file for this machine.
bool read_linkage(int file, Linkage *linkage);
