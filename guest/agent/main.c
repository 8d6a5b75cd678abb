/* The command line and the loop. */
#include "agent.h"

#include <sys/signalfd.h>
#include <time.h>

#define MAX_WATCHES 4096

struct options options = {
    .listen_fd = -1, .serial_fd = -1, .cgroup_fd = -1, .memory_fd = -1, .pids_fd = -1};
uint64_t now_ms;
bool is_clock_held;

static struct pollfd polled[MAX_WATCHES];
static struct {
  void (*handle)(void *);
  void *subject;
} watchers[MAX_WATCHES];
static int watch_count;
static uint64_t wake_ms;
static int signal_fd;

void watch(int fd, short events, void (*handle)(void *), void *subject) {
  if (watch_count == MAX_WATCHES) abort();
  polled[watch_count] = (struct pollfd){.fd = fd, .events = events};
  watchers[watch_count].handle = handle;
  watchers[watch_count++].subject = subject;
}

void wake_at(uint64_t time_ms) { wake_ms = min(wake_ms, time_ms); }

static void read_clock(void) {
  static uint64_t held_ms;
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  uint64_t real_ms = (uint64_t)time.tv_sec * 1000 + time.tv_nsec / 1000000;
  if (is_clock_held) held_ms = real_ms - now_ms;
  else now_ms = real_ms - held_ms;
}

static _Noreturn void exit_with_usage(void) {
  dprintf(STDERR_FILENO, "usage: dsec-agent (--listen-fd N | --port-fd N | --stdio) "
                         "[--join-fd N]... [--cgroup-fd N] [--home-fd N]... [--memory-fd N] "
                         "[--pids-fd N] [--seal-all-proc] [--in-vm [--privileged]]\n");
  _exit(2);
}

static int parse_fd(const char *text) {
  if (text == NULL) exit_with_usage();
  char *end;
  long fd = strtol(text, &end, 10);
  if (end == text || *end != '\0' || fd < 0 || fd > INT_MAX) exit_with_usage();
  if (fcntl(fd, F_GETFD) < 0) die("use a descriptor named on the command line");
  return fd;
}

static void move_home(int fd) {
  if (write(fd, "0", 1) != 1) die("move to its own cgroup");
  close(fd);
}

/* A VM's port is a vsock that listens, or a serial port. */
static void take_port(int fd) {
  struct stat file;
  if (fstat(fd, &file) != 0) die("look at its port");
  *(S_ISSOCK(file.st_mode) ? &options.listen_fd : &options.serial_fd) = fd;
}

static void read_options(char **words) {
  bool uses_stdio = false;
  while (*words != NULL) {
    const char *name = *words++;
    if (strcmp(name, "--stdio") == 0) uses_stdio = true;
    else if (strcmp(name, "--seal-all-proc") == 0) options.seals_all_proc = true;
    else if (strcmp(name, "--in-vm") == 0) options.is_in_vm = true;
    else if (strcmp(name, "--privileged") == 0) options.is_privileged = true;
    else if (strcmp(name, "--port-fd") == 0) take_port(parse_fd(*words++));
    else if (strcmp(name, "--listen-fd") == 0) options.listen_fd = parse_fd(*words++);
    else if (strcmp(name, "--cgroup-fd") == 0) options.cgroup_fd = parse_fd(*words++);
    else if (strcmp(name, "--memory-fd") == 0) options.memory_fd = parse_fd(*words++);
    else if (strcmp(name, "--pids-fd") == 0) options.pids_fd = parse_fd(*words++);
    else if (strcmp(name, "--home-fd") == 0) move_home(parse_fd(*words++));
    else if (strcmp(name, "--join-fd") == 0 && options.join_count < MAX_OPTION_FDS)
      options.join_fds[options.join_count++] = parse_fd(*words++);
    else exit_with_usage();
  }
  if (uses_stdio + (options.listen_fd >= 0) + (options.serial_fd >= 0) != 1) exit_with_usage();
  if (options.is_privileged && !options.is_in_vm) exit_with_usage();
}

/* The kernel drops a signal from inside the namespace unless PID 1 handles or blocks it. */
static void listen_for_children(void) {
  /* The raw call, as libc refuses to touch the signals that it reserves. */
  const uint64_t default_action[4] = {0};
  for (long signal = 1; signal <= 64; signal++) {
    syscall(SYS_rt_sigaction, signal, default_action, NULL, 8L);
  }
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_SETMASK, &signals, NULL);
  signal_fd = signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC);
  if (signal_fd < 0) die("open a signalfd");
}

static void take_signal(void *unused) {
  (void)unused;
  struct signalfd_siginfo info;
  if (read(signal_fd, &info, sizeof info) > 0) reap_children();
}

static void turn(void) {
  watch_count = 0;
  wake_ms = UINT64_MAX;
  advance_commands();
  do answer_waiters();
  while (flush_replies());

  watch_commands();
  watch_abandoned();
  watch_denials();
  watch(signal_fd, POLLIN, take_signal, NULL);
  /* Last, because a request may free a command that earlier handlers point to. */
  watch_channel();

  read_clock();
  if (is_clock_held && wake_ms > now_ms) wake_ms = UINT64_MAX;
  int wait_ms = wake_ms == UINT64_MAX ? -1 : (int)min(max(wake_ms, now_ms) - now_ms, INT_MAX);
  int ready = poll(polled, watch_count, wait_ms);
  read_clock();
  for (int i = 0; ready > 0 && i < watch_count; i++) {
    if (polled[i].revents != 0) watchers[i].handle(watchers[i].subject);
  }
}

int main(int argc, char **argv) {
  if (getpid() != 1) {
    dprintf(STDERR_FILENO, "dsec-agent: runs only as PID 1 of a sandbox\n");
    return 2;
  }
  if (argc < 2) exit_with_usage();
  read_options(argv + 1);
  /* A child moves its pipes onto 0, 1 and 2, so none of them may be there already. */
  for (int fd = 0; fd <= STDERR_FILENO; fd++) {
    if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd) die("open /dev/null");
  }
  umask(022);
  listen_for_children();
  open_proc();
  open_oom_counters();
  hold_shells();
  open_hit_counters();
  hold_accounts();
  open_channel();
  raise_guards();
  read_clock();
  for (;;) turn();
}
