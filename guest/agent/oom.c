/* Tells a kill for memory from any other SIGKILL, by the counters of the sandbox's cgroup. */
#include "agent.h"

#include <sys/eventfd.h>

/* The kernel charges in batches, so a cgroup at its limit may show a peak just short of it. */
#define NEAR_LIMIT_BYTES (4 * MIB)

static int folder_fd = -1;
static int events_fd = -1; /* memory.events in v2, memory.oom_control in v1 */
static int failure_fds[2] = {-1, -1};
/* On v1, where the cgroup is writable: they count its OOMs and its parent's. */
static int own_alarm_fd = -1, parent_alarm_fd = -1;
static int64_t own_alarms;
static bool is_v1;
static struct oom_counts latest;
static uint64_t attributed_kills;

static int open_counter(const char *name) { return openat(folder_fd, name, O_RDONLY | O_CLOEXEC); }

static bool open_folder(int fd) {
  folder_fd = fd;
  events_fd = open_counter("memory.events");
  is_v1 = events_fd < 0;
  if (is_v1) {
    events_fd = open_counter("memory.oom_control");
    failure_fds[0] = open_counter("memory.failcnt");
    failure_fds[1] = open_counter("memory.memsw.failcnt");
  }
  if (events_fd < 0) close_fd(&folder_fd);
  return events_fd >= 0;
}

static int open_alarm(const char *folder) {
  int cgroup = openat(folder_fd, folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
  int subject = openat(cgroup, "memory.oom_control", O_RDONLY | O_CLOEXEC);
  int control = openat(cgroup, "cgroup.event_control", O_WRONLY | O_CLOEXEC);
  int alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (dprintf(control, "%d %d", alarm, subject) < 0) close_fd(&alarm);
  close_fd(&control);
  close_fd(&subject);
  close_fd(&cgroup);
  return alarm;
}

/* An OOM rings in its cgroup and in all below, so the sandbox's own are those its parent misses. */
static void open_alarms(void) {
  if (is_v1 && (parent_alarm_fd = open_alarm("..")) >= 0) own_alarm_fd = open_alarm(".");
}

static int64_t take_alarms(int fd) {
  int64_t count;
  return read(fd, &count, sizeof count) == sizeof count ? count : 0;
}

void open_oom_counters(void) {
  if (options.memory_fd >= 0) {
    if (open_folder(options.memory_fd)) return open_alarms();
    errno = ENOENT;
    die("find the memory counters in --memory-fd");
  }
  int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
  if (open_folder(open("/sys/fs/cgroup", flags))) return;
  open_folder(open("/sys/fs/cgroup/memory", flags));
}

static uint64_t number_after(const char *text, const char *label) {
  const char *found = strstr(text, label);
  return found == NULL ? 0 : strtoull(found + strlen(label), NULL, 10);
}

static uint64_t read_number(int fd) {
  char text[32];
  read_text(fd, text, sizeof text);
  return strtoull(text, NULL, 10);
}

static struct oom_counts read_counts(void) {
  char text[512];
  read_text(events_fd, text, sizeof text);
  latest.kills = number_after(text, "\noom_kill ");
  if (own_alarm_fd >= 0) {
    own_alarms += take_alarms(own_alarm_fd);
    latest.limit_hits = own_alarms -= take_alarms(parent_alarm_fd);
  } else {
    latest.limit_hits = is_v1 ? read_number(failure_fds[0]) + read_number(failure_fds[1])
                              : number_after(text, "\noom ");
  }
  return latest;
}

struct oom_counts oom_baseline(void) {
  struct oom_counts before = latest, counts = read_counts();
  /* The kill for a limit that was hit a moment ago may be yet to come. */
  if (counts.kills == before.kills) counts.limit_hits = before.limit_hits;
  return counts;
}

static uint64_t read_setting(const char *name) {
  int fd = open_counter(name);
  uint64_t value = read_number(fd);
  close_fd(&fd);
  return value;
}

/* Some kernels no longer count v1's failures against the limit on memory and swap together. */
static bool has_reached_swap_limit(void) {
  uint64_t limit = is_v1 && own_alarm_fd < 0 ? read_setting("memory.memsw.limit_in_bytes") : 0;
  return limit > 0 && read_setting("memory.memsw.max_usage_in_bytes") + NEAR_LIMIT_BYTES >= limit;
}

static bool is_at_own_limit(struct oom_counts before, struct oom_counts now) {
  return options.is_in_vm || now.limit_hits > before.limit_hits || has_reached_swap_limit();
}

bool has_new_own_kill(void) {
  static struct oom_counts seen;
  /* `oom_baseline` must still find what has changed since its own last look. */
  struct oom_counts kept = latest, before = seen, counts = read_counts();
  latest = kept;
  if (counts.kills == before.kills) return false;
  seen = counts;
  return is_at_own_limit(before, counts);
}

enum cause explain_kill(struct oom_counts baseline, enum cause otherwise) {
  struct oom_counts counts = read_counts();
  uint64_t explained = max(baseline.kills, attributed_kills);
  if (counts.kills <= explained) return otherwise;
  attributed_kills = explained + 1;
  return is_at_own_limit(baseline, counts) ? OOM : NODE_OOM;
}
