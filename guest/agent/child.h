/* What runs in a forked child, where blocking is fine and memory need not be freed. */
#pragma once

#include "protocol.h"
#include "system.h"

/* child.c */

/* A child sends at most one. Closing the pipe without one also means that the program runs. */
struct report {
  uint16_t refusal, error;
  char upload_folder[PIPE_BUF - 4];
};

/* With a write-file's number, these name the file that it renames into place. By the suffix, a
 * watcher tells a file that is replaced from a new one. */
#define UPLOAD_PREFIX ".dsec-upload-"
#define REPLACING_SUFFIX "~"

_Noreturn void refuse(enum refusal refusal);
void report_running(const char *upload_folder);
/* Names the subject on stderr, and exits with errno. */
_Noreturn void fail(const char *subject);

/* users.c */

#define MAX_GROUPS 256

struct user {
  uid_t uid;
  gid_t gid, groups[MAX_GROUPS];
  size_t group_count;
  const char *home;
};

bool find_user(char *spec, struct user *user);
/* NULL for no name or an empty one. An unknown one refuses the command. */
const struct user *find_owner(char *spec);
/* The number itself if the image has no name for it. It lasts until the next call. */
const char *name_of_id(bool is_group, uint32_t id);

/* exec.c */

_Noreturn void run_program(char **argv, char **env);
_Noreturn void run_shell(char *text, char **env);

/* shell.c */

/* To this descriptor and the next ones. Returns the first that is left. */
int move_shell_copies(int first_fd);
/* False unless argv[0] names a shell that the image has. True, with errno, if that did not run. */
bool try_held_shell(char **argv, char **env);

/* protect.c */

_Noreturn void protect(char **paths);

/* files.c */

#define COPY_BYTES (128 * KIB)
extern uint8_t copy_buffer[COPY_BYTES];

/* Each new folder goes to `owner`, if there is one. */
bool make_folders(const char *path, const struct user *owner);
bool make_parents(const char *path, const struct user *owner);
bool is_upload_name(const char *name);
bool write_all(int fd, const void *bytes, size_t length);
void read_file(const char *path);
void write_file(const char *path, uint32_t mode, uint32_t number, const struct user *owner);

/* entries.c and watch.c */

void serve_entries(char **words, const struct user *user);
void put_field(const char *text);
void put_description(const char *path, const struct stat *own);
_Noreturn void watch_folder(const char *path, bool with_subfolders);

/* pack.c, unpack.c, connect.c and resolve.c */

void pack(const char *path);
void unpack(const char *path, const struct user *owner);
/* Into the working folder, before the program runs. A failure refuses the command. */
void unpack_given(const uint8_t *records, size_t length);
void join_port(uint16_t port);
void resolve(char **paths);
