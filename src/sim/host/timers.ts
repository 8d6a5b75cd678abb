/** A timer's payload is a guest's slot and a kind. The guest's fields tell whether it still holds. */

export const stepTimer = 0;
export const operationTimer = 1;

export function timerOf(slot: number, kind: number): number {
  return (slot << 1) | kind;
}

export function slotOf(timer: number): number {
  return timer >> 1;
}

export function kindOf(timer: number): number {
  return timer & 1;
}
