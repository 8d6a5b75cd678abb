/* Tells of changes in a folder until stdin ends. protocol.h has what it writes. */
#include "child.h"

#include <dirent.h>
#include <sys/inotify.h>

#define CHANGES (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)

static int inotify_fd;
static bool is_recursive;
/* The path of each folder, by the number of its watch. */
static char **folders;
static int folder_count;

static void put_event(const char *type, const char *path) {
  struct stat own;
  bool is_there = strcmp(type, "remove") != 0 && strcmp(type, "rename") != 0;
  is_there = is_there && lstat(path, &own) == 0;
  put_field(type);
  put_field(path);
  put_field(is_there ? "1" : "0");
  if (is_there) put_description(path, &own);
}

static char *joined(const char *folder, const char *name) {
  char *path;
  if (asprintf(&path, "%s/%s", strcmp(folder, "/") == 0 ? "" : folder, name) < 0) fail(folder);
  return path;
}

/* A new folder may have been filled before its watch began, so its content is told as new. */
static bool add(const char *path, bool is_new) {
  int number = inotify_add_watch(inotify_fd, path, CHANGES | IN_ONLYDIR | IN_EXCL_UNLINK);
  if (number < 0) return false;
  if (number >= folder_count) {
    if ((folders = realloc(folders, 2 * (number + 1) * sizeof *folders)) == NULL) return false;
    while (folder_count < 2 * (number + 1)) folders[folder_count++] = NULL;
  }
  free(folders[number]);
  folders[number] = strdup(path);
  DIR *listing = is_recursive ? opendir(path) : NULL;
  if (listing == NULL) return true;
  for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
    const char *name = entry->d_name;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || is_upload_name(name)) continue;
    char *child = joined(path, name);
    struct stat own;
    if (is_new) put_event("create", child);
    if (is_new && lstat(child, &own) == 0 && S_ISREG(own.st_mode) && own.st_size > 0) {
      put_event("write", child);
    }
    if (entry->d_type == DT_DIR && !add(child, is_new) && errno == ENOSPC) return false;
    free(child);
  }
  closedir(listing);
  return true;
}

static void drop_below(const char *path) {
  size_t length = strlen(path);
  for (int number = 0; number < folder_count; number++) {
    const char *folder = folders[number];
    if (folder == NULL || strncmp(folder, path, length) != 0) continue;
    if (folder[length] == '\0' || folder[length] == '/') inotify_rm_watch(inotify_fd, number);
  }
}

/* An upload is renamed into place. It is told as the write that it stands for. */
static bool is_upload(const struct inotify_event *event, const char *path) {
  static uint32_t cookie;
  static bool replaces;
  /* The kernel's name for a file that has none yet. */
  if (*event->name == '#' && event->mask & IN_ATTRIB && access(path, F_OK) != 0) return true;
  if (is_upload_name(event->name)) {
    if (event->mask & IN_MOVED_FROM) {
      cookie = event->cookie;
      replaces = strchr(event->name, *REPLACING_SUFFIX) != NULL;
    }
    return true;
  }
  if (!(event->mask & IN_MOVED_TO) || event->cookie != cookie) return false;
  if (!replaces) put_event("create", path);
  put_event("chmod", path);
  put_event("write", path);
  return true;
}

static void tell(const struct inotify_event *event) {
  uint32_t mask = event->mask;
  /* What came before is still told. */
  if (mask & IN_Q_OVERFLOW) exit(0);
  if (mask & IN_IGNORED) {
    free(folders[event->wd]);
    folders[event->wd] = NULL;
  }
  if (event->len == 0 || folders[event->wd] == NULL) return;
  char *path = joined(folders[event->wd], event->name);
  if (!is_upload(event, path)) {
    bool is_new = mask & (IN_CREATE | IN_MOVED_TO), is_folder = is_recursive && mask & IN_ISDIR;
    const char *type = mask & IN_MODIFY ? "write" : mask & IN_ATTRIB ? "chmod" : "remove";
    put_event(is_new ? "create" : mask & IN_MOVED_FROM ? "rename" : type, path);
    if (is_folder && mask & IN_MOVED_FROM) drop_below(path);
    if (is_folder && is_new && !add(path, true) && errno == ENOSPC) fail(path);
  }
  free(path);
}

/* False if there was nothing to read. */
static bool tell_some(void) {
  static _Alignas(struct inotify_event) char events[64 * KIB];
  ssize_t length = read(inotify_fd, events, sizeof events);
  for (ssize_t at = 0; at < length;) {
    const struct inotify_event *event = (const struct inotify_event *)(events + at);
    tell(event);
    at += sizeof *event + event->len;
  }
  return length > 0;
}

void watch_folder(const char *path, bool with_subfolders) {
  is_recursive = with_subfolders;
  inotify_fd = inotify_init1(IN_NONBLOCK);
  if (inotify_fd < 0 || !add(path, false)) refuse(CANNOT_OPEN);
  report_running("");
  for (;;) {
    struct pollfd needs[2] = {{inotify_fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    if (poll(needs, 2, -1) < 0) continue;
    char asked;
    if (needs[1].revents == 0) {
      tell_some();
    } else {
      if (read(STDIN_FILENO, &asked, 1) != 1) _exit(0);
      /* Bounded, as a folder may never come to rest. */
      for (int reads = 0; reads < 64 && tell_some();) reads++;
      put_field("caught-up");
    }
    if (fflush(stdout) != 0) fail("stdout");
  }
}
