#include "system.h"

#include <sys/mman.h>
#include <sys/resource.h>

#ifndef SYS_close_range
#define SYS_close_range 436
#endif

void die(const char *doing) {
  dprintf(STDERR_FILENO, "dsec-agent: cannot %s: %s\n", doing, strerror(errno));
  _exit(1);
}

void close_fd(int *fd) {
  int error = errno;
  if (*fd >= 0) close(*fd);
  *fd = -1;
  errno = error;
}

void set_blocking(int fd, bool blocks) {
  int flags = fcntl(fd, F_GETFL);
  fcntl(fd, F_SETFL, blocks ? flags & ~O_NONBLOCK : flags | O_NONBLOCK);
}

void close_from(int first) {
  if (syscall(SYS_close_range, (long)first, (long)UINT_MAX, 0L) == 0) return;
  /* An old Docker's filter refuses that call. */
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) die("read the limit on open files");
  for (rlim_t fd = first; fd < files.rlim_cur; fd++) close(fd);
}

uint8_t *map_memory(size_t bytes, bool is_inherited) {
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  uint8_t *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  /* One touched byte must not cost a huge page. */
  if (bytes >= 1024 * 1024) madvise(memory, bytes, MADV_NOHUGEPAGE);
  if (!is_inherited) madvise(memory, bytes, MADV_DONTFORK);
  return memory;
}

bool read_text(int fd, char *text, size_t capacity) {
  ssize_t length = fd < 0 ? -1 : pread(fd, text, capacity - 1, 0);
  text[length < 0 ? 0 : length] = '\0';
  return length > 0;
}
