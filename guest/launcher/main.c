#include "launcher.h"

#include <sys/file.h>

// Whether guest/agent/apart.c can keep commands apart on this kernel.
static bool has_landlock(void) {
  enum { CREATE_RULESET = 444, ASK_VERSION = 1 };
  return syscall(CREATE_RULESET, 0L, 0L, (long)ASK_VERSION) >= 2;
}

int main(int count, char **arguments) {
  const char *mode = count >= 2 ? arguments[1] : "";
  if (strcmp(mode, "serve") == 0) return serve(arguments + 2);
  if (strcmp(mode, "supervise") == 0) return supervise(arguments + 2);
  if (strcmp(mode, "keep") == 0) return keep();
  if (strcmp(mode, "cores") == 0) return share_cores();
  if (strcmp(mode, "has-landlock") == 0) return !has_landlock();
  // The lock lasts as long as the caller has the file open.
  if (strcmp(mode, "lock-stdin") == 0) return flock(STDIN_FILENO, LOCK_EX | LOCK_NB) != 0;
  if (strcmp(mode, "remove-loops") == 0 && count == 3) {
    remove_idle_loops(open_folder(arguments[2]));
    return 0;
  }
  fputs("dsec-launcher is a part of `dsec up`, and is not run by hand\n", stderr);
  return 2;
}
