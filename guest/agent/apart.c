/* Keeps commands apart. Each gets a Landlock domain that forbids nothing of its own, for the rule
 * that comes with any domain: its processes cannot trace one outside it, nor open that one's memory
 * or descriptors in /proc. Needs Linux 5.19 with Landlock on, and does nothing without. */
#include "agent.h"

enum { CREATE_RULESET = 444, ADD_RULE, RESTRICT_SELF };
#define RULE_PATH_BENEATH 1L
/* To link or rename into another folder. It is the one right that every ruleset must grant. */
#define ACCESS_REFER (1ull << 13)

static int ruleset_fd = -1;

void open_ruleset(void) {
  const uint64_t handled = ACCESS_REFER;
  ruleset_fd = syscall(CREATE_RULESET, &handled, sizeof handled, 0L);
  if (ruleset_fd < 0) return;
  int root = open("/", O_PATH | O_CLOEXEC);
  struct __attribute__((packed)) {
    uint64_t access;
    int32_t folder_fd;
  } rule = {ACCESS_REFER, root};
  if (syscall(ADD_RULE, (long)ruleset_fd, RULE_PATH_BENEATH, &rule, 0L) != 0) {
    die("fill a Landlock ruleset");
  }
  close_fd(&root);
}

bool set_apart(void) { return ruleset_fd < 0 || syscall(RESTRICT_SELF, (long)ruleset_fd, 0L) == 0; }
