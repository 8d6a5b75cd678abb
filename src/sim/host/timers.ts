/** A timer's payload is a guest's slot and a kind. The guest's fields tell whether it still holds. */
import type { Guest } from "./guest.ts";

export const stepTimer = 0;
export const operationTimer = 1;
export const reclaimTimer = 2;

export function timerOf(guest: Guest, kind: number): number {
  return (guest.slot << 2) | kind;
}

export function slotOf(timer: number): number {
  return timer >> 2;
}

export function kindOf(timer: number): number {
  return timer & 3;
}
