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

/* Names the file, in its upload folder, that a write-file with this number renames into place. */
#define UPLOAD_NAME_FORMAT ".dsec-upload-%u"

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
bool make_parents(const char *path);
bool write_all(int fd, const void *bytes, size_t length);
void read_file(const char *path);
void write_file(const char *path, uint32_t mode, uint32_t number);

/* pack.c, unpack.c, connect.c and resolve.c */

void pack(const char *path);
void unpack(const char *path);
/* Into the working folder, before the program runs. A failure refuses the command. */
void unpack_given(const uint8_t *records, size_t length);
void join_port(uint16_t port);
void resolve(char **paths);
