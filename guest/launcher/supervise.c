// The first process of a pooled container. It gives each call new files, a new agent and namespaces
// that are new or unused, so there is nothing to wipe. It lives outside them, out of every call's reach.
#include "launcher.h"

#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

enum { CONTROL_FD = 3, BOX_FD = 4, CGROUP_TIMEOUT_MS = 60000, CLEAN_BYTES = 2 << 20 };

static Request settings, request;
static int driver = -1;
static bool owes_reply;
static int failure_pipe;

static struct {
  // Zero while no call is prepared.
  pid_t agent;
  int disk_mib, memory_mib, shared_memory_mib;
  // The sandbox that has claimed it, or empty while it is spare.
  char id[256];
} call;

static void report_to_supervisor(const char *message) {
  _exit(write(failure_pipe, message, strlen(message)) < 0 ? 2 : 1);
}

// The container then ends, and the driver removes it.
static void report_to_driver(const char *message) {
  if (owes_reply) send_reply(driver, field(&request, "tag"), false, message);
}

static void prepare_call(void) {
  if (mkdir(field(&settings, "cgroup"), 0755) < 0 && errno != EEXIST) must(-1, "make a cgroup");
  int network = unused_network(&settings);
  Handover handover = open_handover(&settings, BOX_FD);
  int failures[2];
  must(pipe2(failures, O_CLOEXEC), "make a pipe");
  long namespaces = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS;
  call.agent = (pid_t)must(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0), "clone");
  if (call.agent == 0) {
    failure_pipe = fcntl(failures[1], F_DUPFD_CLOEXEC, 3 + MAX_HANDED_FDS);
    on_failure = report_to_supervisor;
    must(setns(network, CLONE_NEWNET), "enter the call's network");
    become_agent(&settings, &handover, call.disk_mib, call.shared_memory_mib);
  }
  for (int at = 0; at < handover.count; at++) close(handover.fds[at]);
  close(failures[1]);
  char message[MAX_REPLY_BYTES] = "";
  if (read(failures[0], message, sizeof message - 1) > 0) fail("%s", message);
  close(failures[0]);
}

static void drop_cgroup(void) {
  remove_cgroup(field(&settings, "cgroup"), now_ms() + CGROUP_TIMEOUT_MS);
}

// What a call leaves charged to its cgroup must not count against the next.
static bool is_cgroup_clean(void) {
  char bytes[32];
  bool is_read = read_text(AT_FDCWD, field(&settings, "usage"), bytes, sizeof bytes) > 0;
  return is_read && atoll(bytes) <= CLEAN_BYTES;
}

static void end_call(void) {
  if (call.agent == 0) return;
  int agent = (int)must(syscall(SYS_pidfd_open, call.agent, 0), "open the call's agent");
  end_namespace(agent, &settings);
  close(agent);
  must(waitpid(call.agent, NULL, 0), "wait for the call's agent");
  if (!is_cgroup_clean()) drop_cgroup();
  call.agent = 0;
  call.id[0] = '\0';
}

static bool has_agent_ended(void) {
  siginfo_t ended = {0};
  waitid(P_PID, (id_t)call.agent, &ended, WEXITED | WNOHANG | WNOWAIT);
  return ended.si_pid != 0;
}

// A call is prepared with the sizes of the last one, and again if that guess was wrong.
static void ensure_prepared(void) {
  if (call.id[0]) fail("the container is busy with %s", call.id);
  int disk_mib = atoi(field(&request, "disk-mib"));
  int memory_mib = atoi(field(&request, "memory-mib"));
  bool fits = disk_mib == call.disk_mib && memory_mib == call.memory_mib;
  if (call.agent != 0 && fits && !has_agent_ended()) return;
  end_call();
  // The kernel takes other limits on memory only in an order that depends on the old ones.
  drop_cgroup();
  call.disk_mib = disk_mib;
  call.memory_mib = memory_mib;
  call.shared_memory_mib = atoi(field(&request, "shared-memory-mib"));
  prepare_call();
}

static void claim(void) {
  ensure_prepared();
  FOR_FIELDS(limit, &request, "limit") must(write_setting(AT_FDCWD, limit), "set %s", limit);
  snprintf(call.id, sizeof call.id, "%s", field(&request, "id"));
}

static void answer(void) {
  owes_reply = true;
  const char *action = field(&request, "action");
  bool is_release = strcmp(action, "release") == 0;
  if (is_release) end_call();
  else if (strcmp(action, "claim") == 0) claim();
  else if (strcmp(action, "prepare") == 0) ensure_prepared();
  else if (strcmp(action, "ping") != 0) fail("no such action: %s", action);
  char reply[sizeof call.id + 16];
  bool lends = call.id[0] && next_field(&request, "lend-network", NULL);
  if (lends) snprintf(reply, sizeof reply, "%s %d", call.id, lend_network());
  send_reply(driver, field(&request, "tag"), true, lends ? reply : call.id);
  owes_reply = false;
  if (is_release) prepare_call();
}

static void make_mount_points(void) {
  bool has_failed = mkdir("/store", 0700) || mkdir("/call", 0700) || mkdir("/empty", 0555) ||
                    mkdir("/limits", 0555);
  int limits = open_folder("/limits");
  FOR_FIELDS(path, &settings, "shown-limit") {
    // On v1 they are in the folder of their hierarchy.
    if (strchr(path, '/')) mkdirat(limits, "memory", 0555);
    has_failed |= mknodat(limits, path, S_IFREG, 0) < 0;
  }
  if (has_failed) must(-1, "make the mount points");
  close(limits);
}

static void settle_in(char **arguments) {
  for (; *arguments; arguments++) add_field(&settings, "%s", *arguments);
  FOR_FIELDS(home, &settings, "home-fd") must(write(atoi(home), "0", 1), "change cgroup");
  // No call may inherit what leads to the host.
  for (int fd = 3; fd < 3 + MAX_HANDED_FDS; fd++) fcntl(fd, F_SETFD, FD_CLOEXEC);
  FOR_FIELDS(cgroup, &settings, "lasting-cgroup") must(mkdir(cgroup, 0755), "make a cgroup");
  umask(022);
  make_mount_points();
  must(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make the mounts private");
  must(mount(NULL, "/", NULL, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NODEV, NULL), "seal the root");
}

int supervise(char **arguments) {
  on_failure = report_to_driver;
  settle_in(arguments);
  // One driver at a time, so a restarted one is answered after all that the dead one had asked.
  for (;;) {
    driver = (int)must(accept4(CONTROL_FD, NULL, NULL, SOCK_CLOEXEC), "accept");
    while (read_request(driver, &request)) answer();
    close(driver);
  }
}
