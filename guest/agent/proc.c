/* The modes and owners of /proc's own files are the whole machine's, and `chmod -R /` finds them.
 * So they are mounted read-only, where the agent may mount. */
#include "agent.h"

#include <dirent.h>
#include <sys/mount.h>

#define OPEN_TREE 428
#define CLONE_TREE 1

/* A copy of /proc that stays writable, or -1. */
static int writable_fd = -1;

static void make_read_only(const char *mount_point) {
  unsigned long flags = MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;
  if (mount(NULL, mount_point, NULL, flags, NULL) != 0) die("make /proc read-only");
}

static void seal(const char *path) {
  if (mount(path, path, NULL, MS_BIND | MS_REC, NULL) != 0) die("bind a part of /proc");
  make_read_only(path);
}

/* Leaves processes' own folders writable, which debuggers and some runtimes want. */
static void seal_shared_parts(void) {
  DIR *proc = opendir("/proc");
  if (proc == NULL) die("open /proc");
  for (struct dirent *entry; (entry = readdir(proc)) != NULL;) {
    char path[sizeof entry->d_name + 8];
    snprintf(path, sizeof path, "/proc/%s", entry->d_name);
    bool is_shared = entry->d_type != DT_LNK && entry->d_name[0] > '9';
    struct stat file;
    /* What the runtime has masked is a device, which a mount without devices would break. */
    if (is_shared && stat(path, &file) == 0 && !S_ISCHR(file.st_mode)) seal(path);
  }
  closedir(proc);
  seal("/proc/1/oom_score_adj");
}

/* Sealing part by part takes some fifty mounts, which would be a tenth of a function call's cost. */
void seal_proc(void) {
  if (!options.seals_all_proc) return seal_shared_parts();
  writable_fd = syscall(OPEN_TREE, AT_FDCWD, "/proc", CLONE_TREE | O_CLOEXEC);
  if (writable_fd < 0) die("copy /proc");
  make_read_only("/proc");
}

bool raise_oom_score(void) {
  const char *path = writable_fd < 0 ? "/proc/self/oom_score_adj" : "self/oom_score_adj";
  int fd = openat(writable_fd, path, O_WRONLY);
  return fd >= 0 && write(fd, "1000", 4) == 4;
}
