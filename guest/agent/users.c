/* Users and groups from the image's own files, with no NSS. */
#include "agent.h"
#include "child.h"

#define MAX_TABLE_BYTES (16 * MIB)
#define MAX_HELD_BYTES (64 * KIB)

/* The image's /etc/passwd, so that no command can change whom its names mean. */
static char *held_accounts;

/* Empty if the file is missing, or anything but a plain file. */
static char *read_table(const char *path, size_t max_bytes) {
  static char nothing[1];
  struct stat file;
  char *text = NULL;
  int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  if (fd >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
    size_t capacity = min(file.st_size, max_bytes) + 1;
    text = malloc(capacity);
    if (text != NULL) read_text(fd, text, capacity);
  }
  close_fd(&fd);
  return text != NULL ? text : nothing;
}

void hold_accounts(void) {
  held_accounts = read_table("/etc/passwd", MAX_HELD_BYTES);
  char *last_break = strrchr(held_accounts, '\n');
  if (last_break != NULL && strlen(held_accounts) == MAX_HELD_BYTES) *last_break = '\0';
}

/* Cuts the next line into fields. Those that it lacks are NULL. */
static bool next_row(char **table, char **fields, int count) {
  char *line = strsep(table, "\n");
  if (line == NULL) return false;
  for (int i = 0; i < count; i++) fields[i] = strsep(&line, ":");
  return true;
}

static bool parse_id(const char *text, uint32_t *id) {
  if (text == NULL || *text == '\0' || text[strspn(text, "0123456789")] != '\0') return false;
  unsigned long long value = strtoull(text, NULL, 10);
  /* To the kernel, -1 means "stay as you are", which here is root. */
  if (value >= UINT32_MAX) return false;
  *id = value;
  return true;
}

static bool find_row(char *table, const char *wanted, struct user *user, const char **name) {
  bool is_numeric = parse_id(wanted, &user->uid);
  char *row[6];
  while (next_row(&table, row, 6)) {
    uint32_t uid, gid;
    if (!parse_id(row[2], &uid) || !parse_id(row[3], &gid)) continue;
    if (is_numeric ? uid != user->uid : strcmp(row[0], wanted) != 0) continue;
    user->uid = uid;
    user->gid = gid;
    if (row[5] != NULL && *row[5] != '\0') user->home = row[5];
    *name = row[0];
    return true;
  }
  return false;
}

/* Sets `name` to the entry's, or to NULL for a number without one. */
static bool find_account(const char *wanted, struct user *user, const char **name) {
  if (find_row(held_accounts, wanted, user, name)) return true;
  if (strcmp(wanted, "root") == 0) return true;
  return find_row(read_table("/etc/passwd", MAX_TABLE_BYTES), wanted, user, name) ||
         parse_id(wanted, &user->uid);
}

static bool find_group(const char *wanted, gid_t *gid) {
  if (parse_id(wanted, gid)) return true;
  char *table = read_table("/etc/group", MAX_TABLE_BYTES), *row[3];
  while (next_row(&table, row, 3)) {
    if (strcmp(row[0], wanted) == 0 && parse_id(row[2], gid)) return true;
  }
  *gid = 0;
  return strcmp(wanted, "root") == 0;
}

static void add_memberships(const char *name, struct user *user) {
  char *table = read_table("/etc/group", MAX_TABLE_BYTES), *row[4];
  while (next_row(&table, row, 4) && user->group_count < MAX_GROUPS) {
    uint32_t gid;
    if (!parse_id(row[2], &gid) || gid == user->gid) continue;
    for (const char *member; (member = strsep(&row[3], ",")) != NULL;) {
      if (strcmp(member, name) != 0) continue;
      user->groups[user->group_count++] = gid;
      break;
    }
  }
}

/* As in Docker: a number without an entry is in group 0, and a named group is the only one. */
bool find_user(char *spec, struct user *user) {
  *user = (struct user){.home = "/", .group_count = 1};
  const char *account = strsep(&spec, ":"), *group = spec, *name = NULL;
  if (!find_account(*account == '\0' ? "0" : account, user, &name)) return false;
  if (group != NULL && *group != '\0') {
    if (!find_group(group, &user->gid)) return false;
  } else if (name != NULL) {
    add_memberships(name, user);
  }
  user->groups[0] = user->gid;
  return true;
}

const struct user *find_owner(char *spec) {
  static struct user owner;
  if (spec == NULL || *spec == '\0') return NULL;
  bool is_found = find_user(spec, &owner);
  errno = 0;
  if (!is_found) refuse(NO_SUCH_USER);
  return &owner;
}

const char *name_of_id(bool is_group, uint32_t id) {
  static const char *tables[2];
  static char name[256];
  if (tables[is_group] == NULL) {
    tables[is_group] = read_table(is_group ? "/etc/group" : "/etc/passwd", MAX_TABLE_BYTES);
  }
  for (const char *line = tables[is_group]; *line != '\0'; line += strspn(line, "\n")) {
    size_t name_bytes = strcspn(line, ":\n"), line_bytes = strcspn(line, "\n");
    const char *number = name_bytes < line_bytes ? strchr(line + name_bytes + 1, ':') : NULL;
    char *end;
    if (number != NULL && strtoull(number + 1, &end, 10) == id && end > number + 1) {
      snprintf(name, sizeof name, "%.*s", (int)name_bytes, line);
      return name;
    }
    line += line_bytes;
  }
  snprintf(name, sizeof name, "%u", id);
  return id == 0 ? "root" : name;
}
