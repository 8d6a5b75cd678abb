/* Finds and runs a program, with a shell's exit codes for failure. */
#include "child.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static const char *search_path(char **env) {
  for (; *env != NULL; env++) {
    if (strncmp(*env, "PATH=", 5) == 0) return *env + 5;
  }
  return DEFAULT_PATH;
}

/* A file that the kernel cannot run is taken for a script. */
static void try_file(char *path, char **argv, char **env) {
  execve(path, argv, env);
  if (errno != ENOEXEC) return;
  size_t count = 0;
  while (argv[count] != NULL) count++;
  char **words = calloc(count + 2, sizeof *words);
  if (words == NULL) return;
  words[0] = "sh";
  words[1] = path;
  memcpy(words + 2, argv + 1, (count - 1) * sizeof *words);
  if (!try_held_shell(words, env)) execve("/bin/sh", words, env);
  errno = ENOEXEC;
}

static bool is_missing(int error) { return error == ENOENT || error == ENOTDIR; }

/* Returns only on failure, with the most telling errno. */
static void try_folders(const char *folders, char **argv, char **env) {
  int error = ENOENT;
  for (const char *folder = folders, *end; *argv[0] != '\0'; folder = end + 1) {
    char path[PATH_MAX];
    end = strchrnul(folder, ':');
    int length = end - folder;
    if (snprintf(path, sizeof path, "%.*s%s%s", length, folder, length > 0 ? "/" : "", argv[0]) <
        PATH_MAX) {
      try_file(path, argv, env);
      /* A folder that the user may not search says nothing of the program. */
      int cause = errno;
      if (!is_missing(cause) && access(path, F_OK) == 0) error = cause;
    }
    if (*end == '\0') break;
  }
  errno = error;
}

static _Noreturn void give_up(const char *name, const char *if_missing) {
  bool was_missing = is_missing(errno);
  dprintf(STDERR_FILENO, "%s: %s\n", name, was_missing ? if_missing : strerror(errno));
  _exit(was_missing ? 127 : 126);
}

void run_program(char **argv, char **env) {
  bool is_path = strchr(argv[0], '/') != NULL;
  if (try_held_shell(argv, env)) give_up(argv[0], "No such file or directory");
  if (is_path) try_file(argv[0], argv, env);
  else try_folders(search_path(env), argv, env);
  give_up(argv[0], is_path ? "No such file or directory" : "command not found");
}

void run_shell(char *text, char **env) {
  char *argv[] = {"bash", text != NULL ? "-c" : NULL, text, NULL};
  if (try_held_shell(argv, env)) give_up("bash", "No such file or directory");
  argv[0] = "sh";
  if (try_held_shell(argv, env)) give_up("sh", "No such file or directory");
  /* The image has neither in the usual places. */
  argv[0] = "bash";
  try_folders("/bin:/usr/bin", argv, env);
  argv[0] = "sh";
  try_folders("/bin:/usr/bin", argv, env);
  if (errno == ENOENT) try_folders(search_path(env), argv, env);
  give_up("sh", "the image has neither bash nor sh, so give the command as a list of arguments");
}
