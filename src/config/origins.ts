import type { Origin, Path } from "./written.ts";

function keyOf(path: Path): string {
  return JSON.stringify(path.map(String));
}

/** Where each value of a loaded configuration was written. */
export class Origins {
  private readonly byPath = new Map<string, Origin>();
  private readonly root: Origin;

  constructor(root: Origin) {
    this.root = root;
  }

  set(path: Path, origin: Origin): void {
    this.byPath.set(keyOf(path), origin);
  }

  /** A value that nobody wrote belongs to the nearest map or list above it that somebody did. */
  get(path: Path): Origin {
    for (let length = path.length; length > 0; length--) {
      const origin = this.byPath.get(keyOf(path.slice(0, length)));
      if (origin !== undefined) return origin;
    }
    return this.root;
  }
}
