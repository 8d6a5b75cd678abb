// Reads and writes files, for whoever times that.
#include "player.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

static char block[1 << 20];

void read_file(const char *path) {
  int file = open(path, O_RDONLY);
  if (file < 0) fail(path);
  for (ssize_t got; (got = read(file, block, sizeof block)) != 0;) {
    if (got < 0) fail(path);
  }
}

void write_file(const char *path, long mib) {
  int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  if (file < 0) fail(path);
  // A virtual disk may skip zeros.
  memset(block, 1, sizeof block);
  for (long left = mib; left > 0; left--) {
    if (write(file, block, sizeof block) != sizeof block) fail(path);
  }
  if (fsync(file) < 0) fail(path);
}
