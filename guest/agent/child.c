/* From the fork to the program: a child gives up all that it has of the agent's. */
#include "child.h"
#include "agent.h"

#include <sched.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define REPORT_FD 3
#define SHARED_CGROUP_NICE 10

static int report_fd;

static void send_report(enum refusal refusal, int error, const char *upload_folder) {
  struct report report;
  report.refusal = refusal;
  report.error = error;
  size_t length = strnlen(upload_folder, sizeof report.upload_folder);
  memcpy(report.upload_folder, upload_folder, length);
  write_all(report_fd, &report, 4 + length);
  close_fd(&report_fd);
}

void refuse(enum refusal refusal) {
  send_report(refusal, errno, "");
  _exit(1);
}

void report_running(const char *upload_folder) { send_report(ACCEPTED, 0, upload_folder); }

void fail(const char *subject) {
  int error = errno;
  dprintf(STDERR_FILENO, "%s: %s\n", subject, strerror(error));
  _exit(error);
}

static void require(bool has_worked) {
  if (!has_worked) refuse(CANNOT_FORK);
}

static void enter_sandbox(uint32_t number) {
  /* Before the tag: whoever finds a tagged process may kill its whole group. */
  require(setsid() > 0);
  require(tag_tree(number));
  for (int i = 0; i < options.join_count; i++) require(write(options.join_fds[i], "0", 1) == 1);
  if (children_have_own_cgroup()) {
    require(privileged_call(SYS_unshare, CLONE_NEWCGROUP, 0, 0) == 0);
  } else {
    require(setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + SHARED_CGROUP_NICE) == 0);
  }
  require(raise_oom_score());
}

/* Comes before any path of the sandbox's is followed, as one may lead through /proc/self/fd. */
static void keep_only(const int stdio[3]) {
  if (stdio[0] >= 0) require(dup2(stdio[0], STDIN_FILENO) >= 0);
  else close(STDIN_FILENO);
  require(dup2(stdio[1], STDOUT_FILENO) >= 0);
  require(dup2(stdio[2] >= 0 ? stdio[2] : stdio[1], STDERR_FILENO) >= 0);
  if (report_fd != REPORT_FD) require(dup3(report_fd, REPORT_FD, O_CLOEXEC) >= 0);
  report_fd = REPORT_FD;
  close_from(move_shell_copies(REPORT_FD + 1));
}

/* An empty pipe is the last resort: some tools search a piped stdin instead of the folder. */
static void open_empty_stdin(void) {
  struct stat file;
  int ends[2];
  if (open("/dev/null", O_RDONLY | O_NONBLOCK | O_NOCTTY) == STDIN_FILENO) {
    if (fstat(STDIN_FILENO, &file) == 0 && S_ISCHR(file.st_mode)) return;
    close(STDIN_FILENO);
  }
  require(pipe(ends) == 0);
  close(ends[1]);
}

static void become_user(const struct user *user, bool has_stdin) {
  /* Opening /dev/stdout opens the pipe anew, which only its owner may do. */
  for (int fd = has_stdin ? 0 : 1; user->uid != 0 && fd <= STDERR_FILENO; fd++) {
    require(fchown(fd, user->uid, -1) == 0);
  }
  /* Raw calls, because libc would tell threads that it knows nothing of after clone3. */
  long uid = user->uid, gid = user->gid;
  if (syscall(SYS_setgroups, user->group_count, user->groups) != 0 ||
      syscall(SYS_setresgid, gid, gid, gid) != 0 || syscall(SYS_setresuid, uid, uid, uid) != 0) {
    refuse(NO_SUCH_USER);
  }
  /* A change of user resets this, and a built-in program still has the agent's memory. */
  require(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) == 0);
  keep_command_capabilities(uid == 0);
}

/* Leaves room for one more at the end. */
static char **list_strings(char *strings, uint32_t count) {
  char **list = calloc((size_t)count + 2, sizeof *list);
  require(list != NULL);
  for (uint32_t i = 0; i < count; i++, strings += strlen(strings) + 1) list[i] = strings;
  return list;
}

static char **make_environment(const struct launch *launch, const struct user *user) {
  char **env = list_strings(launch->variables, launch->envc);
  for (uint32_t i = 0; i < launch->envc; i++) {
    if (strncmp(env[i], "HOME=", 5) == 0) return env;
  }
  require(asprintf(&env[launch->envc], "HOME=%s", user->home) > 0);
  return env;
}

static _Noreturn void run(const struct launch *launch, const struct user *user) {
  char *first = launch->argc > 0 ? launch->arguments : NULL;
  char *second = launch->argc > 1 ? first + strlen(first) + 1 : NULL;
  switch (launch->program) {
  case EXEC: run_program(list_strings(first, launch->argc), make_environment(launch, user));
  case SHELL: run_shell(first, make_environment(launch, user));
  case READ_FILE: read_file(first); break;
  case WRITE_FILE: write_file(first, launch->mode_or_port, launch->number, find_owner(second)); break;
  case PACK: pack(first); break;
  case UNPACK: unpack(first, find_owner(second)); break;
  case CONNECT: join_port(launch->mode_or_port); break;
  case RESOLVE: resolve(list_strings(first, launch->argc)); break;
  case ENTRIES: serve_entries(list_strings(first, launch->argc), user); break;
  }
  _exit(0);
}

void become_command(const struct launch *launch, const int stdio[3], int report_pipe) {
  report_fd = report_pipe;
  enter_sandbox(launch->number);
  if (launch->program != PROTECT) forget_cookie();
  if (launch->program != PROTECT && !(launch->flags & ALLOWS_TRACING)) require(set_apart());
  keep_only(stdio);
  /* It needs the agent's rights, and comes before any command. */
  if (launch->program == PROTECT) protect(list_strings(launch->arguments, launch->argc));
  if (stdio[0] < 0) open_empty_stdin();
  if (launch->flags & HAS_PTY) require(ioctl(STDIN_FILENO, TIOCSCTTY, 0) == 0);

  struct user user;
  if (!find_user(launch->user, &user)) {
    errno = 0;
    refuse(NO_SUCH_USER);
  }
  if (launch->flags & MAKES_CWD && !make_folders(launch->cwd, &user)) refuse(BAD_CWD);
  become_user(&user, stdio[0] >= 0);
  if (!(launch->flags & ALLOWS_SETUID)) require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  if (chdir(launch->cwd) != 0) refuse(BAD_CWD);
  if (launch->flags & HAS_FILES) unpack_given(launch->records, launch->records_length);

  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, NULL);
  run(launch, &user);
}
