// Drops page cache that has gone cold. The balloon then reports the free pages to the host.
#include "init.h"

#include <limits.h>

#define DAMON_PARAMETERS "/sys/module/damon_reclaim/parameters/"

// Zero if it is never done, or DAMON has shown that it does it.
static int64_t period_ms;
static bool is_damon_on_trial;
static int64_t due_ms;
static long long earlier_bytes;

static long long stat_of(const char *label) {
  char text[4096];
  read_text(AT_FDCWD, COMMANDS_CGROUP "/memory.stat", text, sizeof text);
  const char *found = strstr(text, label);
  return found ? atoll(found + strlen(label)) : 0;
}

long long cold_bytes(void) { return stat_of("\ninactive_file "); }

// The kernel fails this if it frees less, which is no harm.
static void drop(long long bytes) {
  if (bytes <= 0) return;
  char text[32];
  snprintf(text, sizeof text, "%lld", bytes);
  write_text(AT_FDCWD, COMMANDS_CGROUP "/memory.reclaim", text);
}

void reclaim(void) {
  // Dirty pages cannot be dropped.
  int store = open("/store", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (store >= 0) {
    syncfs(store);
    close(store);
  }
  drop(cold_bytes());
  // Only runs of free pages are reported.
  write_text(AT_FDCWD, "/proc/sys/vm/compact_memory", "1");
}

static bool set_damon(const char *name, long long value) {
  char path[96], text[32];
  snprintf(path, sizeof path, DAMON_PARAMETERS "%s", name);
  snprintf(text, sizeof text, "%lld", value);
  return write_text(AT_FDCWD, path, text) >= 0;
}

static bool start_damon(int64_t age_ms) {
  long long age_micros = age_ms * 1000;
  set_damon("skip_anon", 1);
  // By default it wakes 200 times a second, and works only while a fifth to two fifths are free.
  return set_damon("min_age", age_micros) && set_damon("aggr_interval", age_micros / 4) &&
         set_damon("sample_interval", age_micros / 80) && set_damon("wmarks_high", 1000) &&
         set_damon("wmarks_mid", 1000) && set_damon("wmarks_low", 0) &&
         set_damon("quota_ms", 100) && set_damon("quota_sz", 1 << 30) && set_damon("enabled", 1);
}

void watch_cold_memory(const Request *order) {
  period_ms = atoll(field(order, "cold-after-ms"));
  is_damon_on_trial = period_ms > 0 && start_damon(period_ms);
  due_ms = now_ms() + (is_damon_on_trial ? 2 * period_ms + 5000 : period_ms);
}

// Some kernels, such as 6.12.117, lose the scheme as it starts, and DAMON then only watches. One
// that works has by now at least tried the free memory.
static void judge_damon(void) {
  char text[32];
  read_text(AT_FDCWD, DAMON_PARAMETERS "nr_reclaim_tried_regions", text, sizeof text);
  if (atoll(text) > 0) period_ms = 0;
  else set_damon("enabled", 0);
  is_damon_on_trial = false;
}

// The oldest go first, so this drops about what was inactive a period ago and still is.
int tend_cold_memory(void) {
  if (is_damon_on_trial && now_ms() >= due_ms) judge_damon();
  if (period_ms == 0) return -1;
  if (now_ms() >= due_ms) {
    long long bytes = cold_bytes();
    drop(bytes < earlier_bytes ? bytes : earlier_bytes);
    earlier_bytes = cold_bytes();
    due_ms = now_ms() + period_ms;
  }
  int64_t left_ms = due_ms - now_ms();
  return left_ms < 0 ? 0 : left_ms > INT_MAX ? INT_MAX : (int)left_ms;
}
