/* Notices the limits that commands meet, the shells that they change and the calls that they are
 * denied. A hit belongs to a command if that one made the call, or else ran alone at the time. Any
 * other is handed to the next command that ends, as somebody else's. */
#include "agent.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

/* A write of one large page fails with this much left. */
#define FULL_DISK_BYTES (2 * MIB)

static uint32_t unclaimed;
static int pids_folder_fd = -1, pids_events_fd = -1, listener_fd = -1;
static uint64_t refused_forks;
static bool was_disk_full;

static void credit(uint32_t hits, struct command *command) {
  *(command != NULL ? &command->hits : &unclaimed) |= hits;
}

static bool open_pids_counter(int folder_fd) {
  pids_events_fd = openat(folder_fd, "pids.events", O_RDONLY | O_CLOEXEC);
  if (pids_events_fd >= 0) pids_folder_fd = fcntl(folder_fd, F_DUPFD_CLOEXEC, 0);
  return pids_events_fd >= 0;
}

static uint64_t read_pids_setting(const char *name, uint64_t otherwise) {
  char text[32];
  int fd = openat(pids_folder_fd, name, O_RDONLY | O_CLOEXEC);
  bool is_read = read_text(fd, text, sizeof text);
  close_fd(&fd);
  return is_read ? strtoull(text, NULL, 10) : otherwise;
}

static bool has_new_refused_fork(void) {
  char text[64];
  if (!read_text(pids_events_fd, text, sizeof text)) return false;
  uint64_t before = refused_forks;
  refused_forks = strtoull(text + strcspn(text, " "), NULL, 10);
  /* The counter may also take in forks that the node's limit refused. */
  return refused_forks > before &&
         read_pids_setting("pids.peak", UINT64_MAX) >= read_pids_setting("pids.max", 0);
}

/* The kernel counts no refused writes. Under Docker the root's size may be the host's. */
static bool has_disk_filled(void) {
  struct statvfs disk;
  if (!children_have_own_cgroup() || statvfs("/", &disk) != 0) return false;
  uint64_t least_bytes = min(FULL_DISK_BYTES, disk.f_blocks * disk.f_frsize / 16);
  bool was_full = was_disk_full;
  was_disk_full = disk.f_bavail * disk.f_frsize < least_bytes || (disk.f_files && !disk.f_ffree);
  return was_disk_full && !was_full;
}

static uint32_t new_hits(void) {
  return has_new_own_kill() << HIT_MEMORY | has_new_refused_fork() << HIT_PIDS |
         has_disk_filled() << HIT_DISK | has_shell_changed() << HIT_SHELL;
}

void open_hit_counters(void) {
  static const char *const shown[] = {"/sys/fs/cgroup/pids", "/sys/fs/cgroup"};
  bool is_open = open_pids_counter(options.pids_fd) || open_pids_counter(options.cgroup_fd);
  for (size_t i = 0; !is_open && i < COUNT(shown); i++) {
    int folder_fd = open(shown[i], O_PATH | O_DIRECTORY | O_CLOEXEC);
    is_open = open_pids_counter(folder_fd);
    close_fd(&folder_fd);
  }
  /* The first look is the baseline. A pooled container's cgroups have counted for earlier calls. */
  new_hits();
}

static bool is_running(const struct command *command) {
  return command != NULL && command->reports_hits && command->leader != 0 && !command->is_refused;
}

void look_for_hits(void) {
  uint32_t hits = new_hits();
  struct command *running = NULL;
  int running_count = 0;
  for (int i = 0; hits != 0 && i < command_count; i++) {
    if (!is_running(commands[i])) continue;
    running = commands[i];
    running_count++;
  }
  credit(hits, running_count == 1 ? running : NULL);
}

void close_hits(struct command *command) {
  if (command->leaders_cause == OOM) {
    command->hits |= 1u << HIT_MEMORY;
    unclaimed &= ~(1u << HIT_MEMORY);
  }
  command->others_hits = unclaimed;
  unclaimed = 0;
}

void listen_for_denials(int fd) { listener_fd = fd; }

/* The caller waits for the answer, so its command cannot end before the hit is noted. */
static void deny_call(void *unused) {
  (void)unused;
  struct seccomp_notif call = {0};
  if (ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) return;
  struct command *command = find_command(tag_of(call.pid));
  credit(1u << hit_of_call(call.data.nr, call.data.args[1]), is_running(command) ? command : NULL);
  struct seccomp_notif_resp answer = {.id = call.id, .error = -EPERM};
  ioctl(listener_fd, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

void watch_denials(void) {
  if (listener_fd >= 0) watch(listener_fd, POLLIN, deny_call, NULL);
}
