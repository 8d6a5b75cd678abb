// Plays a usage curve. Each line of stdin is a step: MEMORY_MIB CPU_US BUSY_US WAIT_US.
//
// A step touches or frees memory until it holds that much, and spins until it has used CPU_US. This
// counts as taking at least BUSY_US, and then it waits for WAIT_US. Nothing makes up for a late step,
// so all contention adds to the run's time. Each step's time goes to stdout, in microseconds.
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, MOST_MIB = 8192 };

static char *arena;
static size_t held;

static void fail(const char *deed) {
  perror(deed);
  exit(1);
}

static int64_t read_us(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t now_us(void) { return read_us(CLOCK_MONOTONIC); }

static void sleep_until(int64_t at_us) {
  struct timespec at = {at_us / 1000000, at_us % 1000000 * 1000};
  while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &at, NULL) == EINTR) continue;
}

static size_t in_huge_pages(size_t bytes) { return (bytes + HUGE_PAGE - 1) & -(size_t)HUGE_PAGE; }

// Huge pages, where the kernel has them: compressed time multiplies the rate of page faults.
static void open_arena(void) {
  size_t size = ((size_t)MOST_MIB << 20) + HUGE_PAGE;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED) fail("mmap");
  madvise(start, size, MADV_HUGEPAGE);
  arena = (char *)in_huge_pages((size_t)start);
}

static void hold(size_t mib) {
  size_t wanted = in_huge_pages(mib << 20);
  if (wanted < held && madvise(arena + wanted, held - wanted, MADV_DONTNEED) < 0) fail("madvise");
  for (size_t at = held; at < wanted; at += PAGE) ((volatile char *)arena)[at] = 1;
  held = wanted;
}

// The step's own wake-up counts, as a program's do in a trace. A step that used more earns no credit.
static void work(int64_t cpu_us) {
  static int64_t used_us;
  int64_t due_us = used_us + cpu_us;
  while ((used_us = read_us(CLOCK_THREAD_CPUTIME_ID)) < due_us) {
    // By the other clock, which takes no system call and so gives the scheduler no extra turn.
    for (int64_t end_us = now_us() + due_us - used_us; now_us() < end_us;) continue;
  }
}

int main(void) {
  open_arena();
  size_t mib;
  int64_t cpu_us, busy_us, wait_us, start_us = now_us();
  while (scanf("%zu %" SCNd64 " %" SCNd64 " %" SCNd64, &mib, &cpu_us, &busy_us, &wait_us) == 4) {
    if (mib > MOST_MIB) return 2;
    hold(mib);
    work(cpu_us);
    int64_t took_us = now_us() - start_us;
    int64_t step_us = (took_us > busy_us ? took_us : busy_us) + wait_us;
    printf("%" PRId64 "\n", step_us);
    sleep_until(start_us += step_us);
  }
  return feof(stdin) ? 0 : 2;
}
