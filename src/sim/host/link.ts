/** Something that serves work in turn at a fixed rate: a disk, a network link, a kernel lock. */
export class Link {
  private readonly msPerUnit: number;
  private freeAtMs = 0;
  private urgentFreeAtMs = 0;

  constructor(unitsPerSecond: number) {
    this.msPerUnit = 1000 / unitsPerSecond;
  }

  /** Returns when the work's turn begins. */
  takeTurn(units: number, nowMs: number): number {
    const beginsAtMs = Math.max(this.freeAtMs, nowMs);
    this.freeAtMs = beginsAtMs + units * this.msPerUnit;
    return beginsAtMs;
  }

  /** Returns when the work is done. Urgent work passes the rest, and delays what comes later. */
  serve(units: number, nowMs: number, isUrgent = false): number {
    this.takeTurn(units, nowMs);
    if (!isUrgent) return this.freeAtMs;
    return (this.urgentFreeAtMs = Math.max(this.urgentFreeAtMs, nowMs) + units * this.msPerUnit);
  }
}
