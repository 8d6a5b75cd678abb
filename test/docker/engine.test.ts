import Docker from "dockerode";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join } from "node:path";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import ts from "typescript";
import { expect, onTestFinished, test } from "vitest";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { patiently, programs, tarOf } from "./fixture.ts";

describeLive("the tests' Docker Engine", programs, () => {
  test("leaves nothing behind when the process that started it is killed", async () => {
    const folder = mkdtempSync(join(tmpdir(), "dsec-docker-test-"));
    onTestFinished(() => rmSync(folder, { recursive: true }));
    const source = readFileSync(new URL("../live/docker-engine.ts", import.meta.url), "utf8");
    const script = `${source}\nprocess.stdout.write((await startDockerEngine()).host);`;
    writeFileSync(join(folder, "owner.mjs"), ts.transpile(script, { target: "esnext" }));
    const owner = spawn(process.execPath, [join(folder, "owner.mjs")]);
    onTestFinished(() => void owner.kill());
    const socketPath = String((await once(owner.stdout, "data"))[0]).slice("unix://".length);

    const api = new Docker({ socketPath, host: undefined });
    const image = Readable.from([tarOf(makeBusyboxRoot(join(folder, "root")))]);
    await text(await api.importImage(image, { repo: "busybox" }));
    const container = await api.createContainer({ Image: "busybox", Cmd: ["/bin/sleep", "600"] });
    await container.start();
    await container.pause();
    const name = basename(dirname(socketPath));
    const cgroups = () => spawnSync("find", ["/sys/fs/cgroup", "-maxdepth", "2"]).stdout.toString();
    expect(cgroups()).toContain(name);
    expect(readFileSync("/proc/self/mounts", "utf8")).not.toContain(name);

    owner.kill("SIGKILL");
    await expect.poll(() => existsSync(dirname(socketPath)), patiently).toBe(false);
    // A cgroup cannot go before its processes.
    expect(cgroups()).not.toContain(name);
  });
});
