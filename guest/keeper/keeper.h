// The parent of one VMM. It outlives the daemon, so that a VM's last words and the way it ended are
// known even if nobody was looking. src/runtime/backends/vm/keeper.ts describes its fields.
#pragma once
#include "../launcher/launcher.h"

// jail.c. For the first process of new namespaces, which ends up as the user, in a root of its own.
void enter_jail(const Request *settings);
// The same, for a VMM that jails itself in the folder `stage`, which gets its files. It stays root.
void set_stage(const Request *settings);
// Makes descriptor 0 the answer to every open with just O_RDWR, and fallocate on it do nothing.
void share_memory(void);

// tap.c
void enter_network(const char *path);
// Moves us to the namespace `network`, or else to a new one, and returns a descriptor of its tap.
int open_tap(const Request *settings);

// log.c. Copies two pipes to two files until both end, and keeps only the last of each.
void keep_logs(const int pipes[2], const int files[2]);

// tsc.c
int print_tsc_khz(void);
