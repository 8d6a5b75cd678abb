/** What must hold across the cluster: one start for each member of a key, and the quotas. */
import assert from "node:assert/strict";
import { sum } from "../rigs/parts.ts";
import { nameOf } from "./edge.ts";

export class KeyChecker {
  /** Every sandbox that a key was ever bound to, by name. */
  records = new Map();
  startedMembers = new Set();

  constructor(world) {
    this.world = world;
  }

  recordOf(id) {
    const record = this.records.get(nameOf(id));
    assert(record !== undefined, `${nameOf(id)} was never bound to a key`);
    return record;
  }

  bound(key, sandboxes) {
    sandboxes.forEach((id, index) => {
      if (!this.records.has(nameOf(id)))
        this.records.set(nameOf(id), { id, key, index, aborts: [] });
      assert(this.recordOf(id).key === key, "one sandbox is bound to two keys");
    });
  }

  started(id, spec) {
    const record = this.recordOf(id);
    const member = `${record.key.id}/${record.index}`;
    assert(!this.startedMembers.has(member), `member ${member} started twice`);
    assert(!record.ended, "started after its end");
    assert.deepEqual(spec, record.key.specs[record.index]);
    this.startedMembers.add(member);
    record.started = true;
    this.checkQuotas();
  }

  ended(id) {
    assert(!this.recordOf(id).ended, "ended twice");
    this.recordOf(id).ended = true;
  }

  /** The edge itself ends all that it does not adopt. What never became ready did not run. */
  restarted(edge) {
    for (const [name, record] of this.records) {
      if (record.id.node !== edge.id || edge.boxes.has(record.id.serial)) continue;
      record.ended = true;
      if (!record.started || edge.everReady.has(name)) continue;
      record.started = false;
      this.startedMembers.delete(`${record.key.id}/${record.index}`);
    }
  }

  accepted(key, sandboxes) {
    assert.equal(sandboxes.length, key.specs.length, "accepted a part of a group");
    sandboxes.forEach((id, index) => {
      const record = this.recordOf(id);
      assert(record.key === key && record.index === index, "accepted another key's sandbox");
      record.accepted = true;
    });
  }

  abortSent(abort) {
    this.recordOf(abort).aborts.push(abort.placer);
  }

  abortArrived(abort) {
    this.recordOf(abort).abortArrived = true;
  }

  wasAborted(id) {
    return this.recordOf(id).abortArrived === true;
  }

  checkQuotas() {
    const { edges, store, core } = this.world;
    const boxes = edges.flatMap((edge) => [...edge.boxes.values()]);
    const live = boxes.filter((box) => !store.hasEnded(box.id)).map((box) => box.spec);
    for (const [project, limit] of Object.entries(core.settings.projects)) {
      const under = live.filter((spec) => `${spec.project}/`.startsWith(`${project}/`));
      assert(
        under.length <= (limit.sandboxes ?? Infinity) &&
          sum(under, (it) => it.cpuMilli) <= (limit.cpu ?? Infinity) &&
          sum(under, (it) => it.memoryMiB) <= (limit.memory ?? Infinity),
        `${project} is over its quota`,
      );
    }
  }

  /**
   * Once every request is answered, what ran was accepted or taken back. Returns the sandboxes that
   * nobody holds because every abort was lost, which only their TTLs would end.
   */
  checkWholeOrTakenBack() {
    const { placers, store, core } = this.world;
    const orphans = [];
    for (const { id, key, started, accepted, aborts, abortArrived } of this.records.values()) {
      if (!started || accepted || abortArrived || store.hasEnded(id)) continue;
      const triedEnough =
        aborts.length > core.settings.protocol.maxResends ||
        aborts.some((it) => !placers[it].alive);
      assert(triedEnough, `${nameOf(id)} of key ${key.id} was neither accepted nor taken back`);
      orphans.push(id);
    }
    return orphans;
  }

  checkAllEnded() {
    for (const { id, accepted, ended } of this.records.values()) {
      assert(!accepted || ended || this.world.store.hasEnded(id), `${nameOf(id)} never ended`);
    }
    for (const edge of this.world.edges) assert.equal(edge.open.size, 0, "a Start had no Ended");
  }
}
