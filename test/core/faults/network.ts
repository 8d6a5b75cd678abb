import { Dice } from "./dice.ts";

/** Until it heals, it delays, reorders, repeats and loses messages, and cuts machines off. */
export class Network {
  cutOff = new Set();

  constructor(world) {
    this.world = world;
    this.dice = new Dice(world.plan.seed, 1);
  }

  send(from, to, message) {
    const { plan, clock, healed } = this.world;
    const { dice } = this;
    if (healed) return clock.after(Math.min(1, plan.delayMs), () => to.hear(message));
    if (this.cutOff.has(from) || this.cutOff.has(to)) return;
    for (let copies = dice.chance(plan.duplication) ? 2 : 1; copies > 0; copies--) {
      if (dice.chance(plan.loss)) continue;
      const mostMs = dice.chance(plan.straggling) ? 6000 : plan.delayMs;
      clock.after(dice.between(0, mostMs), () => to.hear(message));
    }
  }

  sendReliably(to, message) {
    this.world.clock.after(this.dice.between(0, 1500), () => to.hear(message));
  }
}
