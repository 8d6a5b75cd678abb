// Removes all of one container, however much of it exists.
#include "launcher.h"

#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

enum { USUAL_END_MS = 20, REMOVE_TIMEOUT_MS = 60000, START_TICKS_FIELD = 22 };

unsigned long long start_ticks_of(pid_t pid) {
  char path[32], status[1024];
  snprintf(path, sizeof path, "/proc/%d/stat", pid);
  read_text(AT_FDCWD, path, status, sizeof status);
  // The second field is a name, which may hold spaces and brackets.
  const char *at = strrchr(status, ')');
  for (int number = 2; at && number < START_TICKS_FIELD; number++) at = strchr(at + 1, ' ');
  return at ? strtoull(at, NULL, 10) : 0;
}

static bool ends_within(int process, int timeout_ms) {
  struct pollfd ended = {.fd = process, .events = POLLIN};
  return must(poll(&ended, 1, timeout_ms), "wait for the container") > 0;
}

// With the first process the kernel kills its whole namespace, and lets nothing in it fork. It
// ends after all the others, and takes the mounts along, and they the loop device.
void end_namespace(int process, const Request *request) {
  if (syscall(SYS_pidfd_send_signal, process, SIGKILL, NULL, 0) < 0 && errno != ESRCH) {
    must(-1, "kill the container");
  }
  if (ends_within(process, USUAL_END_MS)) return;
  // Dying takes CPU time, which a small quota or idle priority would stretch to minutes.
  FOR_FIELDS(setting, request, "unthrottle") write_setting(AT_FDCWD, setting);
  if (!ends_within(process, REMOVE_TIMEOUT_MS)) {
    fail("the container's processes did not end in %d s", REMOVE_TIMEOUT_MS / 1000);
  }
}

static void end_first_process(const Request *request, pid_t pid) {
  int process = (int)syscall(SYS_pidfd_open, pid, 0);
  // The other two mean that a thread has the id now.
  if (process < 0 && (errno == ESRCH || errno == EINVAL || errno == ENOENT)) return;
  must(process, "open process %d", pid);
  if (start_ticks_of(pid) == strtoull(field(request, "start-ticks"), NULL, 10)) {
    end_namespace(process, request);
  }
}

static void remove_box(const char *path) {
  DIR *box = opendir(path);
  if (!box && errno == ENOENT) return;
  if (!box) must(-1, "open %s", path);
  for (struct dirent *entry; (entry = readdir(box));) {
    if (entry->d_name[0] != '.') unlinkat(dirfd(box), entry->d_name, 0);
  }
  closedir(box);
  if (rmdir(path) < 0 && errno != ENOENT) must(-1, "remove %s", path);
}

void remove_container(const Request *request) {
  FOR_FIELDS(pid, request, "pid") end_first_process(request, atoi(pid));
  int64_t deadline_ms = now_ms() + REMOVE_TIMEOUT_MS;
  FOR_FIELDS(cgroup, request, "cgroup") remove_cgroup(cgroup, deadline_ms);
  remove_box(field(request, "box"));
}
