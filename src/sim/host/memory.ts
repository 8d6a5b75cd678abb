/** What a sandbox holds in memory, and what the kernel does when a node has none left. */
import { itemsOf } from "../../core/support/serial-table.ts";
import { type Guest, Time } from "./guest.ts";
import type { Host } from "./host.ts";

/** Call after any change to what decides it. */
export function refreshResident(host: Host, guest: Guest): void {
  const fullMiB = Math.min(guest.limitMiB, guest.wantedMiB + guest.privateMiB);
  const runningMiB = Math.max(0, fullMiB - guest.reclaimedMiB);
  const residentMiB = guest.isSwappedOut
    ? Math.ceil(runningMiB * guest.costs.pausedShare)
    : runningMiB;
  if (residentMiB === guest.residentMiB) return;
  host.addMemory(residentMiB - guest.residentMiB);
  guest.residentMiB = residentMiB;
  host.sampler.noteChange(guest);
}

export function coldMiB(guest: Guest): number {
  return guest.reclaimedMiB > 0 ? 0 : Math.floor(guest.residentMiB * guest.costs.coldShare);
}

/** Like Linux, kills the largest until the rest fits. The core hears of it afterwards. */
export function killWhileOutOfMemory(host: Host): void {
  while (host.usedMiB > host.limitMiB) {
    const running = itemsOf(host.guests).filter((guest) => guest.get(Time.readyAt) >= 0);
    if (running.length === 0) return;
    const largest = running.reduce((a, b) => (b.residentMiB > a.residentMiB ? b : a));
    if (largest.stage === "live") largest.ending = "kernel-oom";
    host.tell({ _tag: "Exited", serial: largest.serial, outcome: "evicted" });
  }
}
