// The fork server. Each request on stdin gets a process, which replies on stdout.
#include "launcher.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { MAX_WORKERS = 64 };

typedef struct {
  // Zero while the place is free.
  pid_t pid;
  char tag[24];
  char failure[MAX_REPLY_BYTES];
} Worker;

// In memory that the server shares with them.
static Worker *workers, *newest;
static int worker_count;
static Request request;

// The server replies once this process has gone, and with it its mounts and their loop device.
static void leave_failure(const char *message) {
  snprintf(newest->failure, sizeof newest->failure, "%s", message);
  _exit(1);
}

static _Noreturn void work(void) {
  on_failure = leave_failure;
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  setsid();
  char reply[128] = "";
  const char *action = field(&request, "action");
  if (strcmp(action, "start") == 0) start_container(&request, reply, sizeof reply);
  else if (strcmp(action, "remove") == 0) remove_container(&request);
  else if (strcmp(action, "pack") == 0) pack_container(&request);
  else if (strcmp(action, "reclaim") == 0) reclaim_memory(&request);
  else if (strcmp(action, "prefetch") == 0) prefetch_memory(&request);
  else if (strcmp(action, "set") == 0) write_settings(&request);
  else if (strcmp(action, "remove-loop") == 0) {
    remove_loop(open_folder(field(&request, "loop-marks")), field(&request, "number"));
  } else if (strcmp(action, "ping") != 0) fail("no such action: %s", action);
  send_reply(STDOUT_FILENO, field(&request, "tag"), true, reply);
  _exit(0);
}

static void start_worker(void) {
  const char *tag = field(&request, "tag");
  for (newest = workers; newest->pid != 0;) newest++;
  strcpy(newest->failure, "the launcher was killed");
  pid_t pid = fork();
  if (pid == 0) work();
  if (pid < 0) {
    char message[128];
    snprintf(message, sizeof message, "cannot fork the launcher: %s", strerror(errno));
    send_reply(STDOUT_FILENO, tag, false, message);
    return;
  }
  newest->pid = pid;
  snprintf(newest->tag, sizeof newest->tag, "%s", tag);
  worker_count++;
}

static void reap(int signals) {
  struct signalfd_siginfo ignored;
  must(read(signals, &ignored, sizeof ignored), "read a signal");
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    for (Worker *worker = workers; worker < workers + MAX_WORKERS; worker++) {
      if (worker->pid != pid) continue;
      if (status != 0) send_reply(STDOUT_FILENO, worker->tag, false, worker->failure);
      worker->pid = 0;
      worker_count--;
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
  int sharing = MAP_SHARED | MAP_ANONYMOUS;
  workers = mmap(NULL, MAX_WORKERS * sizeof *workers, PROT_READ | PROT_WRITE, sharing, -1, 0);
  if (workers == MAP_FAILED) must(-1, "make room for the workers");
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
