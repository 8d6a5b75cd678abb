/* The built-in program that writes a file or a folder to stdout as records. */
#include "child.h"

#include <dirent.h>
#include <search.h>

/* A file with several names, and the first of them that was packed. */
struct linked_file {
  dev_t device;
  ino_t inode;
  char path[];
};

static void *linked_files;
static const char *root;
static char path[PATH_MAX]; /* of the entry in hand, from the root */
static size_t buffered_bytes;

static _Noreturn void fail_here(void) {
  int error = errno;
  dprintf(STDERR_FILENO, "%s/", root);
  errno = error;
  fail(path);
}

static void flush(void) {
  if (!write_all(STDOUT_FILENO, copy_buffer, buffered_bytes)) fail("stdout");
  buffered_bytes = 0;
}

static void put(const void *bytes, size_t length) {
  if (buffered_bytes + length > COPY_BYTES) flush();
  memcpy(copy_buffer + buffered_bytes, bytes, length);
  buffered_bytes += length;
}

static void put_record(enum record_kind kind, const struct stat *file, const char *target) {
  struct record record = {
      .kind = kind,
      .mode = file->st_mode & 07777,
      .mtime_seconds = file->st_mtime < 0 ? 0 : file->st_mtime,
      .size = kind == RECORD_FILE ? file->st_size : 0,
      .path_bytes = strlen(path),
      .target_bytes = strlen(target),
  };
  put(&record, sizeof record);
  put(path, record.path_bytes);
  put(target, record.target_bytes);
}

static void put_file(int fd, const struct stat *file) {
  put_record(RECORD_FILE, file, "");
  for (uint64_t left = file->st_size; left > 0;) {
    if (buffered_bytes == COPY_BYTES) flush();
    size_t wanted = min(left, COPY_BYTES - buffered_bytes);
    ssize_t count = read(fd, copy_buffer + buffered_bytes, wanted);
    if (count < 0) fail_here();
    /* The file has shrunk since its size went out, so it is padded, as tar does. */
    if (count == 0) memset(copy_buffer + buffered_bytes, 0, count = wanted);
    buffered_bytes += count;
    left -= count;
  }
}

static int compare_files(const void *left, const void *right) {
  const struct linked_file *a = left, *b = right;
  if (a->device != b->device) return a->device < b->device ? -1 : 1;
  return a->inode == b->inode ? 0 : a->inode < b->inode ? -1 : 1;
}

/* NULL if this is the first. */
static const char *earlier_name(const struct stat *file) {
  if (file->st_nlink < 2) return NULL;
  struct linked_file *entry = malloc(sizeof *entry + strlen(path) + 1);
  if (entry == NULL) fail_here();
  entry->device = file->st_dev;
  entry->inode = file->st_ino;
  strcpy(entry->path, path);
  struct linked_file **found = tsearch(entry, &linked_files, compare_files);
  if (found == NULL) fail_here();
  if (*found == entry) return NULL;
  free(entry);
  return (*found)->path;
}

static void put_symlink(int folder_fd, const char *name, const struct stat *file) {
  static char target[PATH_MAX];
  ssize_t length = readlinkat(folder_fd, name, target, sizeof target - 1);
  if (length < 0) fail_here();
  target[length] = '\0';
  put_record(RECORD_SYMLINK, file, target);
}

static void put_folder(int fd, const struct stat *folder);

/* An entry that has been removed since the listing is passed over. */
static void put_entry(int folder_fd, const char *name) {
  struct stat file;
  if (fstatat(folder_fd, name, &file, AT_SYMLINK_NOFOLLOW) != 0) {
    if (errno != ENOENT) fail_here();
    return;
  }
  if (S_ISLNK(file.st_mode)) return put_symlink(folder_fd, name, &file);
  if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode)) return;
  int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
  if (fd < 0 && errno == ENOENT) return;
  if (fd < 0) fail_here();
  if (S_ISDIR(file.st_mode)) return put_folder(fd, &file);
  const char *earlier = earlier_name(&file);
  if (earlier != NULL) put_record(RECORD_HARD_LINK, &file, earlier);
  else put_file(fd, &file);
  close(fd);
}

static void put_folder(int fd, const struct stat *folder) {
  put_record(RECORD_FOLDER, folder, "");
  DIR *listing = fdopendir(fd);
  if (listing == NULL) fail_here();
  size_t length = strlen(path), room = sizeof path - length;
  for (struct dirent *entry; errno = 0, (entry = readdir(listing)) != NULL;) {
    const char *name = entry->d_name;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0) continue;
    errno = ENAMETOOLONG;
    if ((size_t)snprintf(path + length, room, length > 0 ? "/%s" : "%s", name) >= room) fail_here();
    put_entry(fd, name);
    path[length] = '\0';
  }
  if (errno != 0) fail_here();
  closedir(listing);
}

void pack(const char *given) {
  struct stat file;
  int fd = open(root = given, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (fd < 0 || fstat(fd, &file) != 0) refuse(CANNOT_OPEN);
  errno = EINVAL;
  if (!S_ISDIR(file.st_mode) && !S_ISREG(file.st_mode)) refuse(CANNOT_OPEN);
  report_running("");
  if (S_ISDIR(file.st_mode)) {
    put_folder(fd, &file);
  } else {
    const char *slash = strrchr(given, '/');
    snprintf(path, sizeof path, "%s", slash != NULL ? slash + 1 : given);
    root = slash != NULL ? strndup(given, slash - given) : ".";
    put_file(fd, &file);
  }
  put(&(struct record){.kind = RECORD_END}, sizeof(struct record));
  flush();
}
