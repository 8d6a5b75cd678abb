/** Requests that read the trajectory, or that it keeps from being carried out twice. */
import { fingerprintOf } from "../fingerprint.ts";
import type { Handlers } from "../link/link.ts";
import type { edgeCalls } from "../link/messages.ts";
import { fieldProblem, quoted } from "../problem.ts";
import { askCore, find, infoOfFound, liveOf } from "./finding.ts";
import type { LiveNode } from "./node.ts";
import { TrajectoryReader } from "./trajectory-reader.ts";

type Calls = "readTrajectory" | "findUpload" | "setNetwork";

function usedOtherwise(key: string): Error {
  return fieldProblem("key", `${quoted(key)} was used for another request`, "conflict");
}

export function trajectoryRequests(node: LiveNode): Pick<Handlers<typeof edgeCalls>, Calls> {
  const { steps } = node.journal;
  return {
    async readTrajectory({ fromStep, ...target }) {
      const { record, live } = await find(node, target);
      return new TrajectoryReader(node.journal, record).page(fromStep, live?.isRemoved ?? true);
    },
    async findUpload({ key, what, user, ...target }) {
      const { record } = await find(node, target);
      const step = await steps.findByKey(record.id.serial, key);
      if (step === null) return null;
      if (step.type !== "write-file" && step.type !== "unpack") throw usedOtherwise(key);
      const { type: kind, path, owner, sha256 } = step;
      const mode = kind === "write-file" ? step.mode : undefined;
      if (
        fingerprintOf({ kind, path, mode, owner, user: step.user }) !==
        fingerprintOf({ ...what, user })
      ) {
        throw usedOtherwise(key);
      }
      return { sha256 };
    },
    async setNetwork({ key, rules, ...target }) {
      const found = await find(node, target);
      const isRepeat = async (): Promise<boolean> => {
        const step = key === undefined ? null : await steps.findByKey(found.record.id.serial, key);
        if (step === null) return false;
        if (fingerprintOf(step) === fingerprintOf({ type: "network", rules })) return true;
        throw usedOtherwise(key!);
      };
      if (await isRepeat()) return infoOfFound(found);
      const sandbox = await liveOf(found);
      askCore(node, sandbox, "use");
      do await sandbox.pauses.untilAwake();
      while (!(await sandbox.setNetwork(rules, key, isRepeat)));
      return sandbox.info;
    },
  };
}
