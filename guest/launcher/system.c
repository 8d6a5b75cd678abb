// Failures, small files and time.
#include "launcher.h"

#include <stdarg.h>
#include <time.h>

void (*on_failure)(const char *message);

void fail(const char *format, ...) {
  char message[MAX_REPLY_BYTES];
  va_list values;
  va_start(values, format);
  vsnprintf(message, sizeof message, format, values);
  va_end(values);
  if (on_failure) on_failure(message);
  fprintf(stderr, "%s\n", message);
  _exit(1);
}

long must(long result, const char *format, ...) {
  if (result >= 0) return result;
  const char *reason = strerror(errno);
  char action[1024];
  va_list values;
  va_start(values, format);
  vsnprintf(action, sizeof action, format, values);
  va_end(values);
  fail("cannot %s: %s", action, reason);
}

static long close_keeping_errno(int fd, long result) {
  int error = errno;
  close(fd);
  errno = error;
  return result;
}

int write_text(int folder, const char *path, const char *text) {
  int fd = openat(folder, path, O_WRONLY | O_CLOEXEC);
  return fd < 0 ? -1 : (int)close_keeping_errno(fd, write(fd, text, strlen(text)));
}

long read_text(int folder, const char *path, char *text, size_t capacity) {
  text[0] = '\0';
  int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return -1;
  long length = close_keeping_errno(fd, read(fd, text, capacity - 1));
  if (length > 0) text[length] = '\0';
  return length;
}

int64_t now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool wait_a_moment(int64_t deadline_ms) {
  int error = errno;
  bool has_time = now_ms() < deadline_ms;
  if (has_time) usleep(1000);
  errno = error;
  return has_time;
}
