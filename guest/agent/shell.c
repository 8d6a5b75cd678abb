/* Runs the image's own bash and sh, whatever has become of their paths since.
 *
 * guest/launcher/protect_shell.c prepares a read-only folder: NAME is a shell, loader/NAME its
 * loader if it has one, and lib holds its libraries. Where there is no such folder, as under Docker,
 * the agent keeps a sealed copy of each shell, but not of its loader or libraries. */
#include "agent.h"
#include "child.h"

#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/sendfile.h>

#define HANDED_FOLDER "/.dsec-shell"
#define FOLDER "/dev/.dsec-shell"
#define PRELOAD_LIST "/etc/ld.so.preload"
#define MAX_COPY_BYTES (3 * MIB)
/* Above those that a child moves its own to. */
#define LOWEST_COPY_FD 16

static struct shell {
  char *name, *paths[2], *original, *loader;
  bool is_bound, has_loader;
  int copy_fd;
  uint64_t stamp; /* of what its path last led to */
} shells[] = {
#define SHELL_NAMED(word)                                                                          \
  {.name = word, .paths = {"/bin/" word, "/usr/bin/" word}, .original = FOLDER "/" word,           \
   .loader = FOLDER "/loader/" word, .copy_fd = -1}
    SHELL_NAMED("bash"),
    SHELL_NAMED("sh"),
};

/* -1 for a script too, whose interpreter could not open the copy. */
static int copy_of(const struct shell *shell) {
  int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY, copy = -1, kept = -1;
  int fd = open(shell->paths[0], flags);
  if (fd < 0) fd = open(shell->paths[1], flags);
  struct stat file;
  char start[5];
  if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_mode & 0111 &&
      file.st_size <= MAX_COPY_BYTES && read_text(fd, start, sizeof start) &&
      strcmp(start, "\177ELF") == 0) {
    copy = memfd_create(shell->name, MFD_ALLOW_SEALING);
  }
  if (copy >= 0 && sendfile(copy, fd, NULL, file.st_size) == file.st_size &&
      fcntl(copy, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) == 0) {
    /* Some kernels run no file that is open for writing. */
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    int reader = open(path, O_RDONLY);
    kept = fcntl(reader, F_DUPFD_CLOEXEC, LOWEST_COPY_FD);
    close_fd(&reader);
  }
  close_fd(&copy);
  close_fd(&fd);
  return kept;
}

/* Into /dev, which no snapshot holds. */
static bool take_folder(void) {
  if (!children_have_own_cgroup() || access(HANDED_FOLDER "/loader", F_OK) != 0) return false;
  mkdir(FOLDER, 0755);
  if (mount(HANDED_FOLDER, FOLDER, NULL, MS_MOVE, NULL) != 0) {
    /* A full VM's disk may have a plain folder of that name. */
    if (errno == EINVAL) return false;
    die("move the shells' folder");
  }
  rmdir(HANDED_FOLDER);
  return true;
}

/* No option keeps glibc's loader from reading this list. An image without a usable /etc starts. */
static void protect_preload_list(void) {
  mknod(PRELOAD_LIST, S_IFREG | 0644, 0);
  if (!protect_path(PRELOAD_LIST) && errno != ENOENT && errno != ENOTDIR && errno != ELOOP &&
      errno != EXDEV) {
    die("protect " PRELOAD_LIST);
  }
}

/* Not the inode or ctime, which a chmod or a new link changes on an overlay. 0 if it is missing. */
static uint64_t stamp_of(const struct shell *shell) {
  struct stat file;
  if (stat(shell->paths[0], &file) != 0 && stat(shell->paths[1], &file) != 0) return 0;
  return ((uint64_t)file.st_size << 32) + file.st_mtim.tv_sec + file.st_mtim.tv_nsec;
}

static bool is_held(const struct shell *shell) { return shell->is_bound || shell->copy_fd >= 0; }

bool has_shell_changed(void) {
  bool has_changed = false;
  for (struct shell *shell = shells; shell < shells + COUNT(shells); shell++) {
    uint64_t before = shell->stamp;
    if (is_held(shell)) shell->stamp = stamp_of(shell);
    has_changed |= shell->stamp != before;
  }
  return has_changed;
}

void hold_shells(void) {
  bool has_folder = take_folder(), has_loader = false;
  for (struct shell *shell = shells; shell < shells + COUNT(shells); shell++) {
    shell->is_bound = has_folder && access(shell->original, X_OK) == 0;
    has_loader |= shell->has_loader = shell->is_bound && access(shell->loader, F_OK) == 0;
    if (!has_folder) shell->copy_fd = copy_of(shell);
  }
  if (has_loader && !options.is_privileged) protect_preload_list();
}

int move_shell_copies(int first_fd) {
  for (struct shell *shell = shells; shell < shells + COUNT(shells); shell++) {
    if (shell->copy_fd < 0) continue;
    shell->copy_fd = dup3(shell->copy_fd, first_fd++, O_CLOEXEC);
    if (shell->copy_fd < 0) refuse(CANNOT_FORK);
  }
  return first_fd;
}

static size_t count_of(char **list) {
  size_t count = 0;
  while (list[count] != NULL) count++;
  return count;
}

static char **new_list(size_t count) {
  char **list = calloc(count + 1, sizeof *list);
  if (list == NULL) refuse(CANNOT_FORK);
  return list;
}

/* Without SHELL, bash looks its user up, and so loads any library that /etc/nsswitch.conf names. */
static char **with_shell_variable(char **env) {
  size_t count = count_of(env);
  for (size_t i = 0; i < count; i++) {
    if (strncmp(env[i], "SHELL=", 6) == 0) return env;
  }
  char **longer = memcpy(new_list(count + 1), env, count * sizeof *env);
  longer[count] = "SHELL=/bin/bash";
  return longer;
}

static void run_by_loader(const struct shell *shell, char **argv, char **env) {
  size_t count = count_of(argv);
  char *const first[] = {argv[0], "--library-path", FOLDER "/lib", shell->original};
  char **words = memcpy(new_list(COUNT(first) + count), first, sizeof first);
  memcpy(words + COUNT(first), argv + 1, (count - 1) * sizeof *argv);
  /* $0, which begins its messages. Older loaders have no option to set argv[0]. */
  const char *flags = count == 3 ? argv[1] : "";
  if (flags[0] == '-' && flags[1] != '-' && strchr(flags, 'c')) words[COUNT(first) + 2] = argv[0];
  execve(shell->loader, words, env);
}

bool try_held_shell(char **argv, char **env) {
  for (const struct shell *shell = shells; shell < shells + COUNT(shells); shell++) {
    bool is_meant = strcmp(argv[0], shell->name) == 0 || strcmp(argv[0], shell->paths[0]) == 0 ||
                    strcmp(argv[0], shell->paths[1]) == 0;
    if (!is_meant || !is_held(shell)) continue;
    if (strcmp(shell->name, "bash") == 0) env = with_shell_variable(env);
    if (shell->has_loader) run_by_loader(shell, argv, env);
    else if (shell->is_bound) execve(shell->original, argv, env);
    else fexecve(shell->copy_fd, argv, env);
    return true;
  }
  return false;
}
