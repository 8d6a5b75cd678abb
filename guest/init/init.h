// The guest's side of a VM: PID 1 of a microVM's initramfs, or a service in a full VM.
// src/runtime/backends/vm/control.ts is the other half of its protocol.
//
// There are two ports: the virtio-serial ports dsec.control and dsec.agent, which only one process
// can have open, or if the machine has a vsock device, its ports 1 and 2.
//
// An order is STX, then KEY=VALUE fields parted by tabs, then a newline. STX drops whatever came
// before it, since a serial port may hold half an order of a daemon that died. Each has a random
// `tag` and an `action`, and is answered by "TAG ok TEXT\n" or "TAG error TEXT\n". The host skips
// all that precedes the tag, and sends one order at a time. Unknown fields are ignored.
//
//   hello    Answers with the protocol's version. A template is saved after this, and nothing else.
//   refresh  time-ms, entropy: sets the wall clock, and reseeds the kernel's generator.
//   start    Builds the sandbox and starts the agent, once. src/runtime/backends/vm/orders.ts
//            lists the fields.
//   network  mac, address, prefix, router: brings up that card. `resolver` goes in resolv.conf.
//   cold     Answers with the bytes of page cache that `reclaim` would drop.
//   reclaim  Drops them.
//   pack     Freezes the commands, and before its answer sends their changes as a tar, in pieces of
//            "TAG data LENGTH\n" and LENGTH bytes. A new order or a hang-up cuts it short.
#pragma once
#include "../launcher/launcher.h"

enum { PROTOCOL_VERSION = 1 };

#define COMMANDS_CGROUP "/sys/fs/cgroup/commands"

// ports.c. A port is a serial port, or a vsock that listens.
typedef struct {
  int control, agent;
} Ports;
// Waits until the machine's ports have appeared.
Ports open_ports(void);

// control.c
void open_control(int port);
// False if `other`, which may be -1, became readable first, or the time ran out. -1 is no limit.
bool await_order(Request *order, int other, int timeout_ms);
// Both return false if the host has gone, or has sent a new order.
bool send_bytes(const void *bytes, size_t length);
bool send_line(const char *format, ...) PRINTF(1);

// orders.c. `start` returns the agent's process id. This returns when the agent has ended.
typedef pid_t Starter(Request *order, int agent_port);
void take_orders(Ports ports, Starter *start);

// machine.c, for a microVM
void boot(void);
// Mounts the writable disk on /store, and the root on /root.
void mount_disks(const Request *order);

// sandbox.c
pid_t start_in_microvm(Request *order, int agent_port);
bool is_privileged(const Request *order);
// Mounts proc and sys in the current folder.
void mount_kernel_files(const Request *order);
void make_commands_cgroup(void);
// Limits the commands' cgroup, and returns the agent's descriptors, for `hand_over`.
Handover prepare_agent(Request *order, const char *agent_path, int agent_port);
// Calls `enter`, which must end in an exec, as the first process of these new namespaces.
pid_t spawn_agent(long namespaces, void (*enter)(const Request *, const Handover *),
                  const Request *order, const Handover *handover);

// service.c, for a full VM
int serve_as_service(char **arguments);

// card.c
void raise_card(const Request *order);

// memory.c
void watch_cold_memory(const Request *order);
// Does what is due, and returns the milliseconds until more is, or -1.
int tend_cold_memory(void);
long long cold_bytes(void);
void reclaim(void);

// pack.c. Returns the text of the answer.
const char *send_changes(const char *tag);
