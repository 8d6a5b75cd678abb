// A sandbox's disk: a sparse copy of an empty ext4 file system, on a loop device.
#include "launcher.h"

#include <linux/loop.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/sysmacros.h>

enum { BLOCK_BYTES = 4096, ATTACH_TIMEOUT_MS = 20000, IDENTITY_BYTES = 64 };

static void copy_extent(int source, int disk, off_t from, off_t to) {
  static const char zeros[BLOCK_BYTES];
  char block[BLOCK_BYTES];
  for (; from < to; from += BLOCK_BYTES) {
    long length = must(pread(source, block, sizeof block, from), "read the disk's template");
    if (memcmp(block, zeros, (size_t)length) == 0) continue;
    if (must(pwrite(disk, block, (size_t)length, from), "write the disk") != length) {
      fail("cannot write the disk: the data folder is full");
    }
  }
}

int copy_template(const char *template, int box) {
  int source = (int)must(open(template, O_RDONLY | O_CLOEXEC), "open %s", template);
  int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
  int disk = (int)must(openat(box, "disk", flags, 0600), "create the disk");
  must(ftruncate(disk, must(lseek(source, 0, SEEK_END), "size the template")), "size the disk");
  for (off_t from = 0, to = 0; (from = lseek(source, to, SEEK_DATA)) >= 0;) {
    to = must(lseek(source, from, SEEK_HOLE), "find a hole in the disk's template");
    copy_extent(source, disk, from, to);
  }
  if (errno != ENXIO) must(-1, "find data in the disk's template");
  close(source);
  return disk;
}

static int open_control(void) {
  return (int)must(open("/dev/loop-control", O_RDWR | O_CLOEXEC), "open /dev/loop-control");
}

// By a device file of our own: in a container, /dev does not show the devices added later.
static int open_loop(int number) {
  char path[64], numbers[32];
  unsigned major_number, minor_number;
  snprintf(path, sizeof path, "/sys/block/loop%d/dev", number);
  if (read_text(AT_FDCWD, path, numbers, sizeof numbers) < 0) return -1;
  if (sscanf(numbers, "%u:%u", &major_number, &minor_number) != 2) fail("cannot parse %s", path);
  unlink("loop");
  must(mknod("loop", S_IFBLK | 0600, makedev(major_number, minor_number)), "make a device file");
  return open("loop", O_RDWR | O_CLOEXEC);
}

// Tells a device from every other that has had its number, before a reboot too.
static bool identify_loop(const char *number, char identity[IDENTITY_BYTES]) {
  char path[64], boot[40];
  struct stat status;
  snprintf(path, sizeof path, "/sys/block/loop%s", number);
  if (stat(path, &status) < 0) return false;
  if (read_text(AT_FDCWD, "/proc/sys/kernel/random/boot_id", boot, sizeof boot) <= 0) return false;
  snprintf(identity, IDENTITY_BYTES, "%.36s %llu", boot, (unsigned long long)status.st_ino);
  return true;
}

// A mark is a link that holds the device's identity. Only a device that we added gets one.
static void add_loop_if_absent(int control, int marks, int number) {
  if (ioctl(control, LOOP_CTL_ADD, (long)number) < 0) return;
  char name[16], identity[IDENTITY_BYTES];
  snprintf(name, sizeof name, "%d", number);
  if (!identify_loop(name, identity)) return;
  unlinkat(marks, name, 0);
  must(symlinkat(identity, marks, name), "note a device");
}

// With none free the kernel adds one and does not say so, and that one we could never remove. So
// we add the next one ahead of need, under a lock, as the kernel overlooks one that is half-added.
static int find_free_loop(int control, int marks) {
  flock(marks, LOCK_EX);
  int number = (int)must(ioctl(control, LOOP_CTL_GET_FREE), "find a free loop device");
  add_loop_if_absent(control, marks, number + 1);
  flock(marks, LOCK_UN);
  return number;
}

static int attach(int disk, int marks) {
  int control = open_control();
  // Without direct I/O the host would cache the disk a second time, outside the sandbox's limit.
  // The kernel does without it where the data folder's file system has none.
  struct loop_config config = {.fd = (uint32_t)disk,
                               .block_size = BLOCK_BYTES,
                               .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
  for (int64_t deadline_ms = now_ms() + ATTACH_TIMEOUT_MS;;) {
    int number = find_free_loop(control, marks);
    int loop = open_loop(number);
    if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0) {
      close(control);
      return loop;
    }
    // Another process may take or remove the device before we have it.
    bool is_race = errno == EBUSY || errno == ENXIO || errno == ENOENT || errno == ENODEV;
    // Before waiting: while we hold it open, its owner cannot clear it.
    if (is_race && loop >= 0) close(loop);
    if (!is_race || !wait_a_moment(deadline_ms)) must(-1, "attach loop device %d", number);
  }
}

void mount_disk(int disk, const char *target, int marks) {
  int loop = attach(disk, marks);
  // Not `discard`: without a journal it waits for each file, which slows `rm -r` several times.
  // No thread may fill in inode tables or read bitmaps ahead. Linux 5.13 added the last option.
  const char *newer = "noinit_itable,nobarrier,errors=continue,no_prefetch_block_bitmaps";
  const char *older = "noinit_itable,nobarrier,errors=continue";
  if (mount("loop", target, "ext4", MS_NODEV, newer) < 0) {
    must(mount("loop", target, "ext4", MS_NODEV, older), "mount the disk");
  }
  // From here the mount alone holds the device, which clears itself when the mount goes.
  close(loop);
  close(disk);
}

void remove_loop(int marks, const char *number) {
  char marked[IDENTITY_BYTES] = "", identity[IDENTITY_BYTES];
  bool is_ours = readlinkat(marks, number, marked, sizeof marked - 1) > 0 &&
                 identify_loop(number, identity) && strcmp(marked, identity) == 0;
  if (is_ours) {
    int control = open_control();
    // The kernel refuses to remove a device that is bound or open. That one keeps its mark.
    must(ioctl(control, LOOP_CTL_REMOVE, atol(number)), "remove loop device %s", number);
    close(control);
  }
  unlinkat(marks, number, 0);
}
