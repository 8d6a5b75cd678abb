#include "keeper.h"

#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

static Request settings;

// Returns the VMM's command line, which follows "--".
static char **read_settings(char **words) {
  for (; *words && strcmp(*words, "--") != 0; words++) add_field(&settings, "%s", *words);
  if (!*words || !words[1]) fail("no program to keep");
  return words + 1;
}

static int create_file(int folder, const char *name) {
  int flags = O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC;
  return (int)must(openat(folder, name, flags, 0600), "create %s", name);
}

static int open_to_read(const char *path) {
  return (int)must(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
}

static void add_descriptor(Handover *handover, int fd) {
  if (handover->count == MAX_HANDED_FDS) fail("too many descriptors");
  handover->fds[handover->count++] = fd;
}

static _Noreturn void become_vmm(char **arguments, const Handover *handover, const int stdio[3]) {
  for (int fd = 2; fd >= 0; fd--) must(dup2(stdio[fd], fd), "set up stdio");
  // Where memory runs out, the keeper must be the one that is left.
  must(write_text(AT_FDCWD, "/proc/self/oom_score_adj", "900"), "raise the OOM score");
  must(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}), "forbid core dumps");
  FOR_FIELDS(limit, &settings, "file-limit-mib") {
    rlim_t bytes = (rlim_t)atoll(limit) << 20;
    signal(SIGXFSZ, SIG_IGN);
    must(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes}), "limit the size of files");
  }
  hand_over(handover);
  if (next_field(&settings, "user", NULL)) enter_jail(&settings);
  if (next_field(&settings, "stage", NULL)) set_stage(&settings);
  if (next_field(&settings, "shared-memory", NULL)) share_memory();
  must(prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0), "follow the keeper");
  must(execve(arguments[0], arguments, (char *[]){NULL}), "run %s", arguments[0]);
  _exit(1);
}

static void join_cgroups(void) {
  FOR_FIELDS(path, &settings, "join") must(write_text(AT_FDCWD, path, "0"), "join %s", path);
}

static int keep_vmm(char **words) {
  char **arguments = read_settings(words);
  join_cgroups();
  int folder = open_folder(field(&settings, "folder"));
  int files[2] = {create_file(folder, "console"), create_file(folder, "log")};
  int exit_file = create_file(folder, "exit");
  int console[2], log[2];
  must(pipe2(console, O_CLOEXEC) | pipe2(log, O_CLOEXEC), "make a pipe");
  mode_t mask = umask(077);
  Handover handover = open_handover(&settings, folder);
  umask(mask);
  FOR_FIELDS(path, &settings, "read") add_descriptor(&handover, open_to_read(path));
  FOR_FIELDS(path, &settings, "hold") open_to_read(path);
  add_descriptor(&handover, console[1]);
  const char *memory = next_field(&settings, "shared-memory", NULL);
  int input = open_to_read(memory ? memory : "/dev/null");

  long namespaces = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
  if (!next_field(&settings, "user", NULL) && !next_field(&settings, "stage", NULL)) namespaces = 0;
  if (next_field(&settings, "tap", NULL)) {
    namespaces &= ~CLONE_NEWNET;
    int tap = open_tap(&settings);
    // A VMM that jails itself opens it by name.
    if (next_field(&settings, "stage", NULL)) close(tap);
    else add_descriptor(&handover, tap);
  }
  pid_t vmm = (pid_t)must(syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0), "clone");
  if (vmm == 0) become_vmm(arguments, &handover, (int[]){input, console[1], log[1]});
  for (int at = 0; at < handover.count; at++) close(handover.fds[at]);
  close(input);
  // The daemon waits for its end of our stderr to close.
  dup2(STDOUT_FILENO, STDERR_FILENO);
  close(log[1]);

  keep_logs((int[]){console[0], log[0]}, files);
  int status;
  struct rusage use;
  must(wait4(vmm, &status, 0, &use), "wait for the VMM");
  // The first word is the format's version.
  dprintf(exit_file, "1 %d %d %ld\n", WIFEXITED(status) ? WEXITSTATUS(status) : 0,
          WIFSIGNALED(status) ? WTERMSIG(status) : 0, use.ru_maxrss);
  return 0;
}

// Keeps a VM's network namespace while it has no VMM.
static _Noreturn void hold_network(char **words) {
  for (; *words; words++) add_field(&settings, "%s", *words);
  // In this order, so that whatever is in the cgroup is in the namespace.
  enter_network(field(&settings, "network"));
  join_cgroups();
  dup2(STDOUT_FILENO, STDERR_FILENO);
  for (;;) pause();
}

int main(int count, char **arguments) {
  if (count >= 2 && strcmp(arguments[1], "keep") == 0) return keep_vmm(arguments + 2);
  if (count >= 2 && strcmp(arguments[1], "hold") == 0) hold_network(arguments + 2);
  if (count == 2 && strcmp(arguments[1], "tsc") == 0) return print_tsc_khz();
  fputs("dsec-keeper is a part of `dsec up`, and is not run by hand\n", stderr);
  return 2;
}
