/** The thread of `probeModule`. It answers with why the module does not load, or with null. */
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../archive/errors.ts";
import { loadPolicyModule } from "../../config/policy-module.ts";

// Or else a module that awaits for ever would look like one that has exited.
setInterval(() => undefined, 60_000);
// No top-level await: Node 24 and 26 crash if a thread is ended just as such a module finishes.
void loadPolicyModule(workerData as string)
  .then(() => null, messageOf)
  .then((cause) => parentPort!.postMessage(cause));
