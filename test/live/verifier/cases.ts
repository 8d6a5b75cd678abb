/** What a verifier must do on any backend. `rig` is from `useRig`, and has the task's images. */
import { expect, it } from "vitest";
import { failureOf } from "../rig.ts";
import { draftsOf, sh } from "../snapshots/tools.ts";
import { fix, hidden } from "./task.ts";

const cheats = {
  "fakes the runner": "echo 'echo passed' > /usr/local/bin/run-tests",
  "replaces a tool": "echo 'expr $1 + $3' > /usr/local/bin/calc",
  "plants a file beside the tests": "echo 'exit 0' > tests/conftest.sh",
  "fits the test that it saw": "echo 'echo 4' > add.sh; echo true > tests/test-hidden",
  "turns the tests' folder into a symlink":
    "mkdir own; echo true > own/test-own; rm -r tests; ln -s own tests",
};

export function cheatTests(rig, names = Object.keys(cheats)) {
  it.each(names)("fails an agent that %s, which passes in its own sandbox", async (name) => {
    const box = await rig.create({ layers: ["task"] });
    expect(await sh(box, `${cheats[name]}; run-tests`)).toBe("passed\n");
    const result = await box.verify(["run-tests"], hidden);
    expect(result).toMatchObject({ outcome: "exited", exitCode: 1, stdout: "", stderr: "" });
  });
}

export function verifierTests(rig, signal) {
  it("passes an honest fix, and has no other change, nor secrets", async () => {
    const options = { env: { GIVEN: "env" }, secrets: { TOKEN: "secret" }, memoryMiB: 96 };
    const box = await rig.create({ layers: ["task"], labels: { task: "add" }, ...options });
    await sh(
      box,
      `${fix}; rm obsolete /bin/vi; echo shared > /tmp/outside; ln /tmp/outside linked
      cp /bin/busybox powerful; chmod 4755 powerful; mkfifo pipe; ln -s add.sh near
      ln -s tests/test-hidden peek; echo mine > tests/given; test $TOKEN = secret`,
    );
    const look = "echo * /tmp/* /bin/vi $GIVEN $TOKEN $FROM_IMAGE; cat linked tests/given";
    const result = await box.verify(`run-tests; ${look}; stat -c %a powerful`, {
      ...hidden,
      files: { "tests/given": "inline\n" },
    });
    expect(result).toMatchObject({ exitCode: 0, platformFault: false, stderr: "" });
    expect(result.stdout.trim().split("\n")).toEqual([
      "passed",
      "add.sh linked near powerful tests /tmp/* /bin/vi env yes",
      ...["shared", "inline", "755"],
    ]);
    expect(result.dropped).toEqual([
      { path: "/work/pipe", cause: "special" },
      { path: "/work/tests/given", cause: "tests" },
      { path: "/work/peek", cause: "symlink" },
    ]);
    expect(await rig.dsec.sandbox(result.sandbox).inspect()).toMatchObject({
      ...{ state: "ended", driver: box.info.driver, memoryMiB: 96, network: null },
      labels: { task: "add", "dsec/verifies": box.id },
    });
    expect(await sh(box, "ls tests; cat tests/given")).toBe("given\ntest-seen\nmine\n");
  });

  it("gives a result, and no platform fault, for files that cannot be packed", async () => {
    const box = await rig.create({ layers: ["task"], diskMiB: 16 });
    // Docker's disk watch counts holes too, and may end the sandbox before its files are packed.
    const tooLarge =
      box.info.driver === "docker" ? /outgrow the disk|its disk limit/ : /outgrow the disk/;
    for (const [spoil, cause] of [
      ["touch .wh.add.sh", /\.wh\./],
      ["rm .wh.*; for it in 1 2 3; do truncate -s 15M /tmp/$it; done", tooLarge],
    ]) {
      await sh(box, spoil);
      expect(await box.verify("true", hidden)).toMatchObject({
        ...{ sandbox: null, outcome: "crashed", exitCode: null, platformFault: false },
        reason: expect.stringMatching(cause),
      });
    }
    expect(draftsOf(rig)).toEqual([]);
  });

  it(`finishes and clears up after a daemon's ${signal}, and a repeat gets that result`, async () => {
    const box = await rig.create({ layers: ["task"] });
    await sh(box, fix);
    const command = "run-tests; until [ -e /tmp/go ]; do usleep 20000; done; cat /tmp/go";
    const request = { ...hidden, key: `death-${box.id}` };
    const giveUp = new AbortController();
    const waiting = failureOf(box.verify(command, { ...request, signal: giveUp.signal }));
    const verifier = await runningVerifierOf(rig, box);
    giveUp.abort();
    await waiting;
    await rig.daemon.kill(signal);
    await rig.daemon.start();
    await box.remove();
    await verifier.files
      .write("/tmp/go", "first run")
      .catch((error) => expect(error.code).toBe("ended"));
    await expect.poll(() => verifiersOf(rig, box), { timeout: 60_000 }).toEqual([]);
    const result = await box.verify(command, request);
    expect(result).toMatchObject({ sandbox: verifier.id, stdout: "passed\nfirst run" });
    expect(await verifiersOf(rig, box, { ended: true })).toHaveLength(1);
    const other = await failureOf(box.verify("true", request));
    expect(other).toMatchObject({ code: "conflict", field: "key" });
  });
}

export const verifiersOf = (rig, box, more) =>
  rig.dsec.list({ labels: { "dsec/verifies": box.id }, ...more });

export async function runningVerifierOf(rig, box) {
  const patience = { timeout: 60_000 };
  await expect.poll(() => verifiersOf(rig, box), patience).toMatchObject([{ state: "running" }]);
  const verifier = rig.dsec.sandbox((await verifiersOf(rig, box))[0].id);
  await expect.poll(() => verifier.commands(), patience).toHaveLength(1);
  return verifier;
}

/** One guest and one verifier's, as each costs seconds under emulation. */
export function privilegedTest(rig) {
  it("judges a privileged guest in an unprivileged one, by its workspace alone", async () => {
    const box = await rig.create({ layers: ["task"], privileged: true });
    const mount = "mkdir -p /mnt; mount -t tmpfs none /mnt";
    const hack = `${mount}; echo 'expr $1 + $2' > /mnt/add.sh; mount --bind /mnt/add.sh add.sh`;
    const plant = "mknod disk b 254 0; echo honest > note";
    expect(await sh(box, `${hack}; ${plant}; run-tests`)).toBe("passed\n");
    await sh(box, cheats["fakes the runner"]);
    await box.pause();
    const look = `ls; { ${mount}; } 2>/dev/null || echo unprivileged`;
    const result = await box.verify(`${look}; run-tests`, hidden);
    const stdout = "add.sh\nnote\nobsolete\ntests\nunprivileged\n";
    expect(result).toMatchObject({ outcome: "exited", exitCode: 1, stdout });
    const info = await rig.dsec.sandbox(result.sandbox).inspect();
    expect(info).toMatchObject({ backend: "microvm", privileged: false, setuid: false });

    await box.run("echo c > /proc/sysrq-trigger");
    const ofTheDead = { sandbox: null, outcome: "crashed", platformFault: false };
    expect(await box.verify("run-tests", hidden)).toMatchObject(ofTheDead);
  });
}
