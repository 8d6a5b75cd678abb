// The descriptors and arguments that a container's first program is given.
#include "launcher.h"

#include <sys/socket.h>
#include <sys/un.h>

int open_folder(const char *path) {
  return (int)must(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), "open %s", path);
}

static int listen_in(int box, const char *name) {
  // By descriptor, since an address holds only 108 bytes.
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/%s", box, name);
  unlinkat(box, name, 0);
  int listener = (int)must(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket");
  must(bind(listener, (struct sockaddr *)&address, sizeof address), "bind the socket %s", name);
  must(listen(listener, 16), "listen");
  return listener;
}

// `hand` is s:NAME for a socket that listens in the box, d:PATH for a folder, w:PATH for a file.
static int open_hand(const char *hand, int box) {
  const char *path = hand + 2;
  if (hand[0] == 's') return listen_in(box, path);
  if (hand[0] == 'd') return open_folder(path);
  return (int)must(open(path, O_WRONLY | O_CLOEXEC), "open %s", path);
}

Handover open_handover(const Request *request, int box) {
  Handover handover = {.count = 0};
  FOR_FIELDS(hand, request, "hand") {
    if (handover.count == MAX_HANDED_FDS || strlen(hand) < 3) fail("cannot hand over %s", hand);
    handover.fds[handover.count++] = open_hand(hand, box);
  }
  return handover;
}

void hand_over(const Handover *handover) {
  // Out of the way first, since one of them may hold the number that another is to get.
  int copies[MAX_HANDED_FDS];
  for (int at = 0; at < handover->count; at++) {
    copies[at] = fcntl(handover->fds[at], F_DUPFD_CLOEXEC, 3 + handover->count);
    must(copies[at], "copy a descriptor");
  }
  for (int at = 0; at < handover->count; at++) must(dup2(copies[at], 3 + at), "move a descriptor");
}

void list_arguments(const Request *request, char **arguments) {
  int count = 0;
  FOR_FIELDS(argument, request, "argument") {
    if (count == MAX_ARGUMENTS) fail("too many arguments");
    arguments[count++] = (char *)argument;
  }
  if (count == 0) fail("the request names no program");
  arguments[count] = NULL;
}
