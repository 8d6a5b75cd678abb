/* The agent's side of starting a command: its pipes or terminal, and the fork. */
#include "agent.h"

#include <sys/ioctl.h>

#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef TIOCGPTPEER
#define TIOCGPTPEER 0x5441
#endif
#define INTO_CGROUP_FLAG 0x200000000ull

/* The kernel's struct clone_args, whose header clashes with libc's. */
struct clone_arguments {
  uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls, set_tid,
      set_tid_size, cgroup;
};

static bool open_pipe(int *ours, int *theirs, bool is_ours_to_write) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return false;
  *ours = ends[is_ours_to_write];
  *theirs = ends[!is_ours_to_write];
  return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

/* A child takes stdin from /dev/null, and stderr from stdout, where these are left at -1. */
static bool open_pipes(struct command *command, const struct launch *launch, int stdio[3]) {
  bool has_stdin = command->input.was_open || launch->stdin_length > 0;
  if (has_stdin && !open_pipe(&command->input.fd, &stdio[0], true)) return false;
  if (!open_pipe(&command->outputs[0].fd, &stdio[1], false)) return false;
  if (launch->program >= READ_FILE && launch->program <= UNPACK) {
    bool is_upload = launch->program == WRITE_FILE || launch->program == UNPACK;
    fcntl(stdio[is_upload ? 0 : 1], F_SETPIPE_SZ, TRANSFER_PIPE_BYTES);
  }
  return launch->flags & MERGES_STDERR || open_pipe(&command->outputs[1].fd, &stdio[2], false);
}

static bool open_terminal(struct command *command, const struct launch *launch, int stdio[3]) {
  /* Not by the link /dev/ptmx, which a command can remove. */
  int master = open("/dev/pts/ptmx", O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  if (master < 0) return false;
  command->outputs[0].fd = master;
  int is_locked = 0;
  struct winsize size = {.ws_col = launch->cols, .ws_row = launch->rows};
  if (ioctl(master, TIOCSPTLCK, &is_locked) != 0 || ioctl(master, TIOCSWINSZ, &size) != 0) {
    return false;
  }
  /* Held, so that a leader which closes its stdio is not hung up on before it exits. */
  command->terminal_fd = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
  return command->terminal_fd >= 0 && (command->input.fd = dup(master)) >= 0 &&
         (stdio[0] = dup(command->terminal_fd)) >= 0 && (stdio[1] = dup(stdio[0])) >= 0;
}

static pid_t fork_into_cgroup(void) {
  if (options.cgroup_fd < 0) return fork();
  struct clone_arguments arguments = {
      .flags = INTO_CGROUP_FLAG, .exit_signal = SIGCHLD, .cgroup = options.cgroup_fd};
  return privileged_call(SYS_clone3, (long)&arguments, sizeof arguments, 0);
}

static bool prepare(struct command *command, const struct launch *launch, int stdio[3]) {
  if (!(command->has_terminal ? open_terminal : open_pipes)(command, launch, stdio)) return false;
  for (int i = 0; i < 2; i++) {
    if (command->outputs[i].fd >= 0 && !map_output(&command->outputs[i])) return false;
  }
  struct input *input = &command->input;
  return queue_input(input, launch->stdin_bytes, launch->stdin_length, !input->was_open);
}

bool spawn(struct command *command, const struct launch *launch) {
  int stdio[3] = {-1, -1, -1}, report_fd = -1;
  pid_t pid = -1;
  if (prepare(command, launch, stdio) && open_pipe(&command->report_fd, &report_fd, false)) {
    pid = fork_into_cgroup();
  }
  if (pid == 0) become_command(launch, stdio, report_fd);
  for (int i = 0; i < 3; i++) close_fd(&stdio[i]);
  close_fd(&report_fd);
  command->leader = command->pid = pid;
  return pid > 0;
}
