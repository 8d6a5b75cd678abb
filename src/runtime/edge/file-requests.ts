/** Lists, changes and watches what is in a sandbox's folders. */
import { posix } from "node:path";
import type { EntryChange, FileEntry } from "../../sdk/api/entries.ts";
import { Fields } from "../agent/entries.ts";
import type { fileCalls } from "../link/file-calls.ts";
import type { Handlers } from "../link/link.ts";
import { fieldProblem } from "../problem.ts";
import { find, type Found, use, wake } from "./finding.ts";
import type { LiveNode } from "./node.ts";
import type { Inquiry } from "./transfers.ts";

function absolute({ record }: Found, path: string): string {
  return posix.resolve(record.setup.cwd, path);
}

async function inquire(
  found: Found,
  inquiry: Omit<Inquiry, "kind">,
  user: string | null,
): Promise<Fields> {
  const what = { ...inquiry, kind: "entries", path: absolute(found, inquiry.path) } as const;
  return new Fields(await use(found, ({ transfers }) => transfers.inquire(what, user)));
}

function wordsOf(found: Found, { action, path, to, attributes }: EntryChange): string[] {
  if ((action === "move") !== (to !== undefined)) {
    throw fieldProblem("to", "goes with the action move, which needs it");
  }
  if ((action === "set-attributes") !== (attributes !== undefined)) {
    throw fieldProblem("attributes", "go with the action set-attributes, which needs them");
  }
  if (Object.keys(attributes ?? {}).some((name) => !name.startsWith("user."))) {
    throw fieldProblem("attributes", 'expected names that start with "user."');
  }
  if (action === "remove" && absolute(found, path) === "/") {
    throw fieldProblem("path", "/ cannot be removed");
  }
  return to === undefined ? Object.entries(attributes ?? {}).flat() : [absolute(found, to)];
}

/** As a walk gives them: what a folder holds comes right after it. */
function sorted(entries: readonly FileEntry[]): FileEntry[] {
  return entries
    .map((entry) => ({ entry, rank: entry.path.replaceAll("/", "\0") }))
    .sort((a, b) => (a.rank < b.rank ? -1 : 1))
    .map(({ entry }) => entry);
}

export function fileRequests(node: LiveNode): Handlers<typeof fileCalls> {
  return {
    async listEntries({ path, depth, user, ...target }) {
      const found = await wake(node, target);
      const fields = await inquire(found, { action: "list", path, words: [`${depth}`] }, user);
      await found.live!.trajectory.noteOften({ type: "list", path, user });
      const entries: FileEntry[] = [];
      while (!fields.isOver) entries.push(fields.entry());
      return sorted(entries);
    },
    async changeEntry({ change, ...target }) {
      const found = await wake(node, target);
      const { action, path, owner, user = null } = change;
      const words = wordsOf(found, change);
      const fields = await inquire(found, { action, path, owner, words }, user);
      await found.live!.trajectory.append({ body: { type: "change", request: change } });
      return { changed: fields.number() === 1, entry: action === "remove" ? null : fields.entry() };
    },
    async viewAsUser({ user, ...target }) {
      const found = await wake(node, target);
      const fields = await inquire(found, { action: "surroundings", path: "/", words: [] }, user);
      const { cwd, env, secrets, user: own } = found.record.setup;
      return {
        ...{ name: fields.text(), home: fields.text(), hasBash: fields.number() === 1 },
        ...{ diskUsedBytes: fields.number(), diskBytes: fields.number() },
        ...{ user: user ?? own, cwd, variables: Object.keys({ ...env, ...secrets }) },
      };
    },
    async openWatch({ path, isRecursive, user, ...target }) {
      const found = await wake(node, target);
      const number = await use(found, ({ transfers }) =>
        transfers.watch(absolute(found, path), isRecursive, user),
      );
      await found.live!.trajectory.noteOften({ type: "watch", path, user });
      return number;
    },
    readWatch: async ({ transfer, waits, ...target }) =>
      use(await find(node, target), ({ transfers }) => transfers.readWatch(transfer, waits)),
  };
}
