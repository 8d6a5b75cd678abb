/** The thread of `dsec policy check`. A module that exits or fills the heap ends only this. */
import { parentPort, workerData } from "node:worker_threads";
import { InputError } from "../core/errors.ts";
import {
  type PolicyCheck,
  type PolicyCheckOptions,
  searchForFailure,
} from "../lab/kit/check-policy.ts";

export type Reply =
  | { readonly stage: "loading" | "running" }
  | { readonly check: PolicyCheck }
  | { readonly refusal: string };

const send = (reply: Reply): void => parentPort!.postMessage(reply);

send({ stage: "loading" });
const onLoaded = (): void => send({ stage: "running" });
// No top-level await: Node 24 and 26 crash if a thread is ended just as such a module finishes.
searchForFailure(workerData as PolicyCheckOptions, { onLoaded }).then(
  (check) => send({ check }),
  (error: unknown) => {
    if (!(error instanceof InputError)) throw error;
    send({ refusal: error.message });
  },
);
