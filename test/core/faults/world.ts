/** Three placers, the ledger and some nodes, all real, joined by models of everything else. */
import { DecisionDigest } from "../../../src/core/digest.ts";
import { Clock } from "../rigs/clock.ts";
import { Host } from "../rigs/host.ts";
import { coreOf, times } from "../rigs/parts.ts";
import { Clients } from "./clients.ts";
import { Dice } from "./dice.ts";
import { Edge } from "./edge.ts";
import { KeyChecker } from "./key-checker.ts";
import { Network } from "./network.ts";
import { Store } from "./store.ts";

export class World {
  digest = new DecisionDigest();
  /** The kinds of command, and the rare paths, that this run has seen. */
  reached = new Set();
  healed = false;

  /** Before each event, its machine is restored from a checkpoint with `restoreChance`. */
  constructor(plan, { restoreChance = 0, validates = true, observe } = {}) {
    Object.assign(this, { plan, restoreChance, validates, observe });
    this.clock = new Clock(plan.startMs);
    this.core = coreOf(plan.policy);
    this.restoreDice = new Dice(plan.seed, 3);
    this.network = new Network(this);
    this.store = new Store(this);
    this.keyChecker = new KeyChecker(this);
    this.clients = new Clients(this);
    this.placers = times(3, (id) =>
      this.host("Placer", this.core.placer({ id, seed: plan.seed }), (command) =>
        this.fromPlacer(this.placers[id], command),
      ),
    );
    this.ledger = this.host("Ledger", this.core.ledger(), (command) =>
      this.network.send(this.ledger, this.placers[command.placer], command),
    );
    this.edges = plan.nodes.map((spec, id) => new Edge(this, id, spec));
  }

  host(kind, machine, carryOut) {
    const host = new Host(this, kind, machine, (command) => {
      const { _tag, verdict, reason, outcome, operation } = command;
      this.reached.add([_tag, verdict ?? reason ?? outcome ?? operation].join(" ").trim());
      this.digest.add(command, this.clock.nowMs);
      this.observe?.(command, this.clock.nowMs);
      carryOut(command);
    });
    host.validates = this.validates;
    host.restoresNow = () => this.restoreDice.chance(this.restoreChance);
    return host;
  }

  fromPlacer(placer, command) {
    switch (command._tag) {
      case "Accept":
      case "Reject":
        return this.clients.answered(placer, command);
      case "Bind":
        return this.network.send(placer, this.store, command);
      case "AskLease":
      case "Surrender":
      case "AskUsage":
        return this.network.send(placer, this.ledger, command);
      default:
        if (command._tag === "Abort") this.keyChecker.abortSent(command);
        if (command._tag === "Commit") this.onCommit?.(placer);
        return this.network.send(placer, this.edges[command.node], command);
    }
  }
}
