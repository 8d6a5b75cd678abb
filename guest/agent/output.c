/* What is kept of a stream: its first bytes, and a ring of its last. */
#include "agent.h"

#include <sys/ioctl.h>
#include <sys/mman.h>

/* A lossless ring keeps this much free for what the leader leaves in its pipe, so that the result
 * need not wait for a reader. */
#define DRAIN_BYTES TRANSFER_PIPE_BYTES
#define MIN_LOSSLESS_RING_BYTES (DRAIN_BYTES + 256 * KIB)
/* A terminal cannot say how much it holds, but it is no more than this. */
#define TERMINAL_BYTES (72 * KIB)
#define MAX_ABANDONED 2048

static int abandoned[MAX_ABANDONED];
static int abandoned_count;

void init_output(struct output *output, size_t max_bytes, bool is_lossless) {
  *output = (struct output){.fd = -1, .is_lossless = is_lossless, .is_holding = is_lossless};
  output->head_bytes = max_bytes / 2;
  output->tail_bytes = max_bytes - output->head_bytes;
  output->ring_bytes = max(output->tail_bytes, is_lossless ? MIN_LOSSLESS_RING_BYTES : 16 * KIB);
}

/* Where the byte at this offset lives, and how many follow it there. */
static uint8_t *locate(const struct output *output, uint64_t offset, size_t *run_bytes) {
  size_t head = output->head_bytes;
  size_t index = offset < head ? offset : head + (offset - head) % output->ring_bytes;
  *run_bytes = head + output->ring_bytes - index;
  return output->memory + index;
}

static uint64_t room(const struct output *output) {
  if (!output->is_holding) return UINT64_MAX;
  uint64_t window = output->ring_bytes - (output->is_draining ? 0 : DRAIN_BYTES);
  uint64_t limit = max(output->passed, output->head_bytes) + window;
  return limit > output->total ? limit - output->total : 0;
}

static void take_output(void *subject) {
  struct output *output = subject;
  if (output->fd < 0 || room(output) == 0) return;
  size_t run_bytes;
  uint8_t *to = locate(output, output->total, &run_bytes);
  ssize_t count = read(output->fd, to, min(run_bytes, room(output)));
  if (count > 0) output->total += count;
  else if (count == 0 || errno != EAGAIN) close_fd(&output->fd); /* a terminal ends with EIO */
  else output->drain_until = 0;
}

bool map_output(struct output *output) {
  output->memory = map_memory(output->head_bytes + output->ring_bytes, false);
  return output->memory != NULL;
}

void watch_output(struct output *output) {
  if (output->fd >= 0 && room(output) > 0) watch(output->fd, POLLIN, take_output, output);
}

void start_draining(struct output *output, bool is_terminal) {
  int waiting = TERMINAL_BYTES;
  output->is_draining = true;
  if (output->fd < 0 || (!is_terminal && ioctl(output->fd, FIONREAD, &waiting) != 0)) return;
  output->drain_until = output->total + waiting;
}

bool has_leaders_output(struct output *output) {
  /* Only a read shows that a terminal has run dry. */
  if (output->total < output->drain_until) take_output(output);
  if (output->fd < 0 || output->total >= output->drain_until) return true;
  if (room(output) > 0) wake_at(now_ms);
  return false;
}

struct span find_page(const struct output *output, uint64_t from, enum read_mode mode) {
  uint64_t total = output->total, head = output->head_bytes;
  if (from >= total) return (struct span){from, 0};
  uint64_t kept = mode == FOLLOW ? output->ring_bytes : output->tail_bytes;
  uint64_t end = total;
  if (total > head + kept) {
    if (from < head) end = head;
    else from = max(from, total - kept);
  }
  return (struct span){from, min(end - from, MAX_PAGE_BYTES)};
}

uint8_t *copy_page(const struct output *output, struct span page, uint8_t *to) {
  while (page.length > 0) {
    size_t count;
    const uint8_t *from = locate(output, page.offset, &count);
    count = min(count, page.length);
    to = mempcpy(to, from, count);
    page.offset += count;
    page.length -= count;
  }
  return to;
}

void abandon_output(struct output *output) {
  if (output->fd >= 0) abandoned[abandoned_count++] = output->fd;
  output->fd = -1;
}

void free_output(struct output *output) {
  abandon_output(output);
  if (output->memory != NULL) munmap(output->memory, output->head_bytes + output->ring_bytes);
}

/* A service in the background would die of SIGPIPE if its pipe were closed. */
static void take_abandoned(void *subject) {
  static uint8_t scratch[32 * KIB];
  int *fd = subject;
  ssize_t count = read(*fd, scratch, sizeof scratch);
  if (count == 0 || (count < 0 && errno != EAGAIN)) close_fd(fd);
}

void watch_abandoned(void) {
  int kept = 0;
  for (int i = 0; i < abandoned_count; i++) {
    if (abandoned[i] >= 0) abandoned[kept++] = abandoned[i];
  }
  abandoned_count = kept;
  for (int i = 0; i < kept; i++) watch(abandoned[i], POLLIN, take_abandoned, &abandoned[i]);
}

bool can_abandon_more(void) { return abandoned_count + 2 * (command_count + 1) <= MAX_ABANDONED; }
