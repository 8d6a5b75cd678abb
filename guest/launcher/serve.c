// The fork server. Each request on stdin gets a process, which replies on stdout.
#include "launcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { MAX_WORKERS = 64 };

static struct {
  pid_t pid;
  char tag[24];
} workers[MAX_WORKERS];
static int worker_count;
static Request request;

static void reply_with_failure(const char *message) {
  send_reply(STDOUT_FILENO, field(&request, "tag"), false, message);
  _exit(0);
}

static _Noreturn void work(void) {
  on_failure = reply_with_failure;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  setsid();
  char reply[128] = "";
  const char *action = field(&request, "action");
  if (strcmp(action, "start") == 0) start_container(&request, reply, sizeof reply);
  else if (strcmp(action, "remove") == 0) remove_container(&request);
  else if (strcmp(action, "remove-loop") == 0) {
    remove_loop(open_folder(field(&request, "loop-marks")), field(&request, "number"));
  } else if (strcmp(action, "ping") != 0) fail("no such action: %s", action);
  send_reply(STDOUT_FILENO, field(&request, "tag"), true, reply);
  _exit(0);
}

static void start_worker(void) {
  const char *tag = field(&request, "tag");
  pid_t pid = fork();
  if (pid == 0) work();
  if (pid < 0) {
    char message[128];
    snprintf(message, sizeof message, "cannot fork the launcher: %s", strerror(errno));
    send_reply(STDOUT_FILENO, tag, false, message);
    return;
  }
  workers[worker_count].pid = pid;
  snprintf(workers[worker_count++].tag, sizeof workers->tag, "%s", tag);
}

static void reap(int signals) {
  struct signalfd_siginfo ignored;
  must(read(signals, &ignored, sizeof ignored), "read a signal");
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    for (int at = 0; at < worker_count; at++) {
      if (workers[at].pid != pid) continue;
      if (status != 0) send_reply(STDOUT_FILENO, workers[at].tag, false, "the launcher was killed");
      workers[at] = workers[--worker_count];
      break;
    }
  }
}

int serve(char **homes) {
  // Before any request: a later daemon finds all that this one set going in this cgroup.
  for (; *homes; homes++) must(write_text(AT_FDCWD, *homes, "0"), "join %s", *homes);
  // Containers become our children, so none stays a zombie where init does not reap.
  must(prctl(PR_SET_CHILD_SUBREAPER, 1), "become a subreaper");
  umask(022);
  sigset_t children;
  sigemptyset(&children);
  sigaddset(&children, SIGCHLD);
  sigprocmask(SIG_BLOCK, &children, NULL);
  int signals = (int)must(signalfd(-1, &children, SFD_CLOEXEC), "watch for children");
  for (;;) {
    struct pollfd sources[] = {{.fd = signals, .events = POLLIN},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    if (poll(sources, worker_count < MAX_WORKERS ? 2 : 1, -1) < 0) continue;
    if (sources[0].revents) reap(signals);
    if (!sources[1].revents) continue;
    if (!read_request(STDIN_FILENO, &request)) return 0;
    start_worker();
  }
}
