/** SDK clients and their gateways. Each create has a key, and is sent again if its placer dies. */
import assert from "node:assert/strict";
import { GiB, sandbox, times } from "../rigs/parts.ts";
import { Dice } from "./dice.ts";
import { nameOf } from "./edge.ts";

const layers = [
  { id: "base", diskMiB: 512, memoryMiB: 128 },
  { id: "tools", diskMiB: 1024, memoryMiB: 512 },
];

export class Clients {
  /** By request number. */
  tries = new Map();
  held = [];
  stoppedNames = new Set();
  stoppedJobs = new Set();
  keyCount = 0;
  resendsDue = 0;

  constructor(world) {
    this.world = world;
    this.dice = new Dice(world.plan.seed, 2);
  }

  drawSpecs() {
    const { dice } = this;
    const shared = {
      project: dice.oneOf("a", "a/x", "a/x", "a/y", "b", "free", "free"),
      priority: dice.oneOf(0, 0, 1),
      user: dice.oneOf("ann", "ann", "bob"),
      job: dice.oneOf("one", "two", "three"),
      cloudEligible: dice.chance(0.5),
    };
    return times(dice.oneOf(1, 1, 1, 2, 3, 4), () =>
      sandbox({
        ...shared,
        backend: dice.chance(0.7) ? "container" : dice.oneOf("microvm", "vm", "fncall"),
        cpuMilli: dice.oneOf(250, 500, 1000, 3000),
        memoryMiB: dice.oneOf(256, GiB, 2 * GiB, 3 * GiB),
        diskMiB: dice.oneOf(0, 0, GiB),
        gpuMilli: dice.chance(0.1) ? dice.oneOf(500, 1500) : 0,
        qos: dice.oneOf("latency-sensitive", "best-effort"),
        layers: layers.slice(0, dice.oneOf(0, 1, 2)),
        nodeLabels: dice.chance(0.04) ? { zone: "east" } : null,
        idleTtlMs: dice.oneOf(0, 0, 2000),
        ttlMs: dice.oneOf(0, 0, 5000),
      }),
    );
  }

  arrive() {
    const { dice } = this;
    const key = this.create(this.drawSpecs(), this.livePlacer());
    if (dice.chance(this.world.plan.impatience)) this.resend(key, dice.oneOf(0, 50, 800));
  }

  create(specs, placer) {
    const key = { id: ++this.keyCount, specs, sandboxes: null, reason: null };
    this.send(key, placer);
    return key;
  }

  livePlacer() {
    return this.dice.oneOf(...this.world.placers.filter((it) => it.alive));
  }

  send(key, placer) {
    const request = this.tries.size + 1;
    this.tries.set(request, { key, placer, answered: false });
    const bound = this.world.store.rows.get(key);
    placer.hear({ _tag: "Create", request, specs: key.specs, ...(bound && { bound }) });
  }

  resend(key, withinMs) {
    this.resendsDue++;
    this.world.clock.after(this.dice.between(0, withinMs), () => {
      this.resendsDue--;
      this.send(key, this.livePlacer());
    });
  }

  placerDied(placer) {
    for (const it of this.tries.values()) {
      if (it.placer !== placer || it.answered) continue;
      this.world.reached.add("resend after a placer's death");
      this.resend(it.key, 1000);
    }
  }

  answered(placer, answer) {
    const sent = this.tries.get(answer.request);
    assert(sent.placer === placer && !sent.answered, "a request was answered twice");
    sent.answered = true;
    if (answer._tag === "Reject") return void (sent.key.reason = answer.reason);
    this.world.keyChecker.accepted(sent.key, answer.sandboxes);
    sent.key.sandboxes = answer.sandboxes;
    this.held.push(...answer.sandboxes);
    if (!this.world.healed) answer.sandboxes.forEach((id) => this.play(id));
  }

  get allAnswered() {
    const tries = [...this.tries.values()];
    return this.resendsDue === 0 && tries.every((it) => it.answered || !it.placer.alive);
  }

  play(id) {
    this.world.clock.after(this.dice.between(0, 2000), () => {
      if (this.world.healed) return;
      const action = this.dice.oneOf("use", "use", "use", "pause", "pause", "resume", "stop");
      if (this.dice.chance(0.04) && action !== "use") this.askJob(id, action);
      else this.ask(id, action);
      if (action !== "stop") this.play(id);
    });
  }

  ask(id, action) {
    if (action === "stop") this.stoppedNames.add(nameOf(id));
    this.world.edges[id.node].ask(id, action);
  }

  jobOf(id) {
    const { project, job } = this.world.keyChecker.recordOf(id).key.specs[0];
    return { project, job };
  }

  askJob(id, action) {
    if (action === "stop") this.stoppedJobs.add(JSON.stringify(this.jobOf(id)));
    for (const edge of this.world.edges) edge.hear({ _tag: "AskJob", ...this.jobOf(id), action });
  }

  mayHaveStopped(id) {
    return (
      this.stoppedNames.has(nameOf(id)) || this.stoppedJobs.has(JSON.stringify(this.jobOf(id)))
    );
  }

  stopAll() {
    for (const id of this.held.splice(0)) this.ask(id, "stop");
  }
}
