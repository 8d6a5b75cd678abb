/* A command's life: starting, running, draining after its leader exits, ended, acknowledged. */
#include "agent.h"
#include "child.h"

#include <sys/wait.h>

/* Enough for MAX_COMMANDS with a MiB of each stream, and their stdin. */
#define BUDGET_BYTES (576 * MIB)
/* How long a background child that holds a pipe can delay the result. */
#define DRAIN_MS 100
#define MAX_KILL_PAUSE_MS 250
#define READER_PATIENCE_MS 60000

struct command *commands[MAX_COMMANDS];
int command_count;
uint32_t highest_started;

struct command *find_command(uint32_t number) {
  for (int i = 0; i < command_count; i++) {
    if (commands[i]->number == number && !commands[i]->is_refused) return commands[i];
  }
  return NULL;
}

static size_t reserved_bytes(const struct command *command) {
  size_t bytes = 0;
  for (int i = 0; i < 2; i++) {
    const struct output *output = &command->outputs[i];
    bytes += min(output->head_bytes + output->ring_bytes,
                 command->has_ended ? output->total : UINT64_MAX);
  }
  return bytes;
}

bool has_room_for(size_t bytes) {
  bytes += queued_input_bytes;
  for (int i = 0; i < command_count; i++) bytes += reserved_bytes(commands[i]);
  return bytes <= BUDGET_BYTES;
}

static void free_command(struct command *command) {
  int error = errno;
  close_fd(&command->report_fd);
  close_fd(&command->terminal_fd);
  close_input(&command->input);
  for (int i = 0; i < 2; i++) free_output(&command->outputs[i]);
  free(command->upload_folder);
  free(command);
  errno = error;
}

enum refusal start_command(const struct launch *launch) {
  errno = 0;
  if (command_count == MAX_COMMANDS || !can_abandon_more()) return TOO_MANY_COMMANDS;
  struct command *command = malloc(sizeof *command);
  if (command == NULL) return CANNOT_FORK;
  bool has_terminal = launch->flags & HAS_PTY, is_stdin_open = launch->flags & OPEN_STDIN;
  bool reports_hits = launch->program == EXEC || launch->program == SHELL;
  if (reports_hits) look_for_hits();
  *command = (struct command){
      .number = launch->number,
      .report_fd = -1,
      .terminal_fd = -1,
      .has_terminal = has_terminal,
      .reports_hits = reports_hits,
      .input = {.fd = -1, .was_open = is_stdin_open, .is_terminal = has_terminal},
      .oom_baseline = oom_baseline(),
      .started_ms = now_ms,
      .last_read_ms = now_ms,
      /* The clock is rounded down, and a timeout must never come early. */
      .deadline_ms = launch->timeout_ms == 0 ? UINT64_MAX : now_ms + launch->timeout_ms + 1,
  };
  for (int i = 0; i < 2; i++) {
    init_output(&command->outputs[i], launch->max_output_bytes, launch->flags & LOSSLESS);
  }
  if (!has_room_for(reserved_bytes(command) + launch->stdin_length)) {
    free_command(command);
    errno = ENOMEM;
    return TOO_MANY_COMMANDS;
  }
  if (!spawn(command, launch)) {
    free_command(command);
    return CANNOT_FORK;
  }
  commands[command_count++] = command;
  return ACCEPTED;
}

void release_command(struct command *command) {
  int index = 0;
  while (commands[index] != command) index++;
  command_count--;
  memmove(&commands[index], &commands[index + 1], (command_count - index) * sizeof command);
  free_command(command);
}

static void take_report(void *subject) {
  struct command *command = subject;
  struct report report;
  ssize_t count = read(command->report_fd, &report, sizeof report - 1);
  if (count < 0) return;
  close_fd(&command->report_fd);
  if (count >= 4 && report.refusal != ACCEPTED) {
    command->is_refused = true;
    return answer_start(command->number, min(report.refusal, CANNOT_FORK), report.error);
  }
  if (count > 4) command->upload_folder = strndup(report.upload_folder, count - 4);
  highest_started = max(highest_started, command->number);
}

static void note_exit(struct command *command, int status) {
  if (command->reports_hits) look_for_hits();
  command->leader = 0;
  command->wait_status = status;
  command->exited_ms = now_ms;
  enum cause cause = WIFSIGNALED(status) ? SIGNALLED : EXITED;
  /* A shell passes on its child's SIGKILL as 137. */
  bool looks_killed = cause == SIGNALLED ? WTERMSIG(status) == SIGKILL : WEXITSTATUS(status) == 137;
  if (command->has_timed_out) cause = TIMEOUT;
  else if (looks_killed && !command->was_killed) cause = explain_kill(command->oom_baseline, cause);
  command->leaders_cause = cause;
  close_fd(&command->terminal_fd);
  /* A hung-up terminal polls as writable for ever. */
  if (command->has_terminal) close_input(&command->input);
  for (int i = 0; i < 2; i++) {
    struct output *output = &command->outputs[i];
    start_draining(output, command->has_terminal);
    /* Whoever orders a kill may have stopped reading, and the command may have grown its pipe. */
    if (command->was_killed || command->has_timed_out) output->is_lossless = false;
    output->is_holding &= output->is_lossless;
  }
}

void reap_children(void) {
  int status;
  /* Bounded, because a fork storm makes orphans as fast as they are reaped. */
  for (int reaped = 0; reaped < 4096; reaped++) {
    pid_t pid = waitpid(-1, &status, WNOHANG | __WALL);
    if (pid <= 0) return;
    /* A child that asked to be traced reports its stops as well. */
    if (WIFSTOPPED(status)) continue;
    for (int i = 0; i < command_count; i++) {
      if (commands[i]->leader == pid) note_exit(commands[i], status);
    }
  }
  kill(getpid(), SIGCHLD);
}

uint64_t next_kill_time(uint64_t since_ms) {
  return now_ms + 1 + min((now_ms - since_ms) / 4, MAX_KILL_PAUSE_MS);
}

/* Returns whether the wait for the tree is over. */
static bool enforce_timeout(struct command *command) {
  if (now_ms >= command->next_kill_ms) {
    if (!kill_tree(command->number, command->leader)) command->next_kill_ms = UINT64_MAX;
    else command->next_kill_ms = next_kill_time(command->timed_out_ms);
  }
  if (command->next_kill_ms == UINT64_MAX) return true;
  if (now_ms < command->timed_out_ms + DYING_MS) {
    wake_at(command->next_kill_ms);
    return false;
  }
  command->next_kill_ms = UINT64_MAX;
  if (command->leader != 0) note_exit(command, SIGKILL);
  return true;
}

static void end_command(struct command *command) {
  command->has_ended = true;
  if (command->reports_hits) close_hits(command);
  close_input(&command->input);
  for (int i = 0; i < 2; i++) abandon_output(&command->outputs[i]);
  if (command->upload_folder == NULL || command->wait_status == 0) return;
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path - 1, "%s/" UPLOAD_PREFIX "%u", command->upload_folder, command->number);
  unlink(path);
  unlink(strcat(path, REPLACING_SUFFIX));
}

static void advance(struct command *command) {
  struct output *outputs = command->outputs;
  if (outputs[0].is_holding) {
    uint64_t give_up_ms = command->last_read_ms + READER_PATIENCE_MS;
    if (now_ms < give_up_ms) wake_at(give_up_ms);
    else outputs[0].is_holding = outputs[1].is_holding = false;
  }
  if (command->leader != 0 && !command->has_timed_out) {
    if (now_ms < command->deadline_ms) return wake_at(command->deadline_ms);
    command->has_timed_out = true;
    command->timed_out_ms = now_ms;
  }
  if (command->has_timed_out && !enforce_timeout(command)) return;
  if (command->leader != 0 || command->report_fd >= 0) return;
  if (outputs[0].fd >= 0 || outputs[1].fd >= 0) {
    if (now_ms < command->exited_ms + DRAIN_MS) return wake_at(command->exited_ms + DRAIN_MS);
    if (!has_leaders_output(&outputs[0]) || !has_leaders_output(&outputs[1])) return;
  }
  end_command(command);
}

void advance_commands(void) {
  for (int i = command_count - 1; i >= 0; i--) {
    if (commands[i]->is_refused) release_command(commands[i]);
    else if (!commands[i]->has_ended) advance(commands[i]);
  }
}

void watch_commands(void) {
  for (int i = 0; i < command_count; i++) {
    struct command *command = commands[i];
    if (command->report_fd >= 0) watch(command->report_fd, POLLIN, take_report, command);
    watch_input(&command->input);
    for (int stream = 0; stream < 2; stream++) watch_output(&command->outputs[stream]);
  }
}
