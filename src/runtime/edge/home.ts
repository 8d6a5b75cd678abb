/** An edge's own folder: its journal, and who it is to its cluster. */
import * as Effect from "effect/Effect";
import { randomBytes } from "node:crypto";
import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { refuse } from "../../archive/errors.ts";
import { attemptInput } from "../../core/errors.ts";
import { makePrivateFolder, type Opened, opened, type Surroundings } from "../resources.ts";
import { Journal } from "./journal.ts";
import { Uplinks } from "./uplinks.ts";

/** The file `membership.json`. */
interface Membership {
  readonly format: 1;
  /** No other edge can pass for this one with the join token alone. */
  readonly secret: string;
  /** The URLs of the gateways, as last heard. */
  readonly gateways: readonly string[];
}

export interface Home {
  readonly folder: string;
  readonly journal: Journal;
  readonly uplinks: Uplinks;
  readonly rememberedGateways: readonly string[];
  readonly rememberGateways: (urls: readonly string[]) => void;
}

function save(file: string, membership: Membership): Membership {
  writeFileSync(`${file}.new`, JSON.stringify(membership), { mode: 0o600, flush: true });
  renameSync(`${file}.new`, file);
  return membership;
}

function readOrMake(file: string): Membership {
  try {
    const read = JSON.parse(readFileSync(file, "utf8")) as Membership;
    if (read.format === 1) return read;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") {
      return save(file, { format: 1, secret: randomBytes(24).toString("hex"), gateways: [] });
    }
  }
  return refuse(`${file} is damaged, or of a newer dsec`);
}

export function openHome({ config, folder: dataFolder, warn }: Surroundings): Opened<Home> {
  return Effect.gen(function* () {
    const folder = yield* attemptInput(() => makePrivateFolder(dataFolder, "edge"));
    const journal = yield* opened(
      () => Journal.open(join(folder, "journal.db")),
      (it) => it.close(),
    );
    const file = join(folder, "membership.json");
    const membership = yield* attemptInput(() => readOrMake(file));
    const identity = {
      ...{ identity: journal.edgeName, secret: membership.secret },
      ...{ name: config.node.name ?? hostname(), hasServed: journal.lastSerial > 0 },
      epoch: yield* attemptInput(() => journal.findLastEpoch()),
    };
    const uplinks = yield* opened(
      () => new Uplinks(identity, warn),
      (it) => it.close("the edge is stopping"),
    );
    const rememberGateways = (gateways: readonly string[]): void => {
      try {
        save(file, { ...membership, gateways });
      } catch {
        // On a full disk the next run makes do with an older list.
      }
    };
    return { folder, journal, uplinks, rememberedGateways: membership.gateways, rememberGateways };
  });
}
