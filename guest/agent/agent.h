/* The agent: PID 1 of a sandbox, which runs its commands for the edge in one poll loop. */
#pragma once

#include "protocol.h"
#include "system.h"

#define MAX_OPTION_FDS 16
/* The largest pipe that the agent makes. */
#define TRANSFER_PIPE_BYTES (256 * KIB)
/* How long a killed process can delay an answer, as in a stuck write or under a debugger. */
#define DYING_MS 5000

/* main.c */

struct options {
  int listen_fd, serial_fd, cgroup_fd, memory_fd, pids_fd; /* -1 if not given */
  int join_fds[MAX_OPTION_FDS], join_count;
  bool seals_all_proc;
  bool is_in_vm;      /* all of the kernel's memory is the sandbox's own */
  bool is_privileged; /* commands keep all capabilities, and get no filter */
};
extern struct options options;

/* The time at which this turn of the loop began, less all time for which the clock was held. */
extern uint64_t now_ms;
/* For a pause: from HOLD_CLOCK until the next session. */
extern bool is_clock_held;
/* These hold for one turn. A handler must bear a descriptor that is not ready after all. */
void watch(int fd, short events, void (*handle)(void *), void *subject);
void wake_at(uint64_t time_ms);

static inline bool children_have_own_cgroup(void) {
  return options.cgroup_fd >= 0 || options.join_count > 0;
}

/* guards.c and seccomp.c */

void raise_guards(void);
void keep_command_capabilities(bool is_root);
void load_filter(void);
/* A call that the filter refuses to everyone else. */
long privileged_call(long number, long first, long second, long third);
long privileged_mount(const char *source, const char *target, unsigned long flags);
void forget_cookie(void);
/* For a call that the filter has passed to the agent. */
enum hit hit_of_call(int number, uint32_t second_argument);

/* apart.c */

void open_ruleset(void);
/* For a child, while it still has CAP_SYS_ADMIN or once it has no_new_privs. */
bool set_apart(void);

/* shell.c, users.c and protect.c */

/* These two come before any command, while the root is as the image has it. */
void hold_shells(void);
/* Whether the path of a held shell leads to something else than at the last call. */
bool has_shell_changed(void);
void hold_accounts(void);
/* Sets errno. */
bool protect_path(const char *path);

/* proc.c */

void seal_proc(void);
/* For a child, to which /proc may be read-only. */
bool raise_oom_score(void);

/* channel.c */

void open_channel(void);
void watch_channel(void);
bool has_room_for_page(void);
/* Returns where to put the body. */
uint8_t *queue_reply(uint32_t id, enum refusal refusal, int error, size_t body_bytes);
/* Returns whether that made room for a page. */
bool flush_replies(void);

/* requests.c */

void greet(void);
/* Returns false if the request is malformed. */
bool handle_request(uint8_t *bytes, size_t length);
void answer_waiters(void);
void forget_waiters(void);
void answer_start(uint32_t number, enum refusal refusal, int error);

/* output.c */

struct output {
  int fd;          /* -1 after EOF */
  uint8_t *memory; /* the head, then the ring */
  size_t head_bytes, tail_bytes, ring_bytes;
  uint64_t total, passed;
  bool is_lossless;
  bool is_holding;      /* not overwriting what no read has passed */
  bool is_draining;     /* the leader has exited */
  uint64_t drain_until; /* the total at which all that the leader wrote is in */
};

struct span {
  uint64_t offset;
  uint32_t length;
};

void init_output(struct output *output, size_t max_bytes, bool is_lossless);
bool map_output(struct output *output);
void watch_output(struct output *output);
void start_draining(struct output *output, bool is_terminal);
bool has_leaders_output(struct output *output);
struct span find_page(const struct output *output, uint64_t from, enum read_mode mode);
uint8_t *copy_page(const struct output *output, struct span page, uint8_t *to);
/* From now on, whatever arrives is read and discarded. */
void abandon_output(struct output *output);
void free_output(struct output *output);
void watch_abandoned(void);
bool can_abandon_more(void);

/* input.c */

struct input {
  int fd; /* -1 once closed */
  struct piece *first, *last;
  uint64_t accepted, taken;
  bool was_open, is_closing, is_terminal, is_mid_line;
};

extern size_t queued_input_bytes;
bool queue_input(struct input *input, const uint8_t *bytes, size_t length, bool closes);
void watch_input(struct input *input);
void close_input(struct input *input);

/* oom.c */

struct oom_counts {
  uint64_t kills;
  int64_t limit_hits;
};

void open_oom_counters(void);
struct oom_counts oom_baseline(void);
/* For a leader that died as of SIGKILL: OOM, NODE_OOM, or else `otherwise`. */
enum cause explain_kill(struct oom_counts baseline, enum cause otherwise);
/* Whether any process was killed at the sandbox's own limit since the last call. */
bool has_new_own_kill(void);

/* tree.c */

void open_proc(void);
bool tag_tree(uint32_t number);
/* The number of the command that started it. Zero if the process is gone. */
uint64_t tag_of(pid_t pid);
/* Both return whether they found any process of the tree. `leader` is 0 once it is reaped. */
bool signal_tree(uint32_t number, pid_t leader, int signal);
bool kill_tree(uint32_t number, pid_t leader);

/* commands.c */

struct launch {
  uint32_t number, program, flags, max_output_bytes, cols, rows, mode_or_port, argc, envc;
  uint64_t timeout_ms;
  char *cwd, *user, *arguments, *variables; /* the last two are runs of NUL-ended strings */
  const uint8_t *records, *stdin_bytes;
  size_t records_length, stdin_length;
};

struct command {
  uint32_t number;
  pid_t leader;    /* 0 once reaped */
  pid_t pid;       /* what `leader` was at first */
  int report_fd;   /* -1 once the program runs */
  int terminal_fd; /* the child's side, held until the leader exits */
  bool has_terminal, is_refused, was_killed, has_timed_out;
  struct input input;
  struct output outputs[2];
  struct oom_counts oom_baseline;
  char *upload_folder; /* where a killed write-file may have left its temporary file */
  uint64_t started_ms, deadline_ms, exited_ms, last_read_ms, timed_out_ms, next_kill_ms;
  int wait_status;
  enum cause leaders_cause;
  bool has_ended;
  bool reports_hits; /* false for a built-in program */
  uint32_t hits, others_hits;
};

extern struct command *commands[MAX_COMMANDS];
extern int command_count;
extern uint32_t highest_started;
struct command *find_command(uint32_t number);
/* Sets errno with a refusal. */
enum refusal start_command(const struct launch *launch);
void release_command(struct command *command);
bool has_room_for(size_t bytes);
void reap_children(void);
void advance_commands(void);
void watch_commands(void);
/* When to look again at a tree that has been dying since then. */
uint64_t next_kill_time(uint64_t since_ms);

/* hits.c */

void open_hit_counters(void);
/* Before each start, and before each leader's exit is noted. */
void look_for_hits(void);
/* At its end. */
void close_hits(struct command *command);
void listen_for_denials(int fd);
void watch_denials(void);

/* spawn.c and child.c */

bool spawn(struct command *command, const struct launch *launch);
_Noreturn void become_command(const struct launch *launch, const int stdio[3], int report_fd);
