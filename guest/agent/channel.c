/* The byte stream to the edge: sessions, frames, and the queue of replies. */
#include "agent.h"

#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#define RECEIVE_BYTES (256 * KIB)
#define SERIAL_PAGE_BYTES (4 * KIB)
#define REPLY_BYTES (4 * MIB)
#define REPLY_HEADER_BYTES 12
/* Buffers that grew past this are given back, once they have been quiet for a while. */
#define KEPT_BYTES (8 * KIB)
#define TRIM_AFTER_MS 1000

struct buffer {
  uint8_t *bytes;
  size_t length, touched;
};

static struct buffer received, request, replies;
static size_t sent_bytes;
static int in_fd = -1, out_fd = -1;
/* A serial port without an edge is always "ready", so the loop then waits on this for a change. */
static int changes_fd = -1;
static bool is_unplugged;
static bool has_session;
static uint8_t nonce[NONCE_BYTES];
static uint64_t trim_ms;

static uint8_t *extend(struct buffer *buffer, size_t bytes) {
  buffer->length += bytes;
  buffer->touched = max(buffer->touched, buffer->length);
  if (buffer->length > KEPT_BYTES) trim_ms = now_ms + TRIM_AFTER_MS;
  return buffer->bytes + buffer->length - bytes;
}

static void trim(struct buffer *buffer) {
  if (buffer->length > 0 || buffer->touched <= KEPT_BYTES) return;
  madvise(buffer->bytes, buffer->touched, MADV_DONTNEED);
  buffer->touched = 0;
}

static void end_session(void) {
  has_session = false;
  request.length = replies.length = sent_bytes = 0;
  forget_waiters();
}

static void hang_up(void) {
  end_session();
  received.length = 0;
  /* Nobody can open a stdin that has ended, so no edge could reach this sandbox again. */
  if (options.listen_fd < 0) _exit(0);
  close_fd(&in_fd);
  out_fd = -1;
}

static void take_frame(uint8_t kind, uint8_t *payload, size_t length) {
  const uint8_t *trailer = payload + length;
  if (kind == FRAME_HELLO) {
    end_session();
    if (length != NONCE_BYTES || memchr(trailer, 0, NONCE_BYTES) != NULL) return;
    if (memcmp(payload, trailer, NONCE_BYTES) != 0) return;
    has_session = true;
    is_clock_held = false;
    memcpy(nonce, payload, NONCE_BYTES);
    memcpy(extend(&replies, NONCE_BYTES), nonce, NONCE_BYTES);
    greet();
    return;
  }
  bool is_whole = has_session && memcmp(trailer, nonce, NONCE_BYTES) == 0;
  if (!is_whole || request.length + length > MAX_REQUEST_BYTES) return end_session();
  if (kind == FRAME_PART || request.length > 0) {
    memcpy(extend(&request, length), payload, length);
    if (kind == FRAME_PART) return;
    payload = request.bytes;
    length = request.length;
    request.length = 0;
  }
  /* A client that sends and never reads loses its session, before the queue can overflow. */
  if (replies.length > REPLY_BYTES - MIB || !handle_request(payload, length)) end_session();
}

static void take_frames(void) {
  uint8_t *at = received.bytes, *end = at + received.length;
  while (end - at >= 4) {
    size_t length = at[1] | at[2] << 8 | at[3] << 16;
    if (at[0] < FRAME_PART || at[0] > FRAME_HELLO || length > MAX_PAYLOAD_BYTES) {
      if (*at++ != 0) end_session();
      continue;
    }
    if ((size_t)(end - at) < 4 + length + NONCE_BYTES) break;
    take_frame(at[0], at + 4, length);
    at += 4 + length + NONCE_BYTES;
  }
  received.length = end - at;
  memmove(received.bytes, at, received.length);
}

static void receive(void *unused) {
  (void)unused;
  if (is_unplugged) epoll_wait(changes_fd, &(struct epoll_event){0}, 1, 0);
  is_unplugged = false;
  ssize_t count = read(in_fd, received.bytes + received.length, RECEIVE_BYTES - received.length);
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  /* The session stays: the next edge's first bytes can overtake the news that it has connected. */
  is_unplugged = count <= 0 && options.serial_fd >= 0;
  if (is_unplugged) return;
  if (count <= 0) return hang_up();
  extend(&received, count);
  /* A serial port gives one page for each read, which is too little for a whole turn. */
  while (options.serial_fd >= 0 && count == SERIAL_PAGE_BYTES) {
    count = read(in_fd, received.bytes + received.length, RECEIVE_BYTES - received.length);
    if (count > 0) extend(&received, count);
  }
  take_frames();
}

static void accept_connection(void *unused) {
  (void)unused;
  int fd = accept4(options.listen_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
  if (fd < 0) return;
  hang_up();
  in_fd = out_fd = fd;
}

static void only_wake(void *unused) { (void)unused; }

static void open_serial_port(void) {
  set_blocking(in_fd = out_fd = options.serial_fd, false);
  changes_fd = epoll_create1(EPOLL_CLOEXEC);
  struct epoll_event event = {.events = EPOLLIN | EPOLLOUT | EPOLLET};
  if (epoll_ctl(changes_fd, EPOLL_CTL_ADD, in_fd, &event) != 0) die("watch its port");
}

void open_channel(void) {
  /* A child reads its launch from the first two. */
  received.bytes = map_memory(RECEIVE_BYTES, true);
  request.bytes = map_memory(MAX_REQUEST_BYTES, true);
  replies.bytes = map_memory(REPLY_BYTES, false);
  if (!received.bytes || !request.bytes || !replies.bytes) die("map its buffers");
  if (options.listen_fd >= 0) return set_blocking(options.listen_fd, false);
  if (options.serial_fd >= 0) return open_serial_port();
  set_blocking(in_fd = STDIN_FILENO, false);
  set_blocking(out_fd = STDOUT_FILENO, false);
}

void watch_channel(void) {
  if (replies.length > 0 && !is_unplugged) watch(out_fd, POLLOUT, only_wake, NULL);
  if (in_fd >= 0) watch(is_unplugged ? changes_fd : in_fd, POLLIN, receive, NULL);
  if (options.listen_fd >= 0) watch(options.listen_fd, POLLIN, accept_connection, NULL);
  if (trim_ms == 0) return;
  if (now_ms < trim_ms && !is_clock_held) return wake_at(trim_ms);
  trim_ms = 0;
  trim(&received);
  trim(&request);
  trim(&replies);
}

bool has_room_for_page(void) { return replies.length < MAX_PAGE_BYTES; }

uint8_t *queue_reply(uint32_t id, enum refusal refusal, int error, size_t body_bytes) {
  if (replies.length + REPLY_HEADER_BYTES + body_bytes > REPLY_BYTES) abort();
  uint32_t header[3] = {body_bytes, id, refusal | (uint32_t)error << 16};
  memcpy(extend(&replies, sizeof header), header, sizeof header);
  return extend(&replies, body_bytes);
}

bool flush_replies(void) {
  if (replies.length == 0) return false;
  ssize_t count = write(out_fd, replies.bytes + sent_bytes, replies.length - sent_bytes);
  if (count < 0) {
    /* The other direction decides when to hang up, as it may still hold whole requests. */
    if (errno != EAGAIN && errno != EINTR) replies.length = sent_bytes = 0;
    return false;
  }
  sent_bytes += count;
  if (sent_bytes < replies.length) return false;
  bool was_full = !has_room_for_page();
  replies.length = sent_bytes = 0;
  return was_full;
}
