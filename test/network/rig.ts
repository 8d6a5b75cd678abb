/** A real daemon on the host of a `World`, for one suite. */
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Daemon } from "../live/daemon.ts";
import { startDockerEngine } from "../live/docker-engine.ts";
import { importBusybox } from "../live/rig.ts";
import { World, worldSettings } from "./world.ts";

/** For `describeLive`. */
export const networkPrograms = ["nft", "ip", "nsenter", "unshare"];

export async function startDaemonIn(world, set) {
  const daemon = new Daemon({ set: [...worldSettings, ...set], within: world.host.within });
  // It then listens on this port in the host's namespace, which is where the door leads.
  daemon.url = `http://127.0.0.1:${await world.openDoor()}`;
  await daemon.start();
  return daemon;
}

/** As `useRig`, for one of its `drivers`. Its fields are filled in before the first test. */
export function useNetworkRig({ backend, set }, ...more) {
  const rig = {
    world: new World(),
    daemon: undefined,
    dsec: undefined,
    engine: undefined,
    /** Removed when the test ends. */
    async create(network, options = {}) {
      const box = await rig.dsec.create({ image: "busybox", backend, network, ...options });
      onTestFinished(() => box.remove());
      return box;
    },
  };
  beforeAll(async () => {
    await rig.world.start();
    if (set.some((it) => it.includes("docker"))) rig.engine = await startDockerEngine();
    const host = rig.engine === undefined ? [] : [`node.dockerHost=${rig.engine.host}`];
    rig.daemon = await startDaemonIn(rig.world, [...set, ...host, ...more]);
    rig.dsec = rig.daemon.client;
    await importBusybox(rig.dsec);
  });
  afterAll(async () => {
    try {
      await rig.daemon?.stop();
    } finally {
      await Promise.all([rig.engine?.stop(), rig.world.stop()]);
    }
  });
  return rig;
}

/** For each HOST:PORT, "open", "refused" or "unresolved", or else what nc said. */
export async function reach(box, ...targets) {
  const script = 'for it; do echo $(nc -w 10 "${it%:*}" "${it#*:}" </dev/null 2>&1); done';
  const { stdout } = await box.run(["sh", "-c", script, "sh", ...targets]);
  const words = {
    "hello from": "open",
    "Connection refused": "refused",
    "bad address": "unresolved",
  };
  const wordFor = (line) =>
    Object.entries(words).find(([text]) => line.includes(text))?.[1] ?? line;
  return stdout.slice(0, -1).split("\n").map(wordFor);
}
