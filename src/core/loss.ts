/** When a silent node's sandboxes are given up, by what all gateways together have heard. */

export interface Sighting {
  readonly node: number;
  /** By any gateway. */
  readonly heardAtMs: number;
  /** It has said that it is restarting, and the time for that is not over. */
  readonly isExcused: boolean;
}

export interface LossWatch {
  readonly lostAfterMs: number;
  /** Since when silence has meant anything: this watcher and its store have worked throughout. */
  readonly trustedSinceMs: number;
}

export interface LossVerdict {
  readonly lost: readonly number[];
  /** For the next look. */
  readonly trustedSinceMs: number;
  /** So many are silent that the fault is likelier the network's. */
  readonly isDoubtful: boolean;
}

// Nodes that vanish together are not last heard at the same moment.
const silentAfterShare = 0.5;

export function judgeSilence(
  sightings: readonly Sighting[],
  { lostAfterMs, trustedSinceMs }: LossWatch,
  nowMs: number,
): LossVerdict {
  const expected = sightings.filter(({ isExcused }) => !isExcused);
  const silent = expected.filter((it) => nowMs - it.heardAtMs >= silentAfterShare * lostAfterMs);
  // Each of them gets the whole time again, from when enough of the others are back.
  if (silent.length > 1 && 2 * silent.length > expected.length) {
    return { lost: [], trustedSinceMs: nowMs, isDoubtful: true };
  }
  const lost = silent.filter((it) => nowMs - Math.max(it.heardAtMs, trustedSinceMs) >= lostAfterMs);
  return { lost: lost.map(({ node }) => node), trustedSinceMs, isDoubtful: false };
}
