// Moves a cgroup's memory out and in. Each request is short, so the driver can stop between two.
#include "launcher.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>

#ifndef SYS_process_madvise
#define SYS_process_madvise 440
#endif

enum { SLICE_MS = 250, LOOK_PERIOD_US = 10000, STEP_BYTES = 32 << 20, PREFETCH_MS = 10000 };
// Reservations of address space can be terabytes.
static const unsigned long PREFETCH_STEP_BYTES = 1ul << 30;

static void interrupt(int signal_number) { (void)signal_number; }

static long long read_bytes(const char *path) {
  char text[32];
  must(read_text(AT_FDCWD, path, text, sizeof text), "read %s", path);
  return atoll(text);
}

void reclaim_memory(const Request *request) {
  // Dirty pages cannot be dropped. If they cannot be written either, they stay.
  FOR_FIELDS(path, request, "sync") syncfs(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // v1's file takes no amount, and goes on until a signal comes.
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
  setitimer(ITIMER_REAL, &(struct itimerval){{0, LOOK_PERIOD_US}, {0, LOOK_PERIOD_US}}, NULL);
  const char *file = field(request, "file");
  long long floor_bytes = atoll(field(request, "floor-bytes"));
  long long excess = read_bytes(field(request, "usage")) - floor_bytes;
  for (int64_t deadline_ms = now_ms() + SLICE_MS; excess > 0 && now_ms() < deadline_ms;) {
    char amount[32];
    snprintf(amount, sizeof amount, "%lld", excess < STEP_BYTES ? excess : STEP_BYTES);
    int error = write_text(AT_FDCWD, file, amount) < 0 ? errno : 0;
    if (error == EAGAIN) break;
    if (error != 0 && error != EINTR) must(-1, "write %s", file);
    long long left = read_bytes(field(request, "usage")) - floor_bytes;
    if (error == 0 && left >= excess) break;
    excess = left;
  }
  setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static void prefetch_process(pid_t pid, int64_t deadline_ms) {
  char path[32];
  snprintf(path, sizeof path, "/proc/%d/smaps", pid);
  int process = (int)syscall(SYS_pidfd_open, pid, 0);
  FILE *maps = process < 0 ? NULL : fopen(path, "re");
  char *line = NULL;
  size_t capacity = 0;
  unsigned long start = 0, end = 0, first, second;
  while (maps && now_ms() < deadline_ms && getline(&line, &capacity, maps) > 0) {
    if (sscanf(line, "%lx-%lx ", &first, &second) == 2) start = first, end = second;
    if (sscanf(line, "Swap: %lu", &first) != 1 || first == 0) continue;
    for (; start < end && now_ms() < deadline_ms; start += PREFETCH_STEP_BYTES) {
      size_t length = end - start < PREFETCH_STEP_BYTES ? end - start : PREFETCH_STEP_BYTES;
      struct iovec range = {(void *)start, length};
      syscall(SYS_process_madvise, process, &range, 1L, (long)MADV_WILLNEED, 0L);
    }
  }
  free(line);
  if (maps) fclose(maps);
  if (process >= 0) close(process);
}

// It is only advice, and the processes come and go meanwhile, so their failures are passed over.
void prefetch_memory(const Request *request) {
  FILE *members = fopen(field(request, "members"), "re");
  if (!members) must(-1, "open %s", field(request, "members"));
  int64_t deadline_ms = now_ms() + PREFETCH_MS;
  for (int pid; now_ms() < deadline_ms && fscanf(members, "%d", &pid) == 1;) {
    prefetch_process(pid, deadline_ms);
  }
}

// Here and not in the driver, since a lowered limit returns only once the kernel has killed for it.
void write_settings(const Request *request) {
  FOR_FIELDS(setting, request, "setting") must(write_setting(AT_FDCWD, setting), "set %s", setting);
}
