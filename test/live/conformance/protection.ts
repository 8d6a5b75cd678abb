import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { landlockFinding } from "../../../src/runtime/backends/oci/check.ts";
import { makeBusyboxRoot } from "../machine.ts";
import { failureOf } from "../rig.ts";

/** A new folder that holds one of this machine's programs, and its libraries. */
function rootWith(program) {
  const root = fs.mkdtempSync(join(tmpdir(), "dsec-root-"));
  onTestFinished(() => fs.rmSync(root, { recursive: true }));
  const libraries = execFileSync("ldd", [program], { encoding: "utf8" }).match(/\/\S+/g);
  for (const path of [program, ...libraries]) {
    fs.mkdirSync(join(root, dirname(path)), { recursive: true });
    fs.copyFileSync(path, join(root, path));
  }
  return { root, libraries };
}

/** Busybox, with this machine's dynamic bash, and /work with links into it. */
async function importDynamic(rig) {
  const { root, libraries } = rootWith("/bin/bash");
  makeBusyboxRoot(root, { bash: false });
  fs.mkdirSync(join(root, "work/deep/tests"), { recursive: true });
  for (const name of ["deep/tests/a", "it's, a=b", "free"]) {
    fs.writeFileSync(join(root, "work", name), "kept\n");
  }
  fs.linkSync(join(root, "work/deep/tests/a"), join(root, "work/twin"));
  fs.symlinkSync("../work/deep", join(root, "work/link"));
  await rig.dsec.images.import("dynamic", root);
  return libraries;
}

/** Those of the shell texts that succeed. */
async function succeeding(box, texts) {
  const tries = texts.map((it, index) => `(${it}) > /dev/null 2>&1 && echo ${index}`);
  const { stdout } = await box.run(tries.join("\n"));
  return (stdout.match(/\d+/g) ?? []).map((index) => texts[index]);
}

export function protectionTests(rig) {
  it("runs the image's shell and users, though their files are replaced or gone", async () => {
    const box = await rig.create();
    const replace = `printf '#!/bin/busybox echo\n' > /bin/bash; cp /bin/bash /tmp/sh
      mv /tmp/sh /bin/sh; sed -i s/1000/0/g /etc/passwd; echo new:x:7:7::/: >> /etc/passwd`;
    await box.run("chmod 755 /bin/bash /bin/sh; ln /bin/bash /tmp/twin");
    expect(await box.run(replace, { key: "swap" })).toMatchObject({ exitCode: 0, stderr: "" });
    // What a command itself calls is the sandbox's own.
    expect((await box.run("/bin/bash -c 'exit 3'")).exitCode).toBe(0);
    const viaArgv = ["bash", "/bin/bash", "sh", "/bin/sh"].map((it) => [it, "-c", "exit 3"]);
    for (const command of ["exit 3", ...viaArgv]) {
      expect([command, (await box.run(command)).exitCode]).toEqual([command, 3]);
    }
    expect((await box.run("echo $UID", { user: "worker" })).stdout).toBe("1000\n");
    expect((await box.run("echo $UID", { user: "new" })).stdout).toBe("7\n");
    await box.run("rm -rf /bin /etc", { key: "wipe" });
    expect(await box.events()).toMatchObject(
      ["swap", "wipe"].map((command) => ({ event: "shell-changed", command })),
    );
    expect(await box.run("echo here; ls")).toMatchObject({
      stdout: "here\n",
      outcome: "exited",
      exitCode: 127,
      platformFault: false,
    });
  });

  it("keeps one command's processes from the pipes and memory of another's", async ({ skip }) => {
    skip(!rig.isVm && "remedy" in (await landlockFinding()), "this kernel has no Landlock");
    const intrusions = [": >> /proc/$(cat /tmp/pid)/fd/1", ": < /proc/$(cat /tmp/pid)/mem"];
    const ordinary = ["kill -0 $(cat /tmp/pid)", "echo > /dev/stdout", "ln /tmp/pid /root/"];
    const all = [...intrusions, ...ordinary];
    for (const tracing of [false, true]) {
      const box = await rig.create({ tracing });
      await box.start("echo $$ > /tmp/pid; exec sleep 999");
      await box.run("until [ -s /tmp/pid ]; do sleep 0.02; done");
      expect(await succeeding(box, all)).toEqual(tracing ? all : ordinary);
    }
  });

  if (["docker", "vm"].includes(rig.backend)) {
    return it("refuses to protect paths", async () => {
      expect(await failureOf(rig.create({ protect: ["/etc"] }))).toMatchObject({
        code: "unsupported",
        field: "protect",
      });
    });
  }

  it("keeps the shell's libraries, and protects the paths that it is given", async () => {
    const libraries = await importDynamic(rig);
    const protect = ["link/tests", "it's, a=b", "/work/deep/tests/a"];
    const box = await rig.create({ image: "dynamic", cwd: "/work", protect });
    const changes = [
      ...["deep/tests/a", `"it's, a=b"`, "/etc/ld.so.preload"].flatMap((it) => [
        ...[`echo x >> ${it}`, `rm ${it}`, `chmod 777 ${it}`, `ln ${it} /work/other`],
        `cp free new; mv new ${it}`,
      ]),
      ...["touch deep/tests/b", "rm link", "ln -sfn /tmp link", "rm -r deep"],
      ...["touch /dev/.dsec-shell/lib/a", "chmod 0 /dev/.dsec-shell/bash"],
      "mv /dev/.dsec-shell /dev/moved",
      // It falls back on a copy, and then cannot remove the original.
      "mv deep moved",
    ];
    const allowed = ["echo x >> free", "echo x > twin", "touch deep/b", "ln free /tmp/free"];
    expect(await succeeding(box, [...changes, ...allowed])).toEqual(allowed);
    expect(await failureOf(box.files.write("link/tests/a", "x"))).toMatchObject({
      code: "forbidden",
    });

    // As an upgrade of libc would, and worse.
    const spoil = libraries.map((it) => `echo spoiled > ${it}`).join("; ");
    expect(await box.run(spoil)).toMatchObject({ exitCode: 0, stderr: "" });
    const show = `cat link/tests/a "it's, a=b" /proc/$$/comm; ls -A / | grep dsec; missing`;
    expect(await box.run(show)).toMatchObject({
      stdout: "kept\nkept\nbash\n",
      stderr: "bash: line 1: missing: command not found\n",
    });
  });

  it("blames the create for a path that cannot be protected", async () => {
    const causes = { "/etc/none": "is not in the image", "/proc/1": "leads into", "/": "is the" };
    for (const [path, cause] of Object.entries(causes).slice(0, rig.isVm ? 1 : undefined)) {
      expect(await failureOf(rig.create({ protect: ["/bin", path] }))).toMatchObject({
        code: "invalid",
        field: "protect",
        platformFault: false,
        message: expect.stringContaining(`"${path}" ${cause}`),
      });
    }
  });

  if (rig.isVm) return;
  // Debian installs its dynamic busybox only in place of the static one, so another shell stands in.
  it("lets a dynamic busybox find itself in /proc", async () => {
    const { root } = rootWith("/bin/sh");
    fs.appendFileSync(join(root, "bin/sh"), "/proc/self/exe");
    fs.linkSync(join(root, "bin/sh"), join(root, "bin/busybox"));
    await rig.dsec.images.import("own-exe", root);
    const box = await rig.create({ image: "own-exe" });
    expect((await box.run("/proc/self/exe -c 'exit 3'")).exitCode).toBe(3);
  });
}
