// A sandbox's root: an overlay on an image, of which nothing is trusted.
#include "protect.h"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/syscall.h>

// `serviceAddress` of src/runtime/network/addresses.ts.
#define SERVICE_ADDRESS "198.18.0.1"
// Where guest/agent/shell.c looks.
#define SHELLS_FOLDER ".dsec-shell"

// A link or a file in its place would send the mount elsewhere, or fail it.
static void ensure_mount_point(int root, const char *name) {
  struct stat status;
  if (fstatat(root, name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
    if (S_ISDIR(status.st_mode)) return;
    must(unlinkat(root, name, 0), "replace the image's /%s", name);
  }
  must(mkdirat(root, name, 0755), "make /%s", name);
}

// An image in which the name is a folder still starts.
static void replace_file(int etc, const char *name, const char *prefix, const char *value) {
  if (unlinkat(etc, name, 0) < 0 && errno == EISDIR) return;
  int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
  int file = (int)must(openat(etc, name, flags, 0644), "create /etc/%s", name);
  must(dprintf(file, "%s%s\n", prefix, value), "write /etc/%s", name);
  close(file);
}

// Unlike a folder of the image, one of ours could be renamed, with the protected files in it.
static void ensure_etc(int root, const char *target) {
  if (mkdirat(root, "etc", 0755) < 0) return;
  char etc[64];
  snprintf(etc, sizeof etc, "%s/etc", target);
  must(mount(etc, etc, NULL, MS_BIND, NULL), "bind /etc");
}

static void write_hosts(int root, const char *hostname) {
  struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC,
                         .resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS};
  int etc = (int)syscall(SYS_openat2, root, "etc", &how, sizeof how);
  // An image whose /etc leads to no folder still starts.
  if (etc < 0 && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) return;
  must(etc, "open /etc");
  replace_file(etc, "hosts",
               "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t",
               hostname);
  replace_file(etc, "hostname", "", hostname);
  replace_file(etc, "resolv.conf", "nameserver ", SERVICE_ADDRESS);
  if (symlinkat("/proc/mounts", etc, "mtab") < 0 && errno != EEXIST) must(-1, "link /etc/mtab");
  close(etc);
}

static void make_upper(const char *upper, const char *lowest) {
  struct stat status;
  must(stat(lowest, &status), "read the mode of the image's root");
  must(mkdir(upper, 0700), "make the overlay's upper folder");
  must(chown(upper, status.st_uid, status.st_gid), "set the root's owner");
  must(chmod(upper, status.st_mode & 07777), "set the root's mode");
}

// Topmost first. The kernel refuses a folder twice, and the topmost hides all of a lower copy.
static int open_lowers(const char *const *lowers, int count, int *folders) {
  struct stat kept[MAX_LOWERS];
  int kept_count = 0;
  for (int at = count - 1; at >= 0; at--) {
    int flags = O_PATH | O_DIRECTORY | O_CLOEXEC;
    int folder = (int)must(open(lowers[at], flags), "open the image %s", lowers[at]);
    struct stat *own = &kept[kept_count], *same = kept;
    must(fstat(folder, own), "look at the image %s", lowers[at]);
    while (same->st_dev != own->st_dev || same->st_ino != own->st_ino) same++;
    if (same == own) folders[kept_count++] = folder;
    else close(folder);
  }
  return kept_count;
}

void mount_root(const char *const *lowers, int count, const char *store, const char *target,
                const char *hostname) {
  if (count < 1 || count > MAX_LOWERS) fail("a root has from 1 to %d layers", MAX_LOWERS);
  // The kernel takes a page of options, which holds MAX_LOWERS of these paths.
  char upper[64], work[64], options[4096] = "lowerdir";
  snprintf(upper, sizeof upper, "%s/upper", store);
  snprintf(work, sizeof work, "%s/work", store);
  must(mkdir(work, 0700), "make the overlay's work folder");
  make_upper(upper, lowers[0]);
  // By descriptor, since a path among the options could not hold a comma or a colon.
  int folders[MAX_LOWERS];
  count = open_lowers(lowers, count, folders);
  char *end = options + strlen(options);
  for (int at = 0; at < count; at++) {
    end += sprintf(end, "%c/proc/self/fd/%d", at == 0 ? '=' : ':', folders[at]);
  }
  // With no redirects and no metacopy the upper folder holds all of a change, as an OCI layer must.
  // Volatile (Linux 5.10) skips every sync: no sandbox outlives a crash of its machine.
  sprintf(end, ",upperdir=%s,workdir=%s,index=off,metacopy=off,redirect_dir=off,volatile", upper,
          work);
  if (mount("overlay", target, "overlay", MS_NODEV, options) < 0) {
    *strrchr(options, ',') = '\0';
    must(mount("overlay", target, "overlay", MS_NODEV, options), "mount the overlay");
  }

  int root = (int)must(open(target, O_PATH | O_DIRECTORY | O_CLOEXEC), "open the new root");
  ensure_mount_point(root, "proc");
  ensure_mount_point(root, "dev");
  ensure_mount_point(root, "sys");
  ensure_mount_point(root, SHELLS_FOLDER);
  show_shells(folders, count, target, SHELLS_FOLDER);
  for (int at = 0; at < count; at++) close(folders[at]);
  ensure_etc(root, target);
  write_hosts(root, hostname);
  close(root);
}
