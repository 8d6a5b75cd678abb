// Uses memory, CPU and time.
#include "player.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20, MOST_MIB = 256 << 10, MOST_THREADS = 256 };

static char *arena;
static size_t held;
static int64_t slice_start_us, used_us;

static int64_t read_us(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static int64_t now_us(void) { return read_us(CLOCK_MONOTONIC); }

static int64_t own_cpu_us(void) { return read_us(CLOCK_THREAD_CPUTIME_ID); }

// False if it was interrupted.
static bool sleep_until(int64_t at_us, int interrupter) {
  struct pollfd watched = {.fd = interrupter, .events = POLLIN};
  for (;;) {
    int64_t left_us = at_us - now_us();
    if (left_us < 0) left_us = 0;
    struct timespec left = {left_us / 1000000, left_us % 1000000 * 1000};
    int ready = ppoll(&watched, 1, &left, NULL);
    if (ready >= 0 || errno != EINTR) return ready == 0;
  }
}

static size_t in_huge_pages(size_t bytes) { return (bytes + HUGE_PAGE - 1) & -(size_t)HUGE_PAGE; }

// Huge pages, where the kernel has them, or page faults would be most of the work.
static void open_arena(void) {
  size_t size = ((size_t)MOST_MIB << 20) + HUGE_PAGE;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  char *start = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (start == MAP_FAILED) fail("mmap");
  madvise(start, size, MADV_HUGEPAGE);
  arena = (char *)in_huge_pages((size_t)start);
}

static void hold(int64_t mib) {
  if (mib > MOST_MIB) errno = ENOMEM, fail("a step");
  size_t wanted = in_huge_pages((size_t)mib << 20);
  if (wanted < held && madvise(arena + wanted, held - wanted, MADV_DONTNEED) < 0) fail("madvise");
  for (size_t at = held; at < wanted; at += PAGE) ((volatile char *)arena)[at] = 1;
  held = wanted;
}

static int64_t spin_until(int64_t due_us) {
  int64_t reached_us;
  while ((reached_us = own_cpu_us()) < due_us) {
    // By the other clock, which takes no system call and so gives the scheduler no extra turn.
    for (int64_t end_us = now_us() + due_us - reached_us; now_us() < end_us;) continue;
  }
  return reached_us;
}

static void *help(void *share_us) {
  spin_until(*(int64_t *)share_us);
  return NULL;
}

// The slice's own wake-up counts, as a program's do in a trace. One that used more earns no credit.
static void work(int64_t cpu_us, int64_t busy_us) {
  int64_t threads = busy_us > 0 && cpu_us > busy_us ? (cpu_us + busy_us - 1) / busy_us : 1;
  if (threads > MOST_THREADS) threads = MOST_THREADS;
  int64_t share_us = cpu_us / threads;
  pthread_t helpers[MOST_THREADS];
  for (int at = 1; at < threads; at++) {
    if ((errno = pthread_create(&helpers[at], NULL, help, &share_us)) != 0) fail("a thread");
  }
  used_us = spin_until(used_us + share_us);
  for (int at = 1; at < threads; at++) pthread_join(helpers[at], NULL);
}

void begin_steps(void) {
  if (arena == NULL) open_arena();
  slice_start_us = now_us();
  used_us = own_cpu_us();
}

int64_t play_step(struct step step, int interrupter) {
  int64_t start_us = slice_start_us, slice_us = step.busy_us + step.wait_us;
  int64_t faults_us = -own_cpu_us();
  hold(step.memory_mib);
  faults_us += own_cpu_us();
  // A program's page faults are part of its step, so they take the place of slices.
  int64_t skipped = slice_us > 0 ? (faults_us + slice_us - 1 - step.busy_us) / slice_us : 0;
  if (skipped >= step.slices) skipped = step.slices - 1;
  slice_start_us += skipped * slice_us;
  for (int64_t slice = skipped; slice < step.slices; slice++) {
    work(step.cpu_us, step.busy_us);
    int64_t took_us = now_us() - slice_start_us;
    slice_start_us += (took_us > step.busy_us ? took_us : step.busy_us) + step.wait_us;
    if (!sleep_until(slice_start_us, interrupter)) return -1;
  }
  return slice_start_us - start_us;
}
