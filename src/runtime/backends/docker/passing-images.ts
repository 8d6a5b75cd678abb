/** Images that serve one sandbox, such as a verifier's, and go with it. */
import type { Blueprint } from "../driver.ts";
import { type Engine, nullIfAbsent } from "./engine.ts";
import { repository } from "./images.ts";

export class PassingImages {
  readonly #engine: Engine;
  readonly #namePrefix: string;
  readonly #sandboxes = new Set<string>();

  constructor(engine: Engine, edgeName: string) {
    this.#engine = engine;
    this.#namePrefix = `${repository}:passing-${edgeName}-`;
  }

  /** Gives the image's name, unless it is one to keep. */
  note({ id, root }: Blueprint): string | undefined {
    if (!("layers" in root && root.isPassing)) return undefined;
    this.#sandboxes.add(id);
    return this.#namePrefix + id;
  }

  /** Once its container is gone. */
  async remove(sandboxId: string): Promise<void> {
    if (this.#sandboxes.delete(sandboxId)) await this.#remove(sandboxId);
  }

  async removeStrays(isStray: (sandboxId: string) => boolean): Promise<void> {
    const filters = { reference: [`${this.#namePrefix}*`] };
    const images = await this.#engine.call((abortSignal) =>
      this.#engine.api.listImages({ filters, abortSignal }),
    );
    for (const name of images.flatMap(({ RepoTags }) => RepoTags ?? [])) {
      const sandboxId = name.slice(this.#namePrefix.length);
      if (name.startsWith(this.#namePrefix) && isStray(sandboxId)) await this.#remove(sandboxId);
    }
  }

  async #remove(sandboxId: string): Promise<void> {
    this.#sandboxes.delete(sandboxId);
    const image = this.#engine.api.getImage(this.#namePrefix + sandboxId);
    await this.#engine.call((abortSignal) => image.remove({ abortSignal })).catch(nullIfAbsent);
  }
}
