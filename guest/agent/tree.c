/* A command's processes carry its number as their hard RLIMIT_LOCKS. Linux ignores that limit,
 * every fork and exec inherits it, and the seccomp filter lets no command change it. */
#include "agent.h"

#include <dirent.h>
#include <sys/resource.h>

/* A sweep that chases new processes must still end. */
#define MAX_SWEEP_PROCESSES 65536

static DIR *proc;

void open_proc(void) {
  char self[4];
  proc = opendir("/proc");
  if (proc == NULL) die("open /proc");
  errno = ESRCH;
  if (readlink("/proc/self", self, sizeof self) != 1 || *self != '1') die("find itself in /proc");
  struct rlimit locks;
  errno = EPERM;
  if (getrlimit(RLIMIT_LOCKS, &locks) != 0 || locks.rlim_max != RLIM_INFINITY) {
    die("work under a limit on file locks (ulimit -x)");
  }
}

bool tag_tree(uint32_t number) {
  const uint64_t limits[2] = {number, number};
  return privileged_call(SYS_prlimit64, 0, RLIMIT_LOCKS, (long)limits) == 0;
}

/* From /proc, because prlimit would not show another user's limits. */
uint64_t tag_of(pid_t pid) {
  static const char label[] = "Max file locks";
  char path[32], text[2048];
  snprintf(path, sizeof path, "%d/limits", pid);
  int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
  read_text(fd, text, sizeof text);
  close_fd(&fd);
  char *line = strstr(text, label), *after_soft;
  if (line == NULL) return 0;
  strtoull(line + strlen(label), &after_soft, 10);
  return strtoull(after_soft, NULL, 10);
}

/* Zombies count, which makes an empty sweep a proof: a tree has a process whose parent is the
 * agent, and that one stays in /proc throughout, however fast its children fork and exit. */
bool signal_tree(uint32_t number, pid_t leader, int signal) {
  /* A leader that has only just been forked has neither its group nor its tag. */
  if (leader != 0 && kill(-leader, signal) != 0) kill(leader, signal);
  bool has_found = leader != 0, is_repeatable = signal == SIGKILL || signal == SIGSTOP;
  rewinddir(proc);
  struct dirent *entry;
  for (int seen = 0; (entry = readdir(proc)) != NULL; seen++) {
    if (seen >= MAX_SWEEP_PROCESSES && has_found) break;
    pid_t pid = atoi(entry->d_name);
    if (pid <= 1 || pid == leader || tag_of(pid) != number) continue;
    has_found = true;
    pid_t group = getpgid(pid);
    if (leader != 0 && group == leader) continue;
    /* No fork escapes a signal to its group, and no group spans two commands' sessions. */
    if (is_repeatable && group > 1) kill(-group, signal);
    kill(pid, signal);
  }
  return has_found;
}

/* Stopped first, so that no parent sees its child die and goes on to its next step. */
bool kill_tree(uint32_t number, pid_t leader) {
  if (!signal_tree(number, leader, SIGSTOP)) return false;
  signal_tree(number, leader, SIGKILL);
  return true;
}
