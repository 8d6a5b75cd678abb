import type { ObjectStore, WriteAt } from "./objects.ts";

export interface Choice {
  /** May fail with a `StoreFault`. */
  choose(use: "read" | "write"): ObjectStore | Promise<ObjectStore>;
  placeOf(key: string): string;
}

/** Passes each call to the store that is chosen for it then. */
export class ChosenStore implements ObjectStore {
  private readonly choice: Choice;

  constructor(choice: Choice) {
    this.choice = choice;
  }

  placeOf(key: string): string {
    return this.choice.placeOf(key);
  }

  async read(...range: Parameters<ObjectStore["read"]>): Promise<Buffer> {
    return (await this.choice.choose("read")).read(...range);
  }

  async readPiece(...range: Parameters<ObjectStore["readPiece"]>): Promise<Buffer> {
    return (await this.choice.choose("read")).readPiece(...range);
  }

  async *stream(key: string): AsyncGenerator<Buffer> {
    yield* (await this.choice.choose("read")).stream(key);
  }

  async has(key: string): Promise<boolean> {
    return (await this.choice.choose("read")).has(key);
  }

  async put<A>(fill: (write: WriteAt) => Promise<A>, keyOf: (filled: A) => string): Promise<A> {
    return (await this.choice.choose("write")).put(fill, keyOf);
  }

  async remove(key: string): Promise<void> {
    return (await this.choice.choose("write")).remove(key);
  }

  async check(signal?: AbortSignal): Promise<void> {
    return (await this.choice.choose("write")).check(signal);
  }
}
