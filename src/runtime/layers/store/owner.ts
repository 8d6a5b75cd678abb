/** Which deployment a store belongs to. Two would each collect layers that the other uses. */
import { StoreFault } from "../types.ts";
import { layoutVersion, type ObjectSource, type ObjectStore } from "./objects.ts";

export const ownerKey = `${layoutVersion}/owner`;

const mostBytes = 256;

/** Null if nobody has claimed it. */
export async function ownerOf(objects: ObjectSource): Promise<string | null> {
  try {
    return (await objects.readPiece(ownerKey, 0, mostBytes)).toString().trim();
  } catch (error) {
    if (error instanceof StoreFault && error.kind === "missing") return null;
    throw error;
  }
}

export function setOwner(objects: ObjectStore, deployment: string): Promise<void> {
  return objects.put(
    (write) => write(Buffer.from(deployment), 0),
    () => ownerKey,
  );
}
