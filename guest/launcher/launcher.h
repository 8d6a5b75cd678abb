// The host's side of a sandbox: what Node cannot do, or would do slowly.
#pragma once
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PRINTF(position) __attribute__((format(printf, position, position + 1)))

// request.c. A request is its length (32 bits, native order) and then KEY=VALUE strings, each
// ended by a zero byte. Keys may repeat. A reply is one line: TAG, "ok" or "error", and text.
enum { MAX_REQUEST_BYTES = 64 * 1024, MAX_REPLY_BYTES = 2048 };
typedef struct {
  uint32_t length;
  char bytes[MAX_REQUEST_BYTES + 1];
} Request;

bool read_request(int fd, Request *request);
// The first value of `key` after the value `previous`, which may be null. Null if there is none.
const char *next_field(const Request *request, const char *key, const char *previous);
const char *field(const Request *request, const char *key);
#define FOR_FIELDS(name, request, key) \
  for (const char *name = NULL; (name = next_field(request, key, name));)
void add_field(Request *request, const char *format, ...) PRINTF(2);
void send_reply(int fd, const char *tag, bool ok, const char *text);

// system.c. Each mode sets what becomes of a failure; the handler does not return.
extern void (*on_failure)(const char *message);
_Noreturn void fail(const char *format, ...) PRINTF(1);
// Returns `result`, or if it is negative fails with "cannot WHAT: the system's reason".
long must(long result, const char *format, ...) PRINTF(2);
int write_text(int folder, const char *path, const char *text);
long read_text(int folder, const char *path, char *text, size_t capacity);
int64_t now_ms(void);
// Sleeps a moment, unless the deadline has passed.
bool wait_a_moment(int64_t deadline_ms);

// handover.c. A program gets one descriptor for each `hand`, numbered from 3.
enum { MAX_HANDED_FDS = 32, MAX_ARGUMENTS = 64 };
typedef struct {
  int fds[MAX_HANDED_FDS];
  int count;
} Handover;
int open_folder(const char *path);
Handover open_handover(const Request *request, int box);
// Makes these the only descriptors past 2 that we leave open across exec.
void hand_over(const Handover *handover);
// Fills `arguments`, which has room for MAX_ARGUMENTS and a null, from each `argument`.
void list_arguments(const Request *request, char **arguments);

// cgroup.c
// `setting` is PATH=VALUE.
int write_setting(int folder, const char *setting);
void await_vacant(const char *cgroup);
void remove_cgroup(const char *cgroup, int64_t deadline_ms);

// disk.c. Mounts a new disk on `target`. Leaves a device file in the current folder.
int copy_template(const char *template, int box);
void mount_disk(int disk, const char *target, int marks);

// loop.c. Each device clears itself after its last use. The first three return a descriptor of it,
// and leave its device file, `loop`, in the current folder.
int open_loop(int number, int flags);
int attach_disk(int file, uint32_t block_bytes, int marks);
// Read-only, on a device that is added for it, so that its settings need not be put back.
int attach_volume(int file, int marks, int *number);
void remove_idle_loops(int marks);
// Does nothing to a device unless `marks` proves that we added that very one.
void remove_loop(int marks, const char *number);

// root.c. Mounts on `target` an overlay whose changes go to the folder `store`. `lowers` are its
// folders, lowest first, and may repeat. The root takes its mode and owner from the lowest.
enum { MAX_LOWERS = 128 };
void mount_root(const char *const *lowers, int count, const char *store, const char *target,
                const char *hostname);

// layers.c
int mount_layer(const char *device, const char *target);
// Mounts each `layer` on layers/N of the current folder, counting from 0. Returns how many.
int mount_layers(const Request *request, const char *lowers[MAX_LOWERS]);

// start.c, remove.c
void start_container(const Request *request, char *reply, size_t capacity);
void remove_container(const Request *request);
// Kills a pid namespace, given a pidfd of its first process, and waits for its end.
void end_namespace(int process, const Request *request);
// Tells a process from a later one with its id. Zero if it is gone.
unsigned long long start_ticks_of(pid_t pid);

// changes_action.c
void pack_container(const Request *request);

// memory.c
void reclaim_memory(const Request *request);
void prefetch_memory(const Request *request);
void write_settings(const Request *request);

// network.c: a descriptor of a network namespace that no call has left a mark on.
int unused_network(const Request *settings);
// The same descriptor, for the host to configure. The counters would not show all of that.
int lend_network(void);
void raise_loopback(void);

// call.c: turns the calling process, the first of new namespaces, into the agent of one call.
_Noreturn void become_agent(const Request *settings, const Handover *handover, int disk_mib,
                            int shared_memory_mib);
// Its steps, which a VM's first process takes too. The last three work on the current folder.
void mount_new(const char *type, const char *target, unsigned long flags, const char *options);
void mount_devices(int shared_memory_mib);
void mount_proc(const Request *settings);
_Noreturn void run_agent(const Request *settings, const Handover *handover);

// The modes that take requests.
int keep(void);
int share_cores(void);
int serve(char **homes);
int supervise(char **settings);
