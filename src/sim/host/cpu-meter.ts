/** A sandbox's CPU as an edge sees it: the rise of a counter over the last period. */
export class CpuMeter {
  meanMilli = 0;
  /** A counter that is read for the first time gives no rate. */
  private reads = 0;
  private levelMilli = 0;
  /** The changes since the last read, and the same weighted by their times. */
  private riseMilli = 0;
  private riseMilliMs = 0;

  /** Then no read tells anything new before the next change. */
  get isSteady(): boolean {
    return this.reads > 1 && this.meanMilli === this.levelMilli && this.riseMilliMs === 0;
  }

  note(levelMilli: number, nowMs: number): void {
    this.riseMilli += levelMilli - this.levelMilli;
    this.riseMilliMs += (levelMilli - this.levelMilli) * nowMs;
    this.levelMilli = levelMilli;
  }

  read(nowMs: number, periodMs: number): void {
    // Each change was missing from the start of the period until its time.
    const missedMilliMs = this.riseMilliMs - this.riseMilli * (nowMs - periodMs);
    const meanMilli = Math.max(0, Math.round(this.levelMilli - missedMilliMs / periodMs));
    this.meanMilli = this.reads++ === 0 ? 0 : meanMilli;
    this.riseMilli = this.riseMilliMs = 0;
  }
}
