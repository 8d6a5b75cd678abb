/** A store in a folder, which many daemons may share. */
import { mkdir, readdir, rename, stat, unlink } from "node:fs/promises";
import { dirname, join } from "node:path";
import { causeOf, codeOf, refuse } from "../../../archive/errors.ts";
import { InputError } from "../../../core/errors.ts";
import { refuseOtherFormats, syncFolder } from "../../images/disk.ts";
import { ignore } from "../../promises.ts";
import { throughDraft } from "./draft.ts";
import { FolderSource } from "./folder-source.ts";
import { layoutVersion, type ObjectStore, unreachable, type WriteAt } from "./objects.ts";

/** A draft may be another daemon's, which a slow upload leaves unwritten for long. */
const abandonedAfterMs = 24 * 3_600_000;
const lastingCodes = /^(EACCES|EPERM|EROFS|ENOTDIR|EEXIST|ENOENT|ELOOP|ENAMETOOLONG)$/;

export class FolderStore extends FolderSource implements ObjectStore {
  private readonly drafts = this.placeOf(`${layoutVersion}/drafts`);
  private isLaidOut = false;

  async check(): Promise<void> {
    try {
      await this.layOut();
      await this.sweep();
      await throughDraft(
        this.drafts,
        () => Promise.resolve(),
        () => Promise.resolve(),
      );
    } catch (error) {
      if (error instanceof InputError) throw error;
      const fault = unreachable(this.folder, error);
      if (!lastingCodes.test(codeOf(fault.cause) ?? "")) throw fault;
      refuse(`cannot use ${this.folder} as the layer store: ${causeOf(fault.cause)}`);
    }
  }

  async put<A>(fill: (write: WriteAt) => Promise<A>, keyOf: (filled: A) => string): Promise<A> {
    // Only once: a layout that has gone since is a file system that is not mounted.
    if (!this.isLaidOut) {
      await this.layOut().catch((error: unknown) => {
        throw unreachable(this.folder, error);
      });
    }
    await this.sweep();
    return throughDraft(this.drafts, fill, async (filled, file, draft) => {
      const path = this.placeOf(keyOf(filled));
      await file.sync();
      await this.makeFolder(dirname(path));
      await rename(draft, path);
      await syncFolder(dirname(path));
    });
  }

  async remove(key: string): Promise<void> {
    await this.unlessMissing(key, unlink(this.placeOf(key)));
  }

  /** Never the layout's own, whose absence is a file system that is not mounted. */
  private async makeFolder(path: string): Promise<void> {
    if (path === this.placeOf(layoutVersion) || (await stat(path).catch(ignore))) return;
    await this.makeFolder(dirname(path));
    await mkdir(path, { recursive: true, mode: 0o700 });
    await syncFolder(dirname(path));
  }

  /** What it makes is private. A folder that is there already keeps its mode. */
  private async layOut(): Promise<void> {
    await mkdir(dirname(this.folder), { recursive: true });
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await refuseOtherFormats(this.folder, layoutVersion);
    const top = this.placeOf(layoutVersion);
    for (const name of ["sha256", "volumes", "drafts"]) {
      await mkdir(join(top, name), { recursive: true, mode: 0o700 });
    }
    for (const path of [top, this.folder]) await syncFolder(path);
    this.isLaidOut = true;
  }

  /** Removes what killed daemons left. Others may be at it too. */
  private async sweep(): Promise<void> {
    for (const name of await readdir(this.drafts).catch(() => [])) {
      const path = join(this.drafts, name);
      const draft = await stat(path).catch(ignore);
      if (draft && draft.mtimeMs < Date.now() - abandonedAfterMs) await unlink(path).catch(ignore);
    }
  }
}
