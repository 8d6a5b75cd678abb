/** Sends a node's reports. Of those that fall within one gap only the newest goes, at its end. */
import type { NodeUsage, Report } from "../../core/protocol.ts";
import type { Host } from "./host.ts";

export class Reporter {
  private readonly host: Host;
  private readonly gapMs: number;
  private isInGap = false;
  private report: Report | null = null;
  private usage: NodeUsage | null = null;

  constructor(host: Host) {
    this.host = host;
    this.gapMs = host.world.scenario.costs.reportGap;
  }

  tell(notice: Report | NodeUsage): void {
    if (!this.isInGap) this.send(notice);
    else if (notice._tag === "Report") this.report = notice;
    else this.usage = notice;
  }

  private send(notice: Report | NodeUsage): void {
    const { world, engine } = this.host;
    if (notice._tag === "Report") world.sendReport(notice);
    else world.reports.send(notice);
    if (this.gapMs === 0 || this.isInGap) return;
    this.isInGap = true;
    engine.at(engine.nowMs + this.gapMs, () => this.endGap());
  }

  private endGap(): void {
    const held = [this.usage, this.report].filter((it) => it !== null);
    this.usage = this.report = null;
    this.isInGap = false;
    if (this.host.isUp) for (const notice of held) this.send(notice);
  }
}
