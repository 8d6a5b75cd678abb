/** The limits and denials that an agent reports, in the order of their bits in protocol.h. */
const known = [
  ...(["memory", "pids", "disk"] as const).map((limit) => ({ event: "limit-hit", limit }) as const),
  { event: "shell-changed" } as const,
  ...[
    ...["init_module", "finit_module", "delete_module", "kexec_load", "kexec_file_load"],
    ...["open_by_handle_at", "reboot", "swapon", "swapoff"],
    ...["XFS_IOC_SWAPEXT", "XFS_IOC_EXCHANGE_RANGE", "XFS_IOC_COMMIT_RANGE"],
    ...["EXT4_IOC_MOVE_EXT", "EXT4_IOC_SWAP_BOOT"],
  ].map((call) => ({ event: "call-denied", call }) as const),
];

export type Hit = (typeof known)[number];

export interface Hits {
  readonly own: readonly Hit[];
  /** Since the last command's end, and of no one command that still ran. */
  readonly others: readonly Hit[];
}

/** Only bits come from a guest, so it can put no words of its own into a trajectory. */
export function hitsOf(bits: number): Hit[] {
  return bits === 0 ? [] : known.filter((_, bit) => bits & (1 << bit));
}
