/** Each sandbox that grows keeps a core busy with new pages, and starts share the cores with those. */
export class PageFaults {
  private readonly msPerMiB: number;
  private readonly cores: number;
  private endsMs: number[] = [];

  constructor(mibPerSecond: number, cpuMilli: number) {
    this.msPerMiB = 1000 / mibPerSecond;
    this.cores = cpuMilli / 1000;
  }

  add(growthMiB: number, nowMs: number): void {
    if (growthMiB > 0) this.underWayAt(nowMs).push(nowMs + growthMiB * this.msPerMiB);
  }

  /** Of a start that begins now. */
  stretchAt(nowMs: number): number {
    return 1 + this.underWayAt(nowMs).length / this.cores;
  }

  private underWayAt(nowMs: number): number[] {
    return (this.endsMs = this.endsMs.filter((it) => it > nowMs));
  }
}
