/** A live cluster, as the lab drives and watches it. */
import type { Dsec } from "../../sdk/index.ts";
import { player, playerImage } from "./player.ts";

export interface Clients {
  readonly dsec: Dsec;
  /** It sends nothing twice, since a scenario's clients take a refusal as final. */
  readonly creator: Dsec;
}

export interface Site {
  /** With the permission `monitor`. */
  readonly admin: Dsec;
  /** Each has the player's image. */
  clientsOf(project: string): Clients;
  /** Resolves with the memory in use, when it is time for the next look. */
  lookAtMemoryMiB(): Promise<number>;
  /** Only for a cluster of our own. Nodes are counted from 0. */
  readonly power?: Readonly<Record<"cut" | "restore", (node: number) => Promise<void>>> | undefined;
  /** Where it differs from the scenario. */
  readonly notes: readonly string[];
}

// Enough for Node to have compiled what a start runs through.
const warmUpStarts = 100;
const warmUpWidth = 6;

/** As the nodes within reach last reported it. */
export async function readMemoryMiB(admin: Dsec): Promise<number> {
  const { nodes } = await admin.nodes.list();
  const reached = nodes.filter(({ state }) => state === "ready" || state === "draining");
  return reached.reduce((sum, { load }) => sum + (load?.used.memoryMiB ?? 0), 0);
}

/** A cluster in service has its image at hand, and its code compiled. A new one has neither. */
export async function warmUp(dsec: Dsec, signal: AbortSignal): Promise<void> {
  let left = warmUpStarts;
  const work = async (): Promise<void> => {
    while (left-- > 0) {
      const size = { cpu: 0.1, memoryMiB: 16, diskMiB: 8 };
      await using box = await dsec.create({ image: playerImage, ...size, signal });
      await box.run([player], { signal });
    }
  };
  await Promise.all(Array.from({ length: warmUpWidth }, work));
}
