// Limiting and removing cgroups. The driver knows the versions' differences; this file does not.
#include "launcher.h"

#include <limits.h>
#include <signal.h>

enum { VACATE_TIMEOUT_MS = 20000 };

int write_setting(int folder, const char *setting) {
  const char *value = strrchr(setting, '=');
  if (!value) fail("no value in %s", setting);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%.*s", (int)(value - setting), setting);
  return write_text(folder, path, value + 1);
}

static long read_members(const char *cgroup, char *members, size_t capacity) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/cgroup.procs", cgroup);
  return read_text(AT_FDCWD, path, members, capacity);
}

void await_vacant(const char *cgroup) {
  int64_t deadline_ms = now_ms() + VACATE_TIMEOUT_MS;
  char members[32];
  while (must(read_members(cgroup, members, sizeof members), "read %s", cgroup) > 0) {
    if (!wait_a_moment(deadline_ms)) fail("the container's first process stayed in %s", cgroup);
  }
}

static void kill_members(const char *cgroup) {
  char members[4096];
  read_members(cgroup, members, sizeof members);
  // Whole lines only: a number that the buffer cut short is another process's.
  for (char *line = members, *end; (end = strchr(line, '\n')); line = end + 1) {
    pid_t pid = atoi(line);
    if (pid > 1) kill(pid, SIGKILL);
  }
}

void remove_cgroup(const char *cgroup, int64_t deadline_ms) {
  while (rmdir(cgroup) < 0 && errno != ENOENT) {
    if (errno != EBUSY || !wait_a_moment(deadline_ms)) must(-1, "remove %s", cgroup);
    kill_members(cgroup);
  }
}
