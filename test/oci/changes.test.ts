/** Packing a container's changes, and what must hold if that is cut short. */
import { execFileSync } from "node:child_process";
import {
  createReadStream,
  existsSync,
  mkdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { readTar } from "../../src/archive/read.ts";
import { InputError } from "../../src/core/errors.ts";
import { describeLive, makeBusyboxRoot } from "../live/machine.ts";
import { attach, blueprintOf, clearSite, imageFolder, leftovers, makeSite } from "./rig.ts";
import { nothing, openDriver, processesOf, topCgroups } from "./rig.ts";

describeLive("packing a container's changes", ["crun", "python3"], () => {
  let site, driver;
  let fileCount = 0;
  const newFile = () => join(site.folder, `changes-${++fileCount}`);

  beforeAll(async () => {
    site = makeSite("crun");
    mkdirSync(imageFolder(site), { recursive: true });
    makeBusyboxRoot(imageFolder(site));
    driver = await openDriver(site);
    await driver.recover([]);
  });
  afterAll(async () => {
    await driver.close();
    await clearSite(site);
  });

  async function start(changes) {
    const blueprint = blueprintOf(changes);
    const box = { blueprint, ...(await attach(await driver.start(blueprint))) };
    onTestFinished(async () => {
      box.session.close();
      await box.instance.remove();
      expect(leftovers(site)).toEqual(nothing);
    });
    return box;
  }

  async function pack({ instance }) {
    const file = newFile();
    await instance.packChanges(file);
    const entries = {};
    for await (const entry of readTar(createReadStream(file))) {
      entries[entry.parts.join("/")] = { ...entry, text: await text(entry.content()) };
    }
    return entries;
  }

  function cgroupFiles({ blueprint }, ...names) {
    const folders = topCgroups(site).map((top) => join(top, "sandboxes", blueprint.id));
    return folders.flatMap((folder) => names.map((it) => join(folder, it))).filter(existsSync);
  }

  function isFrozen(box) {
    const states = cgroupFiles(box, "freezer.state", "cgroup.events");
    return states.some((it) => /FROZEN|frozen 1/.test(readFileSync(it, "utf8")));
  }

  /** Stops the launcher's child while it packs, and returns its id. */
  async function holdAmidPacking(box) {
    await box.run("truncate -s 3G /holes; sleep 600 >/dev/null 2>&1 &");
    const launchers = () => processesOf(site).filter((it) => it.command.endsWith("launcher serve"));
    const [server] = launchers();
    const file = newFile();
    const outcome = box.instance.packChanges(file).catch((error) => error);
    await expect.poll(() => existsSync(file) && statSync(file).size, quickly).toBeGreaterThan(0);
    const { pid } = launchers().find((it) => it.pid !== server.pid);
    process.kill(pid, "SIGSTOP");
    expect(isFrozen(box)).toBe(true);
    return { pid, file, outcome };
  }
  const quickly = { interval: 1, timeout: 20_000 };

  test("marks deletions, replaced folders and new ones", async () => {
    const box = await start();
    const { exitCode } = await box.run(`set -e; rm /bin/vi; rm -r /home; mkdir /home /new
      echo one > /new/a; ln /new/a /new/b; mkfifo /new/pipe`);
    expect(exitCode).toBe(0);
    const entries = await pack(box);
    expect(Object.keys(entries).sort()).toEqual([
      ...[
        "",
        "bin",
        "bin/.wh.vi",
        "etc",
        "etc/hostname",
        "etc/hosts",
        "etc/mtab",
        "etc/resolv.conf",
      ],
      ...["home", "home/.wh..wh..opq", "new", "new/a", "new/b", "new/pipe"],
    ]);
    const marked = Object.keys(entries).filter((it) => entries[it].xattrs.size > 0);
    expect(marked.sort()).toEqual(["home", "new"]);
    const pair = [entries["new/a"], entries["new/b"]].map((it) => `${it.type} ${it.text}`);
    expect(pair.sort()).toEqual(["file one\n", "link "]);
    expect(isFrozen(box)).toBe(false);
  });

  test("keeps capabilities and users' attributes, and leaves sockets out", async () => {
    const box = await start();
    await box.run("mkdir /new; touch /new/file; rm /bin/vi; sleep 600 >/dev/null 2>&1 &");
    const sleeper = () => processesOf(site).find((it) => it.command === "sleep 600");
    await expect.poll(sleeper).toBeDefined();
    const capability = "\x01\0\0\x02\0\x04".padEnd(20, "\0");
    // Busybox can make none of these.
    const script = `import os, socket, sys
os.chdir("/proc/${sleeper().pid}/root")
os.setxattr("new/file", "security.capability", sys.stdin.buffer.read())
os.setxattr("new/file", "user.raw", b"\\xff\\n\\0")
os.setxattr("new/file", "trusted.other", b"x")
for path in "new/socket", "bin/vi": socket.socket(socket.AF_UNIX).bind(path)`;
    execFileSync("python3", ["-c", script], { input: capability });
    const entries = await pack(box);
    expect(
      Object.keys(entries)
        .filter((it) => /^(bin|new)\//.test(it))
        .sort(),
    ).toEqual(["bin/.wh.vi", "new/file"]);
    expect(Object.fromEntries(entries["new/file"].xattrs)).toEqual({
      "security.capability": capability,
      "user.raw": "\xff\n\0",
    });
  });

  test.each([
    ["touch /tmp/.wh.x", '"/tmp/.wh.x": in a layer'],
    ["truncate -s 1024G /holes", '"/holes": with their holes filled'],
    ["mkdir -p $(yes d/ | head -n 600 | tr -d '\\n')", "more than 512 folders deep"],
    ["n=$(printf %0250d 0); for i in $(seq 17); do mkdir $n; cd -P $n; done", "than 4095 bytes"],
    [
      `n=$(printf %0250d 0); for i in $(seq 15); do mkdir $n; cd $n; done
       for i in 0 1 2; do touch $i; done; mkdir a; mv 0 1 2 a
       for i in $(seq 11); do mkdir b; cp -al a b/x; mv a b/y; mv b a; done`,
      "names take more room",
    ],
  ])("refuses what no layer should hold, and thaws: %s", async (script, cause) => {
    const box = await start();
    await box.run(script);
    const error = await pack(box).catch((it) => it);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toContain(cause);
    expect(await box.text("echo on")).toBe("on");
  });

  test("thaws when the launcher's child is killed", async () => {
    const box = await start({ diskMiB: 4096 });
    const { pid, outcome } = await holdAmidPacking(box);
    process.kill(pid, "SIGKILL");
    expect((await outcome).message).toBe("the launcher was killed");
    expect(await box.text("echo on")).toBe("on");
  });

  test("can be removed meanwhile", async () => {
    const box = await start({ diskMiB: 4096 });
    const { pid, file, outcome } = await holdAmidPacking(box);
    const removal = box.instance.remove();
    await expect.poll(() => existsSync(file), quickly).toBe(false);
    process.kill(pid, "SIGCONT");
    await removal;
    expect((await outcome).message).toBe("the packing was cancelled");
  });

  test("recovery thaws a sandbox that was left frozen, and it can be packed", async () => {
    const box = await start();
    await driver.close();
    for (const [file, value] of [
      ["freezer.state", "FROZEN"],
      ["cgroup.freeze", "1"],
    ]) {
      for (const path of cgroupFiles(box, file)) writeFileSync(path, value);
    }
    expect(isFrozen(box)).toBe(true);
    driver = await openDriver(site);
    box.instance = (await driver.recover([box.blueprint])).get(box.blueprint.id);
    await box.run("echo later > /file");
    expect((await pack(box)).file.text).toBe("later\n");
  });
});
