import type { Command } from "./protocol.ts";
import { hashText } from "./support/random.ts";

/**
 * A 64-bit running hash of commands and their times. It covers what each command decides (who,
 * where, what), and leaves out figures that only describe, such as a report's totals.
 */
export class DecisionDigest {
  private high = 0x1234567;
  private low = 0x7654321;

  add(command: Command, nowMs: number): void {
    // Microseconds, of which the low 32 bits are enough.
    this.mix((nowMs * 1000) | 0);
    switch (command._tag) {
      case "Report":
        return this.mixAll(1, command.node, command.lastSerial, command.openSlots);
      case "NodeUsage":
        return this.mixAll(2, command.node, command.sequence, command.live.length);
      case "Offer":
        return this.mixAll(3, command.node, command.placer, command.ticket);
      case "Admit":
        return this.mixAll(4, command.sandbox.node, command.sandbox.serial, command.ticket);
      case "Bind":
        return this.mixAll(5, command.request, command.expectedVersion, command.ticket);
      case "Commit":
        return this.mixAll(6, command.node, command.epoch, command.serial);
      case "Verdict":
        return this.mixAll(7, command.placer, command.ticket, command.verdict.length);
      case "Start":
        return this.mixAll(8, command.sandbox.node, command.sandbox.epoch, command.sandbox.serial);
      case "Accept":
        return this.mixAll(9, command.placer, command.request, command.sandboxes.length);
      case "Operate":
        return this.mixAll(10, command.node, command.serial, command.operation.length);
      case "Ended":
        return this.mixAll(
          11,
          command.sandbox.node,
          command.sandbox.serial,
          hashText(command.outcome),
        );
      case "Refuse":
        return this.mixAll(12, command.report.node, command.placer, command.ticket);
      default:
        return this.mix(hashText(JSON.stringify(command)));
    }
  }

  toString(): string {
    return [this.high, this.low].map((word) => (word >>> 0).toString(16).padStart(8, "0")).join("");
  }

  private mixAll(kind: number, a: number, b: number, c: number): void {
    // Odd factors, so that a change in any one of the numbers shows.
    this.mix(kind + Math.imul(a, 0x9e3779b1) + Math.imul(b, 0x85ebca6b) + Math.imul(c, 0xc2b2ae35));
  }

  private mix(word: number): void {
    const high = Math.imul(this.high ^ word, 0x85ebca6b);
    this.high = ((high ^ (high >>> 15)) + this.low) | 0;
    this.low = (Math.imul(this.low ^ (high >>> 13), 0xc2b2ae35) + 1) | 0;
  }
}
