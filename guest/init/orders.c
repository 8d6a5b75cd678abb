// Carries out the host's orders. One that fails is answered, and the guest lives on.
#include "init.h"

#include <linux/random.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>

enum { ENTROPY_BYTES = 32 };

static Request order;
static jmp_buf answered;
static pid_t agent;
static int urandom;

static void answer_failure(const char *message) {
  send_line("%s error %s", field(&order, "tag"), message);
  longjmp(answered, 1);
}

static void set_clock(long long time_ms) {
  struct timespec time = {time_ms / 1000, time_ms % 1000 * 1000000};
  must(clock_settime(CLOCK_REALTIME, &time), "set the clock");
}

// Every copy of a template wakes with the same generator. boot_id is drawn at its first read.
static void reseed(const char *hex) {
  struct {
    int bits, length;
    unsigned char bytes[ENTROPY_BYTES];
  } seed = {8 * ENTROPY_BYTES, ENTROPY_BYTES, {0}};
  for (int at = 0; at < ENTROPY_BYTES; at++) {
    if (sscanf(hex + 2 * at, "%2hhx", &seed.bytes[at]) != 1) fail("too little entropy");
  }
  must(ioctl(urandom, RNDADDENTROPY, &seed), "add entropy");
  must(ioctl(urandom, RNDRESEEDCRNG), "reseed the generator");
}

static void carry_out(Ports ports, Starter *start) {
  const char *action = field(&order, "action"), *tag = field(&order, "tag");
  char number[32] = "";
  const char *answer = number;
  if (strcmp(action, "hello") == 0) {
    sprintf(number, "%d", PROTOCOL_VERSION);
  } else if (strcmp(action, "refresh") == 0) {
    set_clock(atoll(field(&order, "time-ms")));
    reseed(field(&order, "entropy"));
  } else if (strcmp(action, "start") == 0) {
    if (agent != 0) fail("the sandbox has started already");
    agent = start(&order, ports.agent);
  } else if (strcmp(action, "network") == 0) {
    raise_card(&order);
  } else if (strcmp(action, "cold") == 0) {
    sprintf(number, "%lld", cold_bytes());
  } else if (strcmp(action, "reclaim") == 0) {
    reclaim();
  } else if (strcmp(action, "pack") == 0) {
    answer = send_changes(tag);
  } else {
    fail("no such action: %s", action);
  }
  send_line("%s ok %s", tag, answer);
}

static bool has_agent_ended(int children) {
  struct signalfd_siginfo info;
  if (read(children, &info, sizeof info) < 0) return false;
  int status;
  for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (pid != agent) continue;
    // This is what reboot(2) does to the first process of a pid namespace.
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal == SIGINT) fputs("dsec-init: a command powered the guest off\n", stderr);
    else if (signal == SIGHUP) fputs("dsec-init: a command rebooted the guest\n", stderr);
    else fprintf(stderr, "dsec-init: the agent ended with wait status %d\n", status);
    return true;
  }
  return false;
}

void take_orders(Ports ports, Starter *start) {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  int children = (int)must(signalfd(-1, &signals, SFD_NONBLOCK | SFD_CLOEXEC), "watch children");
  urandom = (int)must(open("/dev/urandom", O_RDWR | O_CLOEXEC), "open /dev/urandom");
  open_control(ports.control);
  while (!has_agent_ended(children)) {
    if (!await_order(&order, children, tend_cold_memory())) continue;
    if (!next_field(&order, "tag", NULL)) continue;
    on_failure = answer_failure;
    if (setjmp(answered) == 0) carry_out(ports, start);
    on_failure = NULL;
  }
}
