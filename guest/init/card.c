// The network card. It has no address or route until the sandbox gets rules, so that until then a
// connection fails at once.
#include "init.h"

#include <arpa/inet.h>
#include <linux/openat2.h>
#include <net/if.h>
#include <net/route.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

// A full VM names its cards as it likes.
static struct ifreq find_card(const char *mac) {
  struct ifreq card = {0};
  struct if_nameindex *links = if_nameindex();
  for (struct if_nameindex *link = links; link && link->if_name; link++) {
    char path[64], text[32];
    snprintf(path, sizeof path, "/sys/class/net/%s/address", link->if_name);
    read_text(AT_FDCWD, path, text, sizeof text);
    if (strncmp(text, mac, strlen(mac)) != 0) continue;
    snprintf(card.ifr_name, sizeof card.ifr_name, "%s", link->if_name);
    break;
  }
  if (links) if_freenameindex(links);
  if (!card.ifr_name[0]) fail("no network card has the address %s; is virtio_net loaded?", mac);
  return card;
}

static struct sockaddr address_of(in_addr_t address) {
  union {
    struct sockaddr_in inet;
    struct sockaddr any;
  } both = {.inet = {.sin_family = AF_INET, .sin_addr = {address}}};
  return both.any;
}

// A plain file is written in place, since to unlink it would undo a mount that protects it.
static int open_resolver_file(int etc) {
  const char *name = "resolv.conf";
  struct stat status;
  bool is_plain = fstatat(etc, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
                  S_ISREG(status.st_mode) && status.st_nlink == 1;
  if (!is_plain && unlinkat(etc, name, 0) < 0 && errno != ENOENT) return -1;
  int flags = O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
  return openat(etc, name, flags | (is_plain ? O_TRUNC : O_EXCL), 0644);
}

// Commands may have run by now, so no link is followed. A root that can have no such file still
// gets its route.
static void name_resolver(const char *address) {
  struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  int etc = (int)syscall(SYS_openat2, AT_FDCWD, "/root/etc", &how, sizeof how);
  if (etc < 0) return;
  int file = open_resolver_file(etc);
  int result = file < 0 ? -1 : dprintf(file, "nameserver %s\n", address), cause = errno;
  close(file);
  close(etc);
  errno = cause;
  if (errno != EROFS && errno != EISDIR) must(result, "write /etc/resolv.conf");
}

void raise_card(const Request *order) {
  static int probe = -1;
  if (probe < 0) probe = (int)must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  struct ifreq card = find_card(field(order, "mac"));
  FOR_FIELDS(resolver, order, "resolver") name_resolver(resolver);
  // The link carries none, and its attempts would only wake the guest.
  char path[64];
  snprintf(path, sizeof path, "/proc/sys/net/ipv6/conf/%s/disable_ipv6", card.ifr_name);
  write_text(AT_FDCWD, path, "1");

  card.ifr_addr = address_of(inet_addr(field(order, "address")));
  must(ioctl(probe, SIOCSIFADDR, &card), "set the card's address");
  card.ifr_netmask = address_of(htonl(~0U << (32 - atoi(field(order, "prefix")))));
  must(ioctl(probe, SIOCSIFNETMASK, &card), "set the card's netmask");
  must(ioctl(probe, SIOCGIFFLAGS, &card), "look at the card");
  card.ifr_flags |= IFF_UP;
  must(ioctl(probe, SIOCSIFFLAGS, &card), "bring up the card");
  struct rtentry route = {.rt_dst = address_of(INADDR_ANY),
                          .rt_genmask = address_of(INADDR_ANY),
                          .rt_gateway = address_of(inet_addr(field(order, "router"))),
                          .rt_flags = RTF_UP | RTF_GATEWAY,
                          .rt_dev = card.ifr_name};
  if (ioctl(probe, SIOCADDRT, &route) < 0 && errno != EEXIST) must(-1, "add the default route");
}
