/** guest/agent/guards.c holds the same sets, and drops whatever else it is given. */

/** What root keeps in a sandbox: Docker's default set, less NET_RAW, MKNOD and SETPCAP. */
export const commandCapabilities: readonly string[] = [
  "CAP_AUDIT_WRITE",
  "CAP_CHOWN",
  "CAP_DAC_OVERRIDE",
  "CAP_FOWNER",
  "CAP_FSETID",
  "CAP_KILL",
  "CAP_NET_BIND_SERVICE",
  "CAP_SETFCAP",
  "CAP_SETGID",
  "CAP_SETUID",
  "CAP_SYS_CHROOT",
];

/** The kernel lets no process renice or trace one that holds a capability which it lacks. */
export const agentCapabilities: readonly string[] = [...commandCapabilities, "CAP_SETPCAP"];
