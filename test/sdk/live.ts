import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { startDaemon } from "../live/daemon.ts";
import { makeBusyboxRoot } from "../live/machine.ts";

/** A daemon for the suite, with the image `busybox` and the sandbox `box`. */
export function useDaemon() {
  const live = {};
  beforeAll(async () => {
    live.root = makeBusyboxRoot(mkdtempSync(join(tmpdir(), "dsec-sdk-")));
    live.daemon = await startDaemon();
    await live.daemon.client.images.import("busybox", live.root);
    live.box = await live.daemon.client.create({ image: "busybox", memoryMiB: 64 });
  });
  afterAll(async () => {
    await live.daemon?.stop();
    rmSync(live.root, { recursive: true });
  });
  return live;
}

export async function isRunning(box, commandLine) {
  const { stdout } = await box.run(["ps", "-o", "args"]);
  return stdout.split("\n").some((it) => it.trim() === commandLine);
}
