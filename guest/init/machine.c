// A microVM's kernel and devices. A template's disks are placeholders, so no driver may look at a
// disk before the order to start.
#include "init.h"

#include <glob.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define BUS "/sys/bus/virtio"

enum { VIRTIO_BLOCK = 2, VIRTIO_PMEM = 27, MAX_DEVICES = 64, APPEAR_TIMEOUT_MS = 60000 };
// From vdb to vdz.
enum { MAX_LAYERS = 25 };

// A rootfs cannot be left by pivot_root, but a mount of it can.
static void remount_root(void) {
  mkdir("/again", 0755);
  must(mount("/", "/again", NULL, MS_BIND, NULL), "bind the root");
  must(chdir("/again"), "enter the root");
  must(mount(".", "/", NULL, MS_MOVE, NULL), "move the root");
  must(chroot(".") | chdir("/"), "change the root");
}

// Their names sort in the order of their dependencies.
static void load_modules(void) {
  glob_t found;
  if (glob("/modules/*", 0, NULL, &found)) return;
  for (size_t at = 0; at < found.gl_pathc; at++) {
    const char *path = found.gl_pathv[at];
    int module = (int)must(open(path, O_RDONLY | O_CLOEXEC), "open %s", path);
    // ENODEV is from one for a CPU that this is not.
    if (syscall(SYS_finit_module, module, "", 0) < 0 && errno != ENODEV) must(-1, "load %s", path);
    close(module);
    unlink(path);
    // The bus itself may be one of the modules.
    write_text(AT_FDCWD, BUS "/drivers_autoprobe", "0");
  }
  globfree(&found);
}

// Zero if there is no such device.
static long type_of(int device) {
  char path[64], text[16];
  snprintf(path, sizeof path, BUS "/devices/virtio%d/device", device);
  read_text(AT_FDCWD, path, text, sizeof text);
  return strtol(text, NULL, 16);
}

static int tell_bus(const char *file, int device) {
  char name[24];
  snprintf(name, sizeof name, "virtio%d", device);
  return write_text(AT_FDCWD, file, name);
}

static void probe(int device) {
  must(tell_bus(BUS "/drivers_probe", device), "probe virtio%d", device);
}

void boot(void) {
  umask(022);
  remount_root();
  mount_new("devtmpfs", "/dev", MS_NOSUID, NULL);
  mount_new("proc", "/proc", 0, NULL);
  mount_new("sysfs", "/sys", 0, NULL);
  mount_new("cgroup2", "/sys/fs/cgroup", 0, NULL);
  write_text(AT_FDCWD, BUS "/drivers_autoprobe", "0");
  load_modules();
  for (int device = 0, type; (type = (int)type_of(device)) != 0; device++) {
    // A driver that is built into the kernel has bound its disks already.
    if (type == VIRTIO_BLOCK) tell_bus(BUS "/drivers/virtio_blk/unbind", device);
    else if (type != VIRTIO_PMEM) probe(device);
  }
  // Pieces of 128 KiB, where by default only whole 2 MiB go back to the host.
  write_text(AT_FDCWD, "/sys/module/page_reporting/parameters/page_reporting_order", "5");
  // Free pages in a CPU's own list are never reported, and by default it may keep tens of MiB.
  write_text(AT_FDCWD, "/proc/sys/vm/percpu_pagelist_high_fraction", "256");
  // As on a large host, what fails is the use of too much memory, and not the asking for it.
  must(write_text(AT_FDCWD, "/proc/sys/vm/overcommit_memory", "1"), "allow overcommit");
  mount_new("tmpfs", "/empty", MS_RDONLY, "mode=555");
  // What is done here is done once for all copies of a template.
  raise_loopback();
  make_commands_cgroup();
}

// Binds the next device of this type after `*device`, and waits for `path` to appear.
static void bind_next(int type, int *device, const char *path) {
  do {
    if (++*device == MAX_DEVICES) fail("the machine has no device for %s", path);
  } while (type_of(*device) != type);
  probe(*device);
  int64_t deadline_ms = now_ms() + APPEAR_TIMEOUT_MS;
  for (int fd; (fd = open(path, O_RDONLY | O_CLOEXEC)) < 0 || close(fd) < 0;) {
    if (!wait_a_moment(deadline_ms)) must(-1, "open %s", path);
  }
}

void mount_disks(const Request *order) {
  int block = -1, pmem = -1;
  bind_next(VIRTIO_BLOCK, &block, "/dev/vda");
  must(mkdir("/store", 0700) | mkdir("/layers", 0700), "make mount points");
  const char *options = "noinit_itable,nobarrier,errors=continue,no_prefetch_block_bitmaps";
  must(mount("/dev/vda", "/store", "ext4", MS_NODEV, options), "mount the disk");

  bool is_pmem = strcmp(field(order, "layers-as"), "pmem") == 0;
  // These are not in the template. They are simply there when it wakes.
  if (is_pmem) write_text(AT_FDCWD, "/sys/bus/pci/rescan", "1");
  char targets[MAX_LAYERS][24];
  const char *lowers[MAX_LAYERS];
  int count = atoi(field(order, "layers"));
  if (count > MAX_LAYERS) fail("too many layers");
  for (int at = 0; at < count; at++) {
    char path[24], *target = targets[at];
    if (is_pmem) snprintf(path, sizeof path, "/dev/pmem%d", at);
    else snprintf(path, sizeof path, "/dev/vd%c", 'b' + at);
    bind_next(is_pmem ? VIRTIO_PMEM : VIRTIO_BLOCK, is_pmem ? &pmem : &block, path);
    snprintf(target, sizeof *targets, "/layers/%d", at);
    must(mkdir(target, 0700), "make %s", target);
    must(mount(path, target, "erofs", MS_RDONLY | MS_NODEV, is_pmem ? "dax=always" : NULL),
         "mount layer %d", at + 1);
    lowers[at] = target;
  }
  mkdir("/root", 0755);
  mount_root(lowers, count, "/store", "/root", field(order, "hostname"));
}
