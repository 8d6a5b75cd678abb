// Binds the shells' files straight from the image's layers, where no write to the overlay reaches.
// Only these files: a view of the whole image would bring back what a task's setup has deleted.
#include "protect.h"

#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#ifdef __x86_64__
#define TRIPLE "x86_64-linux-gnu"
#else
#define TRIPLE "aarch64-linux-gnu"
#endif
#define LIBRARY_FOLDERS \
  "/lib/" TRIPLE ":/usr/lib/" TRIPLE ":/lib64:/usr/lib64:/lib:/usr/lib:/usr/local/lib"

enum { MAX_LIBRARIES = 32, MAX_SEARCHED_BYTES = 4 << 20 };
static const unsigned long SEALED = MS_REMOUNT | MS_BIND | MS_RDONLY | MS_NOSUID | MS_NODEV;

typedef struct {
  const int *lowers;
  int lower_count, root, shown, library_count;
  size_t root_path_length;
  char shown_path[128];
} Stage;

typedef struct {
  char text[32];
} FdPath;

static FdPath path_of(int fd) {
  FdPath path;
  snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
  return path;
}

// Negative unless it is a plain file. Nothing else is ever opened, as it may be a device.
static int find_file(int folder, const char *path, uint64_t resolve) {
  struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT | resolve};
  int file, tries = 0;
  // Any rename or mount on the machine can disturb a lookup that passes "..".
  do file = (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
  while (file < 0 && errno == EAGAIN && ++tries < 100);
  if (file < 0 && errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != ENAMETOOLONG) {
    must(-1, "look for the image's %.200s", path);
  }
  struct stat status;
  if (file < 0 || (fstat(file, &status) == 0 && S_ISREG(status.st_mode))) return file;
  close(file);
  return -1;
}

// The overlay follows the links. The topmost layer that has the path they lead to holds the file.
static int open_original(const Stage *stage, const char *path) {
  int merged = find_file(stage->root, path, RESOLVE_NO_MAGICLINKS), found = -1;
  if (merged < 0) return -1;
  char real[PATH_MAX] = "";
  long length = readlink(path_of(merged).text, real, sizeof real - 1);
  close(merged);
  if (length <= (long)stage->root_path_length) return -1;
  for (int at = 0; at < stage->lower_count && found < 0; at++) {
    found = find_file(stage->lowers[at], real + stage->root_path_length, RESOLVE_NO_SYMLINKS);
  }
  if (found < 0) return -1;
  int file = (int)must(open(path_of(found).text, O_RDONLY | O_CLOEXEC), "open %.200s", path);
  close(found);
  return file;
}

// Closes the file.
static void show(const Stage *stage, int file, const char *name) {
  char target[PATH_MAX];
  snprintf(target, sizeof target, "%s/%s", stage->shown_path, name);
  must(mknodat(stage->shown, name, S_IFREG, 0), "make a place for %s", name);
  must(mount(path_of(file).text, target, NULL, MS_BIND, NULL), "bind %s", name);
  must(mount(NULL, target, NULL, SEALED, NULL), "make %s read-only", name);
  close(file);
}

// Gives the first file of that name that this machine can load, and what it needs in turn.
static int search(const Stage *stage, const char *folders, const char *name, Linkage *linkage) {
  for (const char *folder = folders; *folder != '\0'; folder += *folder == ':') {
    int length = (int)strcspn(folder, ":");
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%.*s/%s", length, folder, name);
    int file = *folder == '/' ? open_original(stage, path) : -1;
    if (file >= 0 && read_linkage(file, linkage)) return file;
    if (file >= 0) close(file);
    folder += length;
  }
  return -1;
}

static bool is_shown(const Stage *stage, const char *name) {
  return faccessat(stage->shown, name, F_OK, 0) == 0;
}

// One that is not found is left to the loader, which looks for it in the sandbox's own files.
static void show_libraries(Stage *stage, const Linkage *user) {
  for (int at = 0; at < user->needed_count && stage->library_count < MAX_LIBRARIES; at++) {
    const char *name = user->needed[at];
    char place[NAME_MAX + 8];
    snprintf(place, sizeof place, "lib/%.*s", NAME_MAX, name);
    if (strchr(name, '/') || is_shown(stage, place)) continue;
    Linkage linkage;
    int file = search(stage, user->run_path, name, &linkage);
    if (file < 0) file = search(stage, LIBRARY_FOLDERS, name, &linkage);
    if (file < 0) continue;
    stage->library_count++;
    show(stage, file, place);
    show_libraries(stage, &linkage);
  }
}

// The link has the shell's name, as that is what the kernel will call the process.
static void show_loader(Stage *stage, const char *shell, const char *loader) {
  const char *slash = strrchr(loader, '/');
  char place[NAME_MAX + 16], link[32];
  snprintf(place, sizeof place, "../lib/%.*s", NAME_MAX, slash ? slash + 1 : loader);
  if (!is_shown(stage, place + 3)) {
    int file = open_original(stage, loader);
    if (file < 0) return;
    show(stage, file, place + 3);
  }
  snprintf(link, sizeof link, "loader/%s", shell);
  must(symlinkat(place, stage->shown, link), "link the loader of %s", shell);
}

static bool has_text(int file, const char *text) {
  char block[16384];
  size_t length = strlen(text);
  for (off_t at = 0; at < MAX_SEARCHED_BYTES; at += (off_t)(sizeof block - length)) {
    size_t count = (size_t)must(pread(file, block, sizeof block, at), "read the image's shell");
    if (memmem(block, count, text, length)) return true;
    if (count < sizeof block) break;
  }
  return false;
}

// Most builds of busybox run scripts and applets by /proc/self/exe, which must not be the loader.
static bool runs_itself(const Stage *stage, int file) {
  struct stat own, other;
  int busybox = open_original(stage, "/bin/busybox");
  if (busybox < 0) return false;
  must(fstat(file, &own) | fstat(busybox, &other), "look at the image's shell");
  close(busybox);
  return own.st_size == other.st_size && has_text(file, "/proc/self/exe");
}

static void show_shell(Stage *stage, const char *name) {
  static const char *const folders[] = {"/bin", "/usr/bin"};
  for (size_t at = 0; at < COUNT(folders); at++) {
    char path[32];
    snprintf(path, sizeof path, "%s/%s", folders[at], name);
    int file = open_original(stage, path);
    if (file < 0) continue;
    Linkage linkage;
    read_linkage(file, &linkage);
    bool wants_loader = linkage.loader[0] != '\0' && !runs_itself(stage, file);
    show(stage, file, name);
    if (!wants_loader) return;
    show_loader(stage, name, linkage.loader);
    return show_libraries(stage, &linkage);
  }
}

void show_shells(const int *lowers, int count, const char *target, const char *name) {
  Stage stage = {.lowers = lowers, .lower_count = count, .root = open_folder(target)};
  char root_path[PATH_MAX];
  long length = readlink(path_of(stage.root).text, root_path, sizeof root_path);
  stage.root_path_length = (size_t)must(length, "find the new root");
  snprintf(stage.shown_path, sizeof stage.shown_path, "%s/%s", target, name);
  const char *path = stage.shown_path;
  must(mount("tmpfs", path, "tmpfs", 0, "mode=755,size=4k"), "mount the shells' folder");
  stage.shown = open_folder(path);
  mode_t mask = umask(0);
  must(mkdirat(stage.shown, "lib", 0755) | mkdirat(stage.shown, "loader", 0755), "fill %s", path);
  umask(mask);
  show_shell(&stage, "bash");
  show_shell(&stage, "sh");
  must(mount(NULL, path, NULL, SEALED, NULL), "make the shells' folder read-only");
  close(stage.shown);
  close(stage.root);
}
