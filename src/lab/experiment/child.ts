/** The process of one run. Its argument is its parent's process id. */
import { inspect } from "node:util";
import { Worker } from "node:worker_threads";
import { InputError } from "../../core/errors.ts";
import type { Order, Reply } from "./pool.ts";
import { perform } from "./task.ts";

// In a thread of its own, because a policy that loops for ever would never let this one look.
const watchParent = `
  const parentId = Number(process.argv.at(-1));
  setInterval(() => process.ppid === parentId || process.kill(process.pid, "SIGKILL"), 200);`;
new Worker(watchParent, { eval: true, argv: [process.argv[2]], execArgv: [] }).unref();
process.once("disconnect", () => process.exit(1));

function finish(reply: Reply): void {
  process.send!(reply, () => process.exit(0));
}

process.once("message", ({ task, seed, storeFolder }: Order) => {
  perform(task, seed, storeFolder, (share) => process.send!({ share } satisfies Reply)).then(
    (measurement) => finish({ measurement }),
    (error: unknown) =>
      finish({ failure: error instanceof InputError ? error.message : inspect(error) }),
  );
});
