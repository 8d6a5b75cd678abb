/* The one seccomp filter of a sandbox: a binary search over ranges of call numbers. It is short, so
 * it loads quickly, and the kernel caches its verdict on every call that is simply allowed. */
#include "agent.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <stddef.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
static const uint16_t allowed_own[][2] = {{0, 335}}; /* to uretprobe */
#define KEXEC_FILE_LOAD 320
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
static const uint16_t allowed_own[][2] = {{0, 243}, {260, 293}}; /* to rseq */
#define KEXEC_FILE_LOAD 294
#else
#error "The agent runs on x86-64 and arm64."
#endif

/* From 424 on, all architectures share their numbers, and libc may not know the names. */
static const uint16_t allowed_shared[][2] = {
    {424, 424}, /* pidfd_send_signal */
    {434, 434}, /* pidfd_open */
    {436, 437}, /* close_range, openat2 */
    {439, 439}, /* faccessat2 */
    {441, 441}, /* epoll_pwait2 */
    {444, 449}, /* landlock, memfd_secret, process_mrelease, futex_waitv */
    {451, 456}, /* cachestat, fchmodat2, map_shadow_stack, futex_wake, wait and requeue */
};
#define CLONE3 435
#define CALL_COUNT 458

/* The holes in allowed_own, beside those that are reported. */
static const uint16_t refused[] = {
    SYS_acct, SYS_add_key, SYS_bpf, SYS_clock_settime, SYS_fanotify_init, SYS_get_mempolicy,
    SYS_kcmp, SYS_keyctl, SYS_lookup_dcookie, SYS_mbind, SYS_migrate_pages, SYS_move_pages,
    SYS_nfsservctl, SYS_perf_event_open, SYS_pivot_root, SYS_quotactl, SYS_request_key,
    SYS_set_mempolicy, SYS_setdomainname, SYS_sethostname, SYS_setns, SYS_settimeofday, SYS_syslog,
    SYS_umount2, SYS_userfaultfd, SYS_vhangup,
#ifdef __x86_64__
    SYS__sysctl, SYS_afs_syscall, SYS_create_module, SYS_get_kernel_syms, SYS_getpmsg, SYS_ioperm,
    SYS_iopl, SYS_putpmsg, SYS_query_module, SYS_security, SYS_sysfs, SYS_tuxcall, SYS_uselib,
    SYS_ustat, SYS_vserver,
#endif
};

/* What is refused and reported. Ordinary programs do not make these calls even to see if they work,
 * as they do mount, unshare and bpf. In the order of src/runtime/agent/hits.ts. */
static const uint16_t reported_calls[] = {
    SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load, KEXEC_FILE_LOAD,
    SYS_open_by_handle_at, SYS_reboot, SYS_swapon, SYS_swapoff,
};
/* They swap the blocks of two files. By their type and number, whatever their argument's size. */
static const uint16_t reported_ioctls[] = {
    'X' << 8 | 109, /* XFS_IOC_SWAPEXT */
    'X' << 8 | 129, /* XFS_IOC_EXCHANGE_RANGE */
    'X' << 8 | 131, /* XFS_IOC_COMMIT_RANGE */
    'f' << 8 | 15,  /* EXT4_IOC_MOVE_EXT */
    'f' << 8 | 17,  /* EXT4_IOC_SWAP_BOOT */
};

enum rule {
  UNKNOWN,
  ALLOW,
  REFUSE,
  REPORT,
  CHECK_CLONE,
  CHECK_CLONE3,
  CHECK_COOKIE,
  CHECK_SOCKET,
  CHECK_PERSONALITY,
  CHECK_SETRLIMIT,
  CHECK_PRLIMIT,
  CHECK_IOCTL,
  CHECK_FCNTL,
  RULE_COUNT,
};

#define NEW_NAMESPACES                                                                             \
  (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID |    \
   CLONE_NEWNET)
#define LOW(index) offsetof(struct seccomp_data, args[index])
#define HIGH(index) (LOW(index) + 4)
#define FAIL(error) (SECCOMP_RET_ERRNO | (error))
#define MAX_INSTRUCTIONS 250 /* so that every jump fits in its byte */

static volatile uint64_t cookie;

/* Built from its end, as jumps go forward only. A label is a count of instructions from the end. */
struct builder {
  struct sock_filter code[MAX_INSTRUCTIONS];
  int length;
};

static int emit(struct builder *builder, uint16_t code, uint32_t value) {
  if (builder->length == MAX_INSTRUCTIONS) abort();
  builder->code[MAX_INSTRUCTIONS - ++builder->length] = (struct sock_filter){code, 0, 0, value};
  return builder->length;
}

static int branch(struct builder *builder, uint16_t test, uint32_t value, int yes, int no) {
  int label = emit(builder, BPF_JMP | test | BPF_K, value);
  builder->code[MAX_INSTRUCTIONS - label].jt = label - 1 - yes;
  builder->code[MAX_INSTRUCTIONS - label].jf = label - 1 - no;
  return label;
}

/* Goes on to whatever was emitted just before it. */
static int load(struct builder *builder, uint32_t offset) {
  return emit(builder, BPF_LD | BPF_W | BPF_ABS, offset);
}

static int if_equal(struct builder *builder, uint32_t offset, uint32_t value, int yes, int no) {
  branch(builder, BPF_JEQ, value, yes, no);
  return load(builder, offset);
}

static int if_cookie(struct builder *builder, int yes, int no) {
  return if_equal(builder, LOW(5), cookie, if_equal(builder, HIGH(5), cookie >> 32, yes, no), no);
}

static void emit_rules(struct builder *builder, int labels[RULE_COUNT]) {
  int allow = labels[ALLOW] = emit(builder, BPF_RET, SECCOMP_RET_ALLOW);
  int refuse = labels[REFUSE] = emit(builder, BPF_RET, FAIL(EPERM));
  int unknown = labels[UNKNOWN] = emit(builder, BPF_RET, FAIL(ENOSYS));
  /* A success, since PAM and others give up when they cannot restore a limit. */
  int pretend = emit(builder, BPF_RET, FAIL(0));

  branch(builder, BPF_JSET, NEW_NAMESPACES, refuse, allow);
  labels[CHECK_CLONE] = load(builder, LOW(0));
  /* Its flags are out of a filter's sight. On ENOSYS, libc falls back to clone. */
  labels[CHECK_CLONE3] = if_cookie(builder, allow, unknown);
  labels[CHECK_COOKIE] = if_cookie(builder, allow, refuse);

  int other_family = branch(builder, BPF_JEQ, AF_ALG, refuse, allow);
  labels[CHECK_SOCKET] = if_equal(builder, LOW(0), AF_VSOCK, refuse, other_family);

  /* Linux, its 32-bit form, both with an old uname, and the query. */
  static const uint32_t personalities[] = {0, 8, 0x20000, 0x20008, UINT32_MAX};
  int next = refuse;
  for (size_t i = 0; i < COUNT(personalities); i++) {
    next = branch(builder, BPF_JEQ, personalities[i], allow, next);
  }
  labels[CHECK_PERSONALITY] = load(builder, LOW(0));

  labels[CHECK_SETRLIMIT] = if_equal(builder, LOW(0), RLIMIT_LOCKS, pretend, allow);
  int sets = if_cookie(builder, allow, pretend);
  int may_set = if_equal(builder, LOW(2), 0, if_equal(builder, HIGH(2), 0, allow, sets), sets);
  labels[CHECK_PRLIMIT] = if_equal(builder, LOW(1), RLIMIT_LOCKS, may_set, allow);

  int report = labels[REPORT] = emit(builder, BPF_RET, SECCOMP_RET_USER_NOTIF);
  next = allow;
  for (size_t i = 0; i < COUNT(reported_ioctls); i++) {
    next = branch(builder, BPF_JEQ, reported_ioctls[i], report, next);
  }
  emit(builder, BPF_ALU | BPF_AND | BPF_K, UINT16_MAX);
  labels[CHECK_IOCTL] = load(builder, LOW(1));

  /* A write lease on a shell's file would hold up other sandboxes, which share it. This is the
   * answer for a file that somebody else has open. */
  int lease = if_equal(builder, LOW(2), F_WRLCK, emit(builder, BPF_RET, FAIL(EAGAIN)), allow);
  labels[CHECK_FCNTL] = if_equal(builder, LOW(1), F_SETLEASE, lease, allow);
}

static void allow_ranges(uint8_t *rules, const uint16_t (*ranges)[2], size_t count) {
  for (size_t i = 0; i < count; i++) {
    memset(rules + ranges[i][0], ALLOW, ranges[i][1] - ranges[i][0] + 1);
  }
}

/* The last stays UNKNOWN, and stands for all higher numbers, x32's among them. */
static void list_rules(uint8_t rules[CALL_COUNT]) {
  memset(rules, UNKNOWN, CALL_COUNT);
  allow_ranges(rules, allowed_own, COUNT(allowed_own));
  allow_ranges(rules, allowed_shared, COUNT(allowed_shared));
  for (size_t i = 0; i < COUNT(refused); i++) rules[refused[i]] = REFUSE;
  for (size_t i = 0; i < COUNT(reported_calls); i++) rules[reported_calls[i]] = REPORT;
  rules[SYS_ioctl] = CHECK_IOCTL;
  rules[SYS_fcntl] = CHECK_FCNTL;
  rules[SYS_clone] = CHECK_CLONE;
  rules[CLONE3] = CHECK_CLONE3;
  rules[SYS_unshare] = rules[SYS_mount] = CHECK_COOKIE;
  rules[SYS_socket] = CHECK_SOCKET;
  rules[SYS_personality] = CHECK_PERSONALITY;
  rules[SYS_setrlimit] = CHECK_SETRLIMIT;
  rules[SYS_prlimit64] = CHECK_PRLIMIT;
}

struct run {
  uint16_t first_call, label;
};

static int emit_search(struct builder *builder, const struct run *runs, int count) {
  if (count == 1) return runs[0].label;
  int half = count / 2;
  int above = emit_search(builder, runs + half, count - half);
  int below = emit_search(builder, runs, half);
  return branch(builder, BPF_JGE, runs[half].first_call, above, below);
}

void load_filter(void) {
  uint64_t random;
  if (getrandom(&random, sizeof random, 0) != sizeof random) die("get random bytes");
  cookie = random;

  struct builder builder = {.length = 0};
  int labels[RULE_COUNT], run_count = 0;
  uint8_t rules[CALL_COUNT];
  struct run runs[CALL_COUNT];
  emit_rules(&builder, labels);
  list_rules(rules);
  for (int call = 0; call < CALL_COUNT; call++) {
    if (call > 0 && rules[call] == rules[call - 1]) continue;
    runs[run_count++] = (struct run){call, labels[rules[call]]};
  }
  emit_search(&builder, runs, run_count);
  int search = load(&builder, offsetof(struct seccomp_data, nr));
  if_equal(&builder, offsetof(struct seccomp_data, arch), ARCHITECTURE, search, labels[UNKNOWN]);

  /* Before 5.16 a filter would also turn on a costly guard against speculation within a process. */
  struct sock_fprog program = {builder.length, builder.code + MAX_INSTRUCTIONS - builder.length};
  long flags = SECCOMP_FILTER_FLAG_SPEC_ALLOW, mode = SECCOMP_SET_MODE_FILTER;
  int listener = syscall(SYS_seccomp, mode, flags | SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  listen_for_denials(listener);
  /* A filter above ours may have the one listener. The calls then fail with ENOSYS, unreported. */
  if (listener < 0 && syscall(SYS_seccomp, mode, flags, &program) != 0) {
    die("load the seccomp filter");
  }
  explicit_bzero(&builder, sizeof builder);
  explicit_bzero(&random, sizeof random);
}

long privileged_call(long number, long first, long second, long third) {
  return syscall(number, first, second, third, 0L, 0L, cookie);
}

long privileged_mount(const char *source, const char *target, unsigned long flags) {
  return syscall(SYS_mount, source, target, 0L, flags, 0L, cookie);
}

void forget_cookie(void) { cookie = 0; }

static size_t index_of(uint16_t value, const uint16_t *list, size_t count) {
  size_t index = 0;
  while (index < count && list[index] != value) index++;
  return index;
}

enum hit hit_of_call(int number, uint32_t second_argument) {
  size_t index = index_of(number, reported_calls, COUNT(reported_calls));
  if (number == SYS_ioctl) {
    index += index_of(second_argument, reported_ioctls, COUNT(reported_ioctls));
  }
  return FIRST_CALL_HIT + index;
}
