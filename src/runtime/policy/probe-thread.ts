/** The thread of `probeModule`. It answers with why the module does not load, or with null. */
import { parentPort, workerData } from "node:worker_threads";
import { messageOf } from "../../archive/errors.ts";
import { loadPolicyModule } from "../../config/policy-module.ts";

// Or else a module that awaits for ever would look like one that has exited.
setInterval(() => undefined, 60_000);
parentPort!.postMessage(await loadPolicyModule(workerData as string).then(() => null, messageOf));
