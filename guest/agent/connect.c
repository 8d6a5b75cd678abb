/* The built-in program that joins stdin and stdout to a TCP port on loopback. */
#include "child.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

/* A listener with a full backlog would otherwise hold up the start for minutes. */
#define CONNECT_SECONDS 10

/* One direction, with the bytes that it has read and not yet written. */
struct flow {
  int from, to;
  uint8_t *buffer;
  size_t start, end;
};

static int try_address(const void *address, socklen_t length) {
  int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
  if (fd < 0) return -1;
  struct timeval patience = {.tv_sec = CONNECT_SECONDS};
  setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  if (connect(fd, address, length) != 0) close_fd(&fd);
  if (fd < 0 && errno == EINPROGRESS) errno = ETIMEDOUT;
  return fd;
}

static int open_port(uint16_t port) {
  struct sockaddr_in v4 = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr_in6 v6 = {
      .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
  int fd = try_address(&v4, sizeof v4), error = errno;
  if (fd < 0) fd = try_address(&v6, sizeof v6);
  /* The first failure says more: many sandboxes have no IPv6. */
  errno = error;
  if (fd < 0) refuse(CANNOT_OPEN);
  return fd;
}

static struct pollfd need_of(const struct flow *flow) {
  if (flow->start < flow->end) return (struct pollfd){.fd = flow->to, .events = POLLOUT};
  return (struct pollfd){.fd = flow->from, .events = POLLIN};
}

/* Returns false once the flow is over, with errno zero for a plain EOF. */
static bool move(struct flow *flow) {
  errno = 0;
  if (flow->start == flow->end) {
    ssize_t count = read(flow->from, flow->buffer, COPY_BYTES / 2);
    if (count <= 0) return errno == EAGAIN;
    flow->start = 0;
    flow->end = count;
  }
  ssize_t count = write(flow->to, flow->buffer + flow->start, flow->end - flow->start);
  if (count > 0) flow->start += count;
  return count >= 0 || errno == EAGAIN;
}

/* The end of stdin is passed on as a half-close. The server's end is the end of the program, since
 * that is how a reader learns of it. */
void join_port(uint16_t port) {
  int fd = open_port(port), yes = 1;
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
  signal(SIGPIPE, SIG_IGN);
  set_blocking(fd, false);
  set_blocking(STDOUT_FILENO, false);
  report_running("");
  struct flow up = {.from = STDIN_FILENO, .to = fd, .buffer = copy_buffer};
  struct flow down = {.from = fd, .to = STDOUT_FILENO, .buffer = copy_buffer + COPY_BYTES / 2};
  for (;;) {
    struct pollfd needs[2] = {need_of(&up), need_of(&down)};
    if (poll(needs, 2, -1) < 0) continue;
    /* A server that stops reading may still have an answer on its way. */
    if (needs[0].revents != 0 && !move(&up)) {
      shutdown(fd, SHUT_WR);
      close_fd(&up.from);
      up.start = up.end;
    }
    if (needs[1].revents != 0 && !move(&down)) break;
  }
  if (errno != 0) fail("the connection");
}
