/** The start of a process that outlives the daemon: the layer service, or the network service. */
import { spawnSync } from "node:child_process";
import { openSync } from "node:fs";
import { join } from "node:path";
import { programPath } from "../../programs.ts";
import { takenExitCode } from "./protocol.ts";
import { takeShelter } from "./shelter.ts";

/** Exits if another process already serves that folder. */
export function becomeService(folder: string, ...shelter: Parameters<typeof takeShelter>): void {
  const lock = spawnSync(programPath("dsec-launcher"), ["lock-stdin"], {
    stdio: [openSync(join(folder, "lock"), "a"), "ignore", "inherit"],
  });
  if (lock.error) throw lock.error;
  if (lock.status !== 0) process.exit(lock.status === 1 ? takenExitCode : 1);

  // A slip over one volume or one sandbox must not take all the node's others with it.
  process.on("unhandledRejection", (error) => console.error(error));

  process.on("exit", takeShelter(...shelter));
}
