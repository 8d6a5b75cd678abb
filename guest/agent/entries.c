/* The built-in program that lists, makes, moves and removes. protocol.h has what it writes. */
#include "child.h"

#include <dirent.h>
#include <ftw.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#define MAX_ATTRIBUTE_BYTES (64 * KIB)
#define MAX_OPEN_FOLDERS 64

void put_field(const char *text) { fwrite(text, 1, strlen(text) + 1, stdout); }

static void put_number(long long value) { printf("%lld%c", value, '\0'); }

/* Of those that users may set, and that are text. An empty name ends them. */
static void put_attributes(const char *path) {
  static char names[MAX_ATTRIBUTE_BYTES], value[MAX_ATTRIBUTE_BYTES + 1];
  ssize_t length = listxattr(path, names, sizeof names);
  for (char *name = names; name < names + length; name += strlen(name) + 1) {
    ssize_t bytes = strncmp(name, "user.", 5) == 0 ? getxattr(path, name, value, sizeof names) : -1;
    if (bytes < 0 || memchr(value, '\0', bytes) != NULL) continue;
    value[bytes] = '\0';
    put_field(name);
    put_field(value);
  }
  put_field("");
}

void put_description(const char *path, const struct stat *own) {
  char target[PATH_MAX] = "";
  struct stat followed = {0};
  if (S_ISLNK(own->st_mode)) {
    if (stat(path, &followed) != 0 || realpath(path, target) == NULL) {
      followed.st_mode = 0;
      ssize_t length = readlink(path, target, sizeof target - 1);
      target[length < 0 ? 0 : length] = '\0';
    }
  }
  put_field(path);
  put_number(own->st_mode);
  put_number(followed.st_mode);
  put_number(own->st_size);
  put_number(own->st_mtim.tv_sec * 1000LL + own->st_mtim.tv_nsec / 1000000);
  put_field(name_of_id(false, own->st_uid));
  put_field(name_of_id(true, own->st_gid));
  put_field(target);
  put_attributes(path);
}

static void describe(const char *path) {
  struct stat own;
  if (lstat(path, &own) != 0) fail(path);
  put_description(path, &own);
}

/* What goes or cannot be opened further down is passed over, as much of /proc would be. */
static bool list(const char *path, unsigned long depth) {
  DIR *listing = opendir(path);
  if (listing == NULL) return false;
  for (struct dirent *entry; (entry = readdir(listing)) != NULL;) {
    if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0) continue;
    char *child;
    struct stat own;
    if (asprintf(&child, "%s/%s", strcmp(path, "/") == 0 ? "" : path, entry->d_name) < 0) fail(path);
    if (lstat(child, &own) == 0) {
      put_description(child, &own);
      if (depth > 1 && S_ISDIR(own.st_mode)) list(child, depth - 1);
    }
    free(child);
  }
  closedir(listing);
  return true;
}

static bool make_folder(const char *path, const struct user *owner) {
  struct stat old;
  if (stat(path, &old) != 0) {
    if (!make_folders(path, owner)) fail(path);
    return true;
  }
  errno = ENOTDIR;
  if (!S_ISDIR(old.st_mode)) fail(path);
  return false;
}

/* An overlay renames no folder of its image, and no file system renames into another. */
static bool move_by_copying(char *from, char *to) {
  struct stat old;
  if (lstat(to, &old) == 0 && S_ISDIR(old.st_mode) && rmdir(to) != 0) return false;
  int status;
  pid_t pid = fork();
  if (pid == 0) run_program((char *[]){"mv", "-f", from, to, NULL}, (char *[]){NULL});
  bool has_worked = pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
  errno = EXDEV;
  return has_worked;
}

static bool move(char *from, char *to, const struct user *owner) {
  struct stat own;
  if (lstat(from, &own) != 0) fail(from);
  if (!make_parents(to, owner)) fail(to);
  if (rename(from, to) != 0 && (errno != EXDEV || !move_by_copying(from, to))) fail(to);
  return true;
}

static int remove_one(const char *path, const struct stat *own, int kind, struct FTW *walk) {
  (void)own, (void)kind, (void)walk;
  if (remove(path) != 0 && errno != ENOENT) fail(path);
  return 0;
}

static bool remove_all(const char *path) {
  if (remove(path) == 0) return true;
  if (errno == ENOENT) return false;
  if (errno != ENOTEMPTY || nftw(path, remove_one, MAX_OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS) != 0) {
    fail(path);
  }
  return true;
}

static bool set_attributes(const char *path, char **pairs) {
  for (; pairs[0] != NULL && pairs[1] != NULL; pairs += 2) {
    if (setxattr(path, pairs[0], pairs[1], strlen(pairs[1]), 0) != 0) fail(path);
  }
  return true;
}

static void put_surroundings(const struct user *user) {
  struct statvfs disk;
  if (statvfs("/", &disk) != 0) fail("/");
  put_field(name_of_id(false, user->uid));
  put_field(access(user->home, F_OK) == 0 ? user->home : "/");
  put_number(access("/bin/bash", X_OK) == 0);
  put_number((long long)(disk.f_blocks - disk.f_bfree) * disk.f_frsize);
  put_number((long long)disk.f_blocks * disk.f_frsize);
}

static void change(const char *action, char *path, char **rest, const struct user *owner) {
  if (strcmp(action, "remove") == 0) return put_number(remove_all(path));
  bool is_move = strcmp(action, "move") == 0;
  if (is_move) put_number(move(path, rest[0], owner));
  else if (strcmp(action, "make-folder") == 0) put_number(make_folder(path, owner));
  else put_number(set_attributes(path, rest));
  describe(is_move ? rest[0] : path);
}

void serve_entries(char **words, const struct user *user) {
  char *action = words[0], *path = words[1], **rest = words + 3;
  const struct user *owner = find_owner(words[2]);
  if (strcmp(action, "watch") == 0) watch_folder(path, *rest[0] == '1');
  report_running("");
  if (strcmp(action, "surroundings") == 0) {
    put_surroundings(user);
  } else if (strcmp(action, "list") == 0) {
    unsigned long depth = strtoul(rest[0], NULL, 10);
    if (depth == 0) describe(path);
    else if (!list(path, depth)) fail(path);
  } else {
    change(action, path, rest, owner);
  }
  if (fflush(stdout) != 0) fail("stdout");
}
