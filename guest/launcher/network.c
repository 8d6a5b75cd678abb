// The network namespace of a pool's calls. Making and destroying one is an eighth of a call's cost,
// so the next call keeps it if the kernel's own counters prove that no socket or packet has marked it.
#include "launcher.h"

#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { STATE_BYTES = 32768 };

// Of the first, only the first line is the namespace's own.
static const char *const state_names[] = {"sockstat", "dev",     "snmp",
                                          "snmp6",    "netstat", "ip6_flowlabel"};

static int namespace = -1;
static bool is_lent;
static int state_files[COUNT(state_names)];
static char new_state[STATE_BYTES];

static void read_state(char state[STATE_BYTES]) {
  size_t length = 0;
  for (size_t at = 0; at < COUNT(state_files); at++) {
    if (state_files[at] < 0) continue;
    size_t start = length;
    for (long count = 1; count > 0; length += (size_t)count) {
      if (length == STATE_BYTES - 1) fail("the network's counters are too long");
      count = pread(state_files[at], state + length, STATE_BYTES - 1 - length, length - start);
      must(count, "read the network's counters");
    }
    state[length] = '\0';
    if (at == 0) length = strcspn(state, "\n");
  }
  state[length] = '\0';
}

void raise_loopback(void) {
  int probe = (int)must(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
  must(ioctl(probe, SIOCSIFFLAGS, &loopback), "bring up the loopback");
  close(probe);
}

static int open_own_namespace(void) {
  return (int)must(open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), "open a network namespace");
}

// We go back afterwards, since a call would see the sockets that we make in its namespace.
static void make_network(const Request *settings) {
  int home = open_own_namespace();
  must(unshare(CLONE_NEWNET), "make a network namespace");
  namespace = open_own_namespace();
  raise_loopback();
  FOR_FIELDS(setting, settings, "sysctl") must(write_setting(AT_FDCWD, setting), "set %s", setting);
  for (size_t at = 0; at < COUNT(state_names); at++) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/net/%s", state_names[at]);
    state_files[at] = open(path, O_RDONLY | O_CLOEXEC);
    // A kernel without IPv6 lacks two.
    if (errno != ENOENT || !strchr(state_names[at], '6')) must(state_files[at], "open %s", path);
  }
  must(setns(home, CLONE_NEWNET), "leave the calls' network");
  close(home);
  read_state(new_state);
}

int unused_network(const Request *settings) {
  static char state[STATE_BYTES];
  if (namespace >= 0) {
    read_state(state);
    if (!is_lent && strcmp(state, new_state) == 0) return namespace;
    for (size_t at = 0; at < COUNT(state_files); at++) close(state_files[at]);
    close(namespace);
  }
  is_lent = false;
  make_network(settings);
  return namespace;
}

int lend_network(void) {
  is_lent = true;
  return namespace;
}
