/** Brings in a gateway's own `policy:` block at its start, but only if that is news. */
import { readFileSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { fingerprintOf } from "../../fingerprint.ts";
import { blockOf, differencesBetween, hasPolicyBlock, settingsOf } from "../../policy/block.ts";
import { packModule } from "../../policy/module-files.ts";
import type { Surroundings } from "../../resources.ts";
import type { Candidate, PolicyLog } from "./log.ts";
import { comparable, inForce, numberFor } from "./steps.ts";

const noBlock = "none";

export class Configured {
  readonly candidate: Candidate;
  readonly hasBlock: boolean;
  private readonly fingerprint: string;
  private readonly file: string;

  constructor({ config, policyModule, folder }: Surroundings) {
    const module = policyModule === undefined ? null : packModule(policyModule);
    this.candidate = { policy: blockOf({ ...config.policy, module: module?.entry }), module };
    this.hasBlock = hasPolicyBlock(config);
    // Of what it sets, so that a release with new settings or defaults does not count as a change.
    const own = differencesBetween(blockOf(settingsOf({})), comparable(this.candidate));
    const set = own.flatMap(({ setting, to }) => (to === null ? [] : [[setting, to]]));
    this.fingerprint = this.hasBlock ? fingerprintOf(Object.fromEntries(set)) : noBlock;
    this.file = join(folder, "gateway", "configured-policy.v1");
  }

  /** Call `remember` once that is committed. */
  async bringIn(log: PolicyLog): Promise<void> {
    const { fingerprint: configured } = this;
    const last = await log.last();
    // Another gateway may have brought this block already. A new one without any has no opinion.
    if (last !== undefined && [last.configured, this.recall()].includes(configured)) return;
    const signature = { author: `the configuration of ${hostname()}` };
    const version = await numberFor(log, last, this.candidate, signature);
    const before = last ?? { version, trial: null, undo: [], configured };
    const after = version === before.version ? before : inForce(before, version);
    await log.append(last, "configure", { ...after, configured }, signature);
  }

  remember(): void {
    try {
      if (this.recall() !== this.fingerprint) writeFileSync(this.file, this.fingerprint);
    } catch {
      // The store has it too, for as long as no other gateway brings another.
    }
  }

  private recall(): string {
    try {
      return readFileSync(this.file, "utf8");
    } catch {
      return noBlock;
    }
  }
}
