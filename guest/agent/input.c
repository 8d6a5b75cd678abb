/* The bytes that a command's stdin has yet to take. */
#include "agent.h"

#include <termios.h>

struct piece {
  struct piece *next;
  size_t length, taken;
  uint8_t bytes[];
};

size_t queued_input_bytes;

static void drop_first(struct input *input) {
  struct piece *piece = input->first;
  input->first = piece->next;
  queued_input_bytes -= sizeof *piece + piece->length;
  free(piece);
}

void close_input(struct input *input) {
  while (input->first != NULL) drop_first(input);
  close_fd(&input->fd);
}

static bool append(struct input *input, const uint8_t *bytes, size_t length) {
  struct piece *piece = malloc(sizeof *piece + length);
  if (piece == NULL) return false;
  *piece = (struct piece){.length = length};
  memcpy(piece->bytes, bytes, length);
  if (input->first == NULL) input->first = piece;
  else input->last->next = piece;
  input->last = piece;
  queued_input_bytes += sizeof *piece + length;
  return true;
}

static void feed(void *subject) {
  struct input *input = subject;
  while (input->first != NULL) {
    struct piece *piece = input->first;
    ssize_t count = write(input->fd, piece->bytes + piece->taken, piece->length - piece->taken);
    if (count < 0 && errno != EAGAIN) return close_input(input);
    if (count < 0) return;
    input->taken += count;
    piece->taken += count;
    if (piece->taken < piece->length) return;
    drop_first(input);
  }
  if (input->is_closing) close_input(input);
}

/* A terminal has no half-close. Its EOF character ends input only at the start of a line. */
static void type_eof(struct input *input) {
  struct termios modes;
  if (tcgetattr(input->fd, &modes) != 0) return;
  const uint8_t twice[] = {modes.c_cc[VEOF], modes.c_cc[VEOF]};
  append(input, twice, input->is_mid_line ? 2 : 1);
}

bool queue_input(struct input *input, const uint8_t *bytes, size_t length, bool closes) {
  if (input->fd >= 0 && length > 0) {
    if (!append(input, bytes, length)) return false;
    input->is_mid_line = bytes[length - 1] != '\n' && bytes[length - 1] != '\r';
  }
  input->accepted += length;
  if (closes && !input->is_closing && input->is_terminal) type_eof(input);
  input->is_closing |= closes;
  feed(input);
  return true;
}

void watch_input(struct input *input) {
  if (input->first != NULL) watch(input->fd, POLLOUT, feed, input);
}
