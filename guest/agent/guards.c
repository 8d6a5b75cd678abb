/* What keeps a command, even as root, away from the agent. Children inherit most of it. */
#include "agent.h"

#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#define BIT(capability) (1u << (capability))
/* src/runtime/agent/capabilities.ts gives the same set to the container runtimes. */
#define COMMAND_CAPABILITIES                                                                       \
  (BIT(CAP_AUDIT_WRITE) | BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) |               \
   BIT(CAP_FSETID) | BIT(CAP_KILL) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_SETFCAP) |                \
   BIT(CAP_SETGID) | BIT(CAP_SETUID) | BIT(CAP_SYS_CHROOT))
/* Some programs close every possible descriptor, which takes long under a limit of millions. */
#define SOFT_OPEN_FILES 65536

static bool set_capabilities(uint32_t set) {
  struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
  struct __user_cap_data_struct data[2] = {{.effective = set, .permitted = set}};
  return syscall(SYS_capset, &header, data) == 0;
}

void keep_command_capabilities(bool is_root) {
  if (is_root && options.is_privileged) return;
  if (!set_capabilities(is_root ? COMMAND_CAPABILITIES : 0)) _exit(126);
}

static void limit_capabilities(void) {
  /* The bounding set acts only at exec, so the agent can shrink it once for all its children. */
  for (int capability = 0; capability < 64; capability++) {
    if (capability < 32 && COMMAND_CAPABILITIES & BIT(capability)) continue;
    if (prctl(PR_CAPBSET_READ, capability, 0, 0, 0) <= 0) continue;
    if (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) != 0) die("shrink the bounding set");
  }
  /* Holding one more than any command is what bars renice, taskset and ionice. */
  uint32_t set = COMMAND_CAPABILITIES | BIT(CAP_SETPCAP);
  if (children_have_own_cgroup()) set |= BIT(CAP_SYS_ADMIN);
  if (!set_capabilities(set)) die("get the capabilities that it needs");
}

static void set_limits(void) {
  struct rlimit files, core;
  if (getrlimit(RLIMIT_NOFILE, &files) != 0 || getrlimit(RLIMIT_CORE, &core) != 0) {
    die("read its limits");
  }
  core.rlim_cur = 0;
  files.rlim_cur = min(files.rlim_max, SOFT_OPEN_FILES);
  if (setrlimit(RLIMIT_NOFILE, &files) != 0 || setrlimit(RLIMIT_CORE, &core) != 0) {
    die("set its limits");
  }
}

void raise_guards(void) {
  set_limits();
  if (options.is_privileged) return;
  /* prlimit needs a caller whose group equals all three of the target's, and now none can. */
  if (setresgid(0, 0, 1) != 0) die("mix its group ids");
  limit_capabilities();
  /* Bars ptrace, and /proc/1/fd, mem, root and exe. */
  if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0) die("stop being dumpable");
  /* A filter needs this or CAP_SYS_ADMIN. With the capability, it is left to each command. */
  if (children_have_own_cgroup()) seal_proc();
  else if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) die("set no_new_privs");
  open_ruleset();
  load_filter();
}
