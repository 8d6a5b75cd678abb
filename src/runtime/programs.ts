/** The static C programs of guest/, which the build puts in dist/guest. */
import { fileURLToPath } from "node:url";

export function programPath(
  name: `dsec-${"agent" | "launcher" | "init" | "keeper" | "player"}`,
): string {
  // The same from src/runtime and from dist/runtime.
  return fileURLToPath(new URL(`../../dist/guest/${process.arch}/${name}`, import.meta.url));
}
