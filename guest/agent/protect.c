/* Makes paths read-only by mounts, which no command can undo. A mount point cannot be removed or
 * renamed, and no hard link leads out of a mount. The folders above it need nothing: they hold it,
 * so they are never empty, and an overlay without redirects renames no folder of its image. */
#include "agent.h"
#include "child.h"

#include <sys/mount.h>
#include <sys/statvfs.h>

#define MAX_LINKS 40

/* By descriptor, since mount would follow a link. */
static bool mount_on(const char *place, unsigned long flags) {
  char path[32];
  struct statvfs system;
  int fd = open(place, O_PATH | O_NOFOLLOW | O_CLOEXEC);
  snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
  bool has_worked = fd >= 0 && fstatvfs(fd, &system) == 0 &&
                    (system.f_flag & ST_RDONLY || privileged_mount(path, path, flags) == 0);
  close_fd(&fd);
  return has_worked;
}

static bool seal(const char *place) {
  return mount_on(place, MS_BIND | MS_REC) &&
         mount_on(place, MS_BIND | MS_REMOUNT | MS_RDONLY | MS_NODEV);
}

static bool fail_with(int error) {
  errno = error;
  return false;
}

/* Goes on from `place`, which has no link in it and is empty for the root. Seals each link. */
static bool follow(char place[PATH_MAX], char *path, dev_t root_device, int *links) {
  if (*path == '/') *place = '\0';
  for (const char *name; (name = strsep(&path, "/")) != NULL;) {
    size_t length = strlen(place), room = PATH_MAX - length;
    if (strcmp(name, "..") == 0 && length > 0) *strrchr(place, '/') = '\0';
    if (*name == '\0' || strcmp(name, ".") == 0 || strcmp(name, "..") == 0) continue;
    if ((size_t)snprintf(place + length, room, "/%s", name) >= room) return fail_with(ENAMETOOLONG);
    struct stat file;
    if (lstat(place, &file) != 0) return false;
    if (S_ISDIR(file.st_mode) && file.st_dev != root_device) return fail_with(EXDEV);
    if (!S_ISLNK(file.st_mode)) continue;
    if (++*links > MAX_LINKS) return fail_with(ELOOP);
    char target[PATH_MAX] = "";
    if (readlink(place, target, sizeof target - 1) < 0 || !seal(place)) return false;
    place[length] = '\0';
    if (!follow(place, target, root_device, links)) return false;
  }
  return true;
}

bool protect_path(const char *path) {
  char place[PATH_MAX] = "", names[PATH_MAX];
  struct stat root;
  int links = 0;
  if (snprintf(names, sizeof names, "%s", path) >= PATH_MAX) return fail_with(ENAMETOOLONG);
  if (stat("/", &root) != 0 || !follow(place, names, root.st_dev, &links)) return false;
  return *place != '\0' ? seal(place) : fail_with(EBUSY);
}

void protect(char **paths) {
  report_running("");
  for (int index = 0; paths[index] != NULL; index++) {
    if (protect_path(paths[index])) continue;
    int error = errno;
    dprintf(STDOUT_FILENO, "%d", index);
    _exit(error);
  }
  _exit(0);
}
