/** One sandbox's place in the node's network. */
import type { NetworkRules } from "../../sdk/api/network.ts";
import type { Instance } from "../backends/driver.ts";
import { formatId } from "../link/ids.ts";
import type { Network } from "../network/types.ts";
import { fieldProblem } from "../problem.ts";
import type { SandboxRecord } from "./record.ts";

export class Plug {
  private readonly network: Network;
  private readonly record: SandboxRecord;
  private mayBeIn: boolean;

  constructor(network: Network, record: SandboxRecord) {
    this.network = network;
    this.record = record;
    this.mayBeIn = record.network !== null;
  }

  /** By default the rules that it has, for a start, a resume or a daemon that has come back. */
  async apply(instance: Instance, rules: NetworkRules | null = this.record.network): Promise<void> {
    if (rules === null) return;
    const { id, spec, driver } = this.record;
    if (instance.jack === undefined) {
      const cause = `a ${spec.backend} on the ${driver} driver can have none`;
      throw fieldProblem("network", cause, "unsupported");
    }
    const member = { id: formatId(id), project: spec.project, jack: await instance.jack() };
    this.mayBeIn = true;
    await this.network.apply(member, rules);
  }

  /** Resolves once the trajectory has heard of all that was denied so far. */
  async flush(): Promise<void> {
    if (this.mayBeIn) await this.network.flush(formatId(this.record.id));
  }

  async pull(): Promise<void> {
    if (this.mayBeIn) await this.network.unplug(formatId(this.record.id));
  }
}
