const maxStepsAtOneInstant = 20_000;

/** Virtual time. Steps due at the same time run in the order in which they were added. */
export class Clock {
  /** The next step is last. */
  steps = [];

  constructor(startMs = 0) {
    this.nowMs = startMs;
  }

  after(delayMs, run) {
    this.at(this.nowMs + delayMs, run);
  }

  at(atMs, run) {
    const step = { atMs: Math.max(atMs, this.nowMs), run };
    this.steps.splice(this.steps.findLastIndex((it) => it.atMs > step.atMs) + 1, 0, step);
  }

  pass(spanMs) {
    const endMs = this.nowMs + spanMs;
    let atThisInstant = 0;
    while (this.steps.length > 0 && this.steps.at(-1).atMs <= endMs) {
      const { atMs, run } = this.steps.pop();
      atThisInstant = atMs > this.nowMs ? 0 : atThisInstant + 1;
      if (atThisInstant > maxStepsAtOneInstant) throw new Error(`livelock at ${atMs} ms`);
      this.nowMs = atMs;
      run();
    }
    this.nowMs = endMs;
  }
}
