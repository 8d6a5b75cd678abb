/* What the tests need inside a sandbox and busybox cannot do. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Prints the errno of one system call, given by its number and arguments. */
static void call(char **words) {
  long values[5] = {0};
  for (int i = 0; i < 5 && words[i] != NULL; i++) values[i] = strtol(words[i], NULL, 0);
  long result = syscall(values[0], values[1], values[2], values[3], values[4], 0L, 0L);
  printf("%d\n", result < 0 ? errno : 0);
}

/* Answers one client with its count of bytes, once it has closed its side. */
static void count_bytes(int family, int port) {
  struct sockaddr_in v4 = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {0}};
  struct sockaddr_in6 v6 = {AF_INET6, htons(port), 0, IN6ADDR_LOOPBACK_INIT, 0};
  int fd = socket(family, SOCK_STREAM, 0);
  void *address = family == AF_INET ? (void *)&v4 : &v6;
  if (bind(fd, address, family == AF_INET ? sizeof v4 : sizeof v6) != 0) return;
  listen(fd, 1);
  dprintf(1, "listening\n");
  static char bytes[65536];
  long total = 0, count;
  fd = accept(fd, NULL, NULL);
  while ((count = read(fd, bytes, sizeof bytes)) > 0) total += count;
  dprintf(fd, "%ld", total);
}

/* Runs a program under a seccomp filter that makes O_TMPFILE fail, as older overlays do. */
static void run_without_tmpfile(char **argv) {
#ifdef SYS_open
  const unsigned open_call = SYS_open;
#else
  const unsigned open_call = -1;
#endif
  enum { LOAD = 0x20, IF_EQUAL = 0x15, IF_SET = 0x45, JUMP = 0x05, RETURN = 0x06 };
  enum { NUMBER = 0, SECOND_ARGUMENT = 24, THIRD_ARGUMENT = 32 };
  enum { FAIL = 0x50000, ALLOW = 0x7fff0000 };
  struct {
    unsigned short code;
    unsigned char yes, no;
    unsigned value;
  } code[] = {
      {LOAD, 0, 0, NUMBER},
      {IF_EQUAL, 0, 2, open_call},
      {LOAD, 0, 0, SECOND_ARGUMENT},
      {JUMP, 0, 0, 2},
      {IF_EQUAL, 0, 3, SYS_openat},
      {LOAD, 0, 0, THIRD_ARGUMENT},
      {IF_SET, 0, 1, O_TMPFILE & ~O_DIRECTORY},
      {RETURN, 0, 0, FAIL | EOPNOTSUPP},
      {RETURN, 0, 0, ALLOW},
  };
  struct {
    unsigned short length;
    void *code;
  } filter = {sizeof code / sizeof *code, code};
  if (prctl(PR_SET_SECCOMP, 2, &filter) == 0) execv(argv[0], argv);
}

int main(int argc, char **argv) {
  const char *job = argc > 1 ? argv[1] : "";
  if (strcmp(job, "call") == 0) call(argv + 2);
  if (strcmp(job, "no-tmpfile") == 0) run_without_tmpfile(argv + 2);
  if (strcmp(job, "count4") == 0) count_bytes(AF_INET, atoi(argv[2]));
  if (strcmp(job, "count6") == 0) count_bytes(AF_INET6, atoi(argv[2]));
  while (strcmp(job, "eat") == 0) *(volatile char *)memset(malloc(1 << 20), 1, 1 << 20) = 2;
  /* Always under a new pid, in a new session. */
  while (strcmp(job, "hop") == 0) {
    if (fork() > 0) _exit(0);
    setsid();
  }
  while (strcmp(job, "bomb") == 0) {
    if (fork() == 0) setsid();
    usleep(1000);
  }
#ifdef __x86_64__
  if (strcmp(job, "getpid32") == 0) {
    int result = 20;
    __asm__ volatile("int $0x80" : "+a"(result));
    printf("%d\n", result);
  }
#endif
  return 0;
}
