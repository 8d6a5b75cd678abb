// Holds one core-scheduling cookie, and gives it to the processes that the driver names. They and
// their descendants then share a physical core only with each other.
#include "launcher.h"

#include <sys/prctl.h>

// From linux/prctl.h of Linux 5.14, which libc may not have.
enum { SCHED_CORE = 62, CORE_CREATE = 1, CORE_SHARE_TO = 2, SCOPE_THREAD = 0, SCOPE_PROCESS = 1 };

static Request request;

static int control(long command, long pid, long scope) {
  return prctl(SCHED_CORE, command, pid, scope, 0L) < 0 ? errno : 0;
}

static const char *explain(int error) {
  if (error == EINVAL) return "the kernel was built without CONFIG_SCHED_CORE";
  return error == ENODEV ? "the CPU runs one thread on each core" : strerror(error);
}

int share_cores(void) {
  int lack = control(CORE_CREATE, 0, SCOPE_THREAD);
  while (read_request(STDIN_FILENO, &request)) {
    int error = lack;
    FOR_FIELDS(pid, &request, "pid") {
      if (error == 0) error = control(CORE_SHARE_TO, atol(pid), SCOPE_PROCESS);
      // Its end is for others to explain.
      if (error == ESRCH) error = 0;
    }
    send_reply(STDOUT_FILENO, field(&request, "tag"), error == 0, error ? explain(error) : "");
  }
  return 0;
}
