/* The built-in program that makes, in a folder, what the records on stdin describe. It has only the
 * user's rights inside the sandbox, so a link leads nowhere that a command could not go. */
#include "child.h"

/* A folder gets its mode and time last, as filling it needs the one and changes the other. */
struct folder {
  struct folder *earlier;
  struct record record;
  char path[];
};

static struct folder *latest_folder;
static const struct user *owner;
static const uint8_t *buffer = copy_buffer;
static size_t buffer_start, buffer_end;

static bool is_given(void) { return buffer != copy_buffer; }

static _Noreturn void give_up(const char *subject) {
  if (is_given()) refuse(CANNOT_OPEN);
  fail(subject);
}

/* Up to `wanted` bytes, and at least one. */
static const uint8_t *take_some(uint64_t wanted, size_t *count) {
  if (buffer_start == buffer_end) {
    ssize_t filled = is_given() ? 0 : read(STDIN_FILENO, copy_buffer, COPY_BYTES);
    if (filled == 0) errno = EBADMSG;
    if (filled <= 0) give_up("the records end too soon");
    buffer_start = 0;
    buffer_end = filled;
  }
  *count = min(wanted, buffer_end - buffer_start);
  buffer_start += *count;
  return buffer + buffer_start - *count;
}

static void take(void *to, size_t length) {
  for (size_t count; length > 0; length -= count) {
    const uint8_t *from = take_some(length, &count);
    to = mempcpy(to, from, count);
  }
}

static void take_path(char path[PATH_MAX], uint32_t length) {
  errno = ENAMETOOLONG;
  if (length >= PATH_MAX) give_up("a record's path");
  take(path, length);
  path[length] = '\0';
}

static bool set_time(const char *path, const struct record *record) {
  struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = record->mtime_seconds}};
  return utimensat(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0;
}

static void make_folder(const char *path, const struct record *record) {
  struct stat old;
  /* A link to a folder serves as that folder, as /bin does in many images. */
  if (stat(path, &old) != 0 || !S_ISDIR(old.st_mode)) {
    unlink(path);
    if (!make_folders(path, owner)) give_up(path);
  }
  struct folder *folder = malloc(sizeof *folder + strlen(path) + 1);
  if (folder == NULL) give_up(path);
  folder->earlier = latest_folder;
  folder->record = *record;
  strcpy(folder->path, path);
  latest_folder = folder;
}

/* Returns a descriptor for a file, zero for a link, or -1. */
static int create(const char *path, const char *target, uint32_t kind) {
  if (kind == RECORD_SYMLINK) return symlink(target, path);
  if (kind == RECORD_HARD_LINK) return link(target, path);
  return open(path, O_CREAT | O_EXCL | O_WRONLY, 0600);
}

static void make_entry(const char *path, const char *target, const struct record *record) {
  if (record->kind == RECORD_HARD_LINK && strcmp(path, target) == 0) return;
  int fd = create(path, target, record->kind);
  if (fd < 0 && (errno == EEXIST ? !unlink(path) : errno == ENOENT && make_parents(path, owner))) {
    fd = create(path, target, record->kind);
  }
  // A hard link's file has its owner, and another chown would clear its setuid bit.
  bool needs_owner = owner != NULL && record->kind != RECORD_HARD_LINK;
  if (fd < 0 || (needs_owner && lchown(path, owner->uid, owner->gid) != 0)) give_up(path);
  if (record->kind == RECORD_FILE) {
    size_t count;
    for (uint64_t left = record->size; left > 0; left -= count) {
      const uint8_t *bytes = take_some(left, &count);
      if (!write_all(fd, bytes, count)) give_up(path);
    }
    if (fchmod(fd, record->mode & 07777) != 0 || close(fd) != 0) give_up(path);
  }
  if (record->kind != RECORD_HARD_LINK && !set_time(path, record)) give_up(path);
}

static void take_records(bool is_root_new) {
  for (;;) {
    struct record record;
    char path[PATH_MAX], target[PATH_MAX];
    take(&record, sizeof record);
    if (record.kind == RECORD_END) break;
    errno = EBADMSG;
    if (record.kind < RECORD_FOLDER || record.kind > RECORD_END) give_up("a record's kind");
    take_path(path, record.path_bytes);
    take_path(target, record.target_bytes);
    if (record.kind != RECORD_FOLDER) make_entry(path, target, &record);
    else if (*path != '\0') make_folder(path, &record);
    else if (is_root_new) make_folder(".", &record);
  }
  for (const struct folder *folder = latest_folder; folder != NULL; folder = folder->earlier) {
    bool is_set = set_time(folder->path, &folder->record) &&
                  chmod(folder->path, folder->record.mode & 07777) == 0;
    /* Another user's folder can be filled, but not changed. */
    if (!is_set && errno != EPERM) give_up(folder->path);
  }
}

void unpack(const char *root, const struct user *given_owner) {
  owner = given_owner;
  /* A folder that was there keeps its mode: unpacking into /tmp must not close it to others. */
  bool is_root_new = access(root, F_OK) != 0;
  if (!make_folders(root, owner) || chdir(root) != 0) refuse(CANNOT_OPEN);
  report_running("");
  take_records(is_root_new);
}

void unpack_given(const uint8_t *records, size_t length) {
  buffer = records;
  buffer_end = length;
  take_records(false);
}
