// The network namespace of a VMM, and the tap in it that leads to its guest.
#include "keeper.h"

#include <net/if.h>
#include <net/if_arp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

// After the C library's, whose definitions it then leaves out.
#include <linux/if_tun.h>

void enter_network(const char *path) {
  int namespace = (int)must(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
  struct stat theirs, ours;
  must(fstat(namespace, &theirs) | stat("/proc/self/ns/net", &ours), "look at %s", path);
  // Its process has ended, and another has the id.
  if (theirs.st_ino == ours.st_ino) fail("%s is no VM's network", path);
  must(setns(namespace, CLONE_NEWNET), "enter %s", path);
  close(namespace);
}

// It outlasts the VMM, with its address and routes, for as long as its namespace does.
static void set_up_tap(int tap, int probe, struct ifreq *link, const Request *settings) {
  must(ioctl(tap, TUNSETOWNER, atol(field(settings, "tap-owner"))), "give the tap to the VMM");
  must(ioctl(tap, TUNSETPERSIST, 1), "keep the tap");
  link->ifr_hwaddr.sa_family = ARPHRD_ETHER;
  const char *mac = field(settings, "tap-mac");
  for (int at = 0; at < 6; at++) {
    link->ifr_hwaddr.sa_data[at] = (char)strtol(mac + 3 * at, NULL, 16);
  }
  must(ioctl(probe, SIOCSIFHWADDR, link), "set the tap's hardware address");
  link->ifr_flags = IFF_UP | IFF_BROADCAST;
  must(ioctl(probe, SIOCSIFFLAGS, link), "bring up the tap");
}

int open_tap(const Request *settings) {
  const char *held = next_field(settings, "network", NULL);
  if (held) enter_network(held);
  else must(unshare(CLONE_NEWNET), "make a network namespace");
  // The kernel may have no IPv6.
  if (!held) write_text(AT_FDCWD, "/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");

  struct ifreq link = {0};
  snprintf(link.ifr_name, sizeof link.ifr_name, "%s", field(settings, "tap"));
  int probe = (int)must(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "make a socket");
  bool is_new = ioctl(probe, SIOCGIFINDEX, &link) < 0;
  int tap = (int)must(open("/dev/net/tun", O_RDWR | O_CLOEXEC), "open /dev/net/tun");
  link.ifr_flags = IFF_TAP | IFF_NO_PI | IFF_VNET_HDR;
  must(ioctl(tap, TUNSETIFF, &link), "open the tap");
  if (is_new) set_up_tap(tap, probe, &link, settings);
  close(probe);
  return tap;
}
