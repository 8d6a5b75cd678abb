import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { Dsec } from "../../src/sdk/index.ts";
import { newMark, pidsWith, plant } from "./host.ts";
import { describeLive } from "./machine.ts";
import { drivers, failureOf, importBusybox, useRig } from "./rig.ts";

for (const name of ["fncall", "docker"]) {
  describeLive(
    `function calls on ${name === "docker" ? "docker" : "oci"}`,
    drivers[name].programs,
    () => {
      const rig = useRig(drivers[name]);
      const call = (options) =>
        rig.dsec.call({ image: "busybox", language: options.code && "sh", ...options });

      it("takes code, files and stdin, and gives the result", async () => {
        const files = {
          "lib/tool": { data: "#!/bin/sh\ntr a-z A-Z", mode: 0o755 },
          "/etc/extra": "x",
        };
        const result = await call({
          code: "lib/tool; cat /etc/extra; pwd >&2; exit 3",
          files,
          stdin: "in",
          user: "0",
        });
        expect(result).toMatchObject({
          outcome: "exited",
          exitCode: 3,
          stdout: "INx",
          stderr: "/work\n",
        });
        expect(await rig.dsec.sandbox(result.id).inspect()).toMatchObject({
          state: "ended",
          backend: "fncall",
        });
      });

      it("takes files as large as a request, and says when they cannot be written", async () => {
        const files = { big: Buffer.alloc(11_000_000) };
        expect((await call({ command: "wc -c < big", files })).stdout.trim()).toBe("11000000");
        const denied = call({ command: "true", files: { "/etc/mine": "" }, user: "worker" });
        expect(await failureOf(denied)).toMatchObject({ code: "forbidden", field: "files" });
      });

      it("leaves nothing for the next call to see", async () => {
        const mark = newMark();
        const look =
          "find / -xdev -name 'left*' 2>&-; ls /dev/shm; ps | grep -c '[s]leep'; echo ${SECRET-}";
        const clean = (await call({ code: look })).stdout;
        const litter = `touch left /left /tmp/left /dev/shm/left; rm /bin/ls; setsid sleep ${mark} &`;
        expect((await call({ code: litter, env: { SECRET: "1" } })).exitCode).toBe(0);
        expect(pidsWith(mark)).toEqual([]);
        expect((await call({ code: look })).stdout).toBe(clean);
      });

      it("ends a call at its timeout or its memory limit, and the next is unharmed", async () => {
        expect(await call({ code: "echo so far; sleep 99", timeoutMs: 500 })).toMatchObject({
          outcome: "timeout",
          stdout: "so far\n",
        });
        expect(
          (await call({ command: "dd if=/dev/zero of=/dev/null bs=99M count=1", memoryMiB: 32 }))
            .outcome,
        ).toBe("oom");
        expect(
          (await call({ command: "dd if=/dev/zero of=/dev/null bs=99M count=1; exit 137" }))
            .outcome,
        ).toBe("exited");
      });

      it("runs a call once for its key, also across kill -9", async () => {
        const mark = newMark();
        const options = {
          key: "once",
          code: `echo >> n; sleep ${mark}; wc -l < n; cat /proc/sys/kernel/random/uuid`,
        };
        const first = call(options);
        await expect.poll(() => pidsWith(`sleep\0${mark}`), { timeout: 20_000 }).toHaveLength(1);
        await rig.daemon.kill();
        process.kill(pidsWith(`sleep\0${mark}`)[0]);
        await rig.daemon.start();
        const { stdout } = await first;
        expect(stdout).toMatch(/^1\n[\da-f-]{36}\n$/);
        expect((await call(options)).stdout).toBe(stdout);
      });

      if (name === "docker") return;

      it("gives up a call whose client has left", async () => {
        const [mark, leave] = [newMark(), new AbortController()];
        const left = call({ argv: ["sleep", mark], timeoutMs: 0, signal: leave.signal });
        await expect.poll(() => pidsWith(mark), { timeout: 20_000 }).toHaveLength(1);
        leave.abort();
        await expect(left).rejects.toThrow();
        await expect.poll(() => pidsWith(mark), { timeout: 30_000 }).toEqual([]);
      });

      it("reuses a pooled container within a project, and never between two", async () => {
        const other = new Dsec({
          url: rig.daemon.url,
          apiKey: (await rig.dsec.keys.create("other")).secret,
        });
        await importBusybox(other);
        const containerOf = async (client) => {
          const box = await client.create({ image: "busybox", backend: "fncall" });
          const { agent } = await plant(box);
          const supervisor = /^PPid:\s*(\d+)/m.exec(
            readFileSync(`/proc/${agent}/status`, "utf8"),
          )[1];
          await box.remove();
          return supervisor;
        };
        const [ours, theirs] = [new Set(), new Set()];
        for (let turn = 0; turn < 8; turn++) {
          ours.add(await containerOf(rig.dsec));
          theirs.add(await containerOf(other));
        }
        expect(Math.max(ours.size, theirs.size)).toBeLessThan(8);
        expect([...ours].filter((it) => theirs.has(it))).toEqual([]);
      });
    },
  );
}
