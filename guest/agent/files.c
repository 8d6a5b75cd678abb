/* The built-in programs read-file and write-file. */
#include "child.h"

#include <sys/mman.h>

#define MAX_LINKS 40

uint8_t copy_buffer[COPY_BYTES];

bool write_all(int fd, const void *bytes, size_t length) {
  for (const uint8_t *at = bytes; length > 0;) {
    ssize_t count = write(fd, at, length);
    if (count < 0) return false;
    at += count;
    length -= count;
  }
  return true;
}

static bool copy(int from, int to) {
  for (;;) {
    ssize_t count = read(from, copy_buffer, COPY_BYTES);
    if (count <= 0) return count == 0;
    if (!write_all(to, copy_buffer, count)) return false;
  }
}

static bool make_prefix(const char *path, size_t length, const struct user *owner) {
  char folder[PATH_MAX];
  errno = ENAMETOOLONG;
  if (length >= sizeof folder) return false;
  *(char *)mempcpy(folder, path, length) = '\0';
  if (length == 0 || access(folder, F_OK) == 0) return true;
  for (size_t end = 1; end <= length; end++) {
    if (end < length && path[end] != '/') continue;
    folder[end] = '\0';
    if (mkdir(folder, 0755) != 0) {
      if (errno != EEXIST) return false;
    } else if (owner != NULL && lchown(folder, owner->uid, owner->gid) != 0) {
      return false;
    }
    folder[end] = path[end];
  }
  return true;
}

bool make_folders(const char *path, const struct user *owner) {
  return make_prefix(path, strlen(path), owner);
}

bool is_upload_name(const char *name) {
  return strncmp(name, UPLOAD_PREFIX, strlen(UPLOAD_PREFIX)) == 0;
}

bool make_parents(const char *path, const struct user *owner) {
  const char *slash = strrchr(path, '/');
  return slash == NULL || make_prefix(path, slash - path, owner);
}

void read_file(const char *path) {
  struct stat file;
  /* Without waiting for a FIFO's writer, so that the start is always answered. */
  int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (fd < 0 || fstat(fd, &file) != 0) refuse(CANNOT_OPEN);
  errno = EISDIR;
  if (S_ISDIR(file.st_mode)) refuse(CANNOT_OPEN);
  set_blocking(fd, true);
  report_running("");
  if (!copy(fd, STDOUT_FILENO)) fail(path);
}

/* Moves into the folder of the file that the path leads to, and returns that file's name. */
static const char *enter_folder_of(const char *path, const struct user *owner) {
  char *name = strdup(path);
  for (int links = 0; name != NULL && links < MAX_LINKS; links++) {
    char *slash = strrchr(name, '/'), target[PATH_MAX];
    errno = *name == '\0' ? ENOENT : EISDIR;
    bool is_named = *(slash != NULL ? slash + 1 : name) != '\0';
    if (!is_named || !make_parents(name, owner)) refuse(CANNOT_OPEN);
    if (slash != NULL) {
      *slash = '\0';
      if (chdir(slash == name ? "/" : name) != 0) refuse(CANNOT_OPEN);
      name = slash + 1;
    }
    ssize_t length = readlink(name, target, sizeof target);
    if (length < 0) return name;
    name = strndup(target, length);
  }
  errno = ELOOP;
  refuse(CANNOT_OPEN);
}

struct upload {
  int fd;
  bool is_named; /* it is already in the folder, under `name` */
  bool is_in_memory;
  char name[32];
};

static void open_upload(struct upload *upload, bool has_old_file) {
  upload->fd = open(".", O_TMPFILE | O_RDWR, 0600);
  /* Overlays have O_TMPFILE only from Linux 6.10. The agent removes what a kill leaves of this. */
  if (upload->fd < 0 && errno == EOPNOTSUPP) {
    upload->fd = open(upload->name, O_CREAT | O_EXCL | O_RDWR, 0600);
    upload->is_named = upload->fd >= 0;
  }
  /* A file can be writable though its folder is not. */
  if (upload->fd < 0 && has_old_file && errno != ENOSPC && errno != EDQUOT) {
    upload->fd = memfd_create("upload", 0);
    upload->is_in_memory = true;
  }
  if (upload->fd < 0) refuse(CANNOT_OPEN);
}

static bool rename_into_place(struct upload *upload, const char *name, mode_t mode) {
  char link[32];
  snprintf(link, sizeof link, "/proc/self/fd/%d", upload->fd);
  if (fchmod(upload->fd, mode) != 0) return false;
  if (!upload->is_named) {
    if (linkat(AT_FDCWD, link, AT_FDCWD, upload->name, AT_SYMLINK_FOLLOW) != 0) return false;
    upload->is_named = true;
  }
  return rename(upload->name, name) == 0;
}

/* For a file that cannot be replaced: a mount, or another user's. */
static bool copy_into_place(const struct upload *upload, int old_fd, uint32_t mode) {
  if (upload->is_named) unlink(upload->name);
  return ftruncate(old_fd, 0) == 0 && lseek(upload->fd, 0, SEEK_SET) == 0 &&
         copy(upload->fd, old_fd) && (mode == NO_MODE || fchmod(old_fd, mode) == 0);
}

void write_file(const char *path, uint32_t mode, uint32_t number, const struct user *owner) {
  struct stat old;
  int old_fd = open(path, O_WRONLY | O_NONBLOCK | O_NOCTTY);
  /* A running program cannot be opened for writing, but it can be replaced. */
  bool has_old_file = old_fd >= 0 || errno == ETXTBSY;
  if (has_old_file ? stat(path, &old) != 0 : errno != ENOENT) refuse(CANNOT_OPEN);
  if (has_old_file && !S_ISREG(old.st_mode)) {
    set_blocking(old_fd, true);
    report_running("");
    if (!copy(STDIN_FILENO, old_fd)) fail(path);
    return;
  }

  const char *name = enter_folder_of(path, owner);
  struct upload upload = {0};
  char folder[PATH_MAX];
  const char *suffix = has_old_file ? REPLACING_SUFFIX : "";
  snprintf(upload.name, sizeof upload.name, UPLOAD_PREFIX "%u%s", number, suffix);
  open_upload(&upload, has_old_file);
  report_running(getcwd(folder, sizeof folder) != NULL ? folder : "");
  if (!copy(STDIN_FILENO, upload.fd)) fail(path);

  mode_t new_mode = mode != NO_MODE ? mode : has_old_file ? old.st_mode & 07777 : 0644;
  bool can_replace =
      !upload.is_in_memory && (!has_old_file || fchown(upload.fd, old.st_uid, old.st_gid) == 0);
  if (owner != NULL && fchown(upload.fd, owner->uid, owner->gid) != 0) fail(path);
  if (can_replace && rename_into_place(&upload, name, new_mode)) return;
  if (old_fd < 0 || (can_replace && errno != EBUSY)) fail(path);
  if (!copy_into_place(&upload, old_fd, mode)) fail(path);
}
