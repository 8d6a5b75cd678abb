/** The network service's program. Its arguments are its folder and the edge's name. */
import { spawnSync } from "node:child_process";
import { openSync } from "node:fs";
import { join } from "node:path";
import { takenExitCode } from "../../layers/devices/protocol.ts";
import { takeShelter } from "../../layers/devices/shelter.ts";
import { programPath } from "../../programs.ts";
import { runService } from "./service.ts";

const [folder = "", edgeName = ""] = process.argv.slice(2);

const lock = spawnSync(programPath("dsec-launcher"), ["lock-stdin"], {
  stdio: [openSync(join(folder, "lock"), "a"), "ignore", "inherit"],
});
if (lock.error) throw lock.error;
if (lock.status !== 0) process.exit(lock.status === 1 ? takenExitCode : 1);

// A slip over one sandbox must not cut off all the others.
process.on("unhandledRejection", (error) => console.error(error));

process.on("exit", takeShelter(edgeName, "network"));
await runService(folder, edgeName);
