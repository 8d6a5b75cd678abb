import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as Schema from "effect/Schema";
import { expect, it, onTestFinished } from "vitest";
import { limits } from "../../src/sdk/api/limits.ts";
import { TrajectoryEntry } from "../../src/sdk/api/trajectories.ts";
import { describeLive } from "./machine.ts";
import { collect, drivers, failureOf, importBusybox, useRig } from "./rig.ts";

const decode = Schema.decodeUnknownSync(TrajectoryEntry, { onExcessProperty: "error" });
const textOf = ({ base64 }) => Buffer.from(base64, "base64").toString();
const typesOf = (entries) => entries.map(({ type }) => type);

async function read(box, options) {
  const entries = await collect(box.trajectory(options));
  entries.forEach((it) => decode(it));
  expect(entries.map(({ step }) => step)).toEqual(
    entries.map((_, at) => at + (options?.from ?? 0)),
  );
  return entries;
}

function folderWith(text) {
  const folder = mkdtempSync(join(tmpdir(), "dsec-upload-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "file"), text);
  return folder;
}

describeLive("a trajectory", ["crun"], () => {
  const rig = useRig(drivers.crun);

  it("has every request and result in order, and reads the same after the sandbox is gone", async () => {
    const box = await rig.create({ env: { A: "plain" }, secrets: { TOKEN: "hush-hush" } });
    await box.files.write("/note", "written", { mode: 0o600 });
    await box.files.upload(folderWith("packed"), "/folder");
    expect((await box.run('test "$TOKEN" && cat /note', { key: "first" })).stdout).toBe("written");
    await failureOf(box.run("true", { cwd: "/absent" }));
    const cat = await box.start(["cat"], { openStdin: true });
    await cat.write("typed");
    await cat.kill();
    await box.files.read("/note");
    await box.pause();
    const live = await read(box);
    expect((await box.inspect()).state).toBe("paused");
    await box.remove();

    const entries = await read(box);
    expect(entries.slice(0, -1)).toEqual(live);
    expect(typesOf(entries)).toEqual([
      ...["created", "write-file", "unpack", "command", "result", "command", "refused"],
      ...["command", "stdin", "kill", "result", "read-file", "paused", "ended"],
    ]);
    const [created, written, unpacked, command, result] = entries;
    expect(created).toMatchObject({
      format: 1,
      secrets: ["TOKEN"],
      request: { env: { A: "plain" } },
    });
    expect([textOf(written), written.mode, textOf(entries[8])]).toEqual([
      "written",
      0o600,
      "typed",
    ]);
    const input = Buffer.from(unpacked.base64, "base64");
    expect(execFileSync("tar", ["-xO"], { input }).toString()).toBe("packed");
    expect([command.command, result.command, textOf(result.stdout)]).toEqual([
      "first",
      "first",
      "written",
    ]);
    expect(entries.at(-1)).toMatchObject({ outcome: "stopped", platformFault: false });
    expect(JSON.stringify(entries)).not.toContain("hush-hush");
    expect(await read(box, { from: 12 })).toEqual(entries.slice(12));
    expect(await read(box, { from: 14 })).toEqual([]);
  });

  it("lets a trainer start over with the same keys, across kill -9 and after the end", async () => {
    const folder = folderWith("0");
    const rollout = async () => {
      const box = await rig.create({ key: "again" });
      await box.files.write("/count", "1", { key: "write" });
      await box.files.upload(folder, "/folder", { key: "upload" });
      const script = "echo + >>/count; echo + >>/folder/file; cat /count /folder/file";
      return [box, (await box.run(script, { key: "step" })).stdout];
    };
    const [box, first] = await rollout();
    await rig.daemon.kill();
    await rig.daemon.start();
    // As in a new checkout.
    for (const path of [folder, join(folder, "file")]) utimesSync(path, 1e9, 1e9);
    expect((await rollout())[1]).toBe(first);
    expect((await box.run("cat /count /folder/file")).stdout).toBe("1+\n0+\n");

    for (const other of [
      () => box.files.write("/count", "2", { key: "write" }),
      () => box.files.write("/elsewhere", "1", { key: "write" }),
      () => box.files.upload(folderWith("9"), "/folder", { key: "upload" }),
      () => box.setNetwork({}, { key: "write" }),
      () => box.run("true", { key: "step" }),
    ]) {
      expect(await failureOf(other())).toMatchObject({ code: "conflict", field: "key" });
    }
    await box.remove();
    expect((await rollout())[1]).toBe(first);
    expect(typesOf(await read(box))).toEqual([
      ...["created", "write-file", "unpack", "command", "result", "command", "result", "ended"],
    ]);
  });

  it("gives a shell's recorded result while a later command still holds that shell", async () => {
    const shell = (await rig.create()).shell("main");
    const first = () => shell.run("echo $((++count))", { key: "first" });
    await first();
    await shell.start("sleep 1000");
    expect((await first()).stdout).toBe("1\n");
  });

  it("repeats a create whose image has been removed", async () => {
    await importBusybox(rig.dsec, "passing");
    const create = () => rig.create({ image: "passing", key: "passing" });
    const { id } = await create();
    await rig.dsec.images.remove("passing");
    expect((await create()).id).toBe(id);
  });

  it("writes once when two uploads with one key meet", async () => {
    const box = await rig.create();
    const data = randomBytes(2 ** 21);
    await Promise.all([1, 2].map(() => box.files.write("/file", data, { key: "same" })));
    const [, written, ...rest] = await read(box);
    expect([Buffer.from(written.base64, "base64").equals(data), rest]).toEqual([true, []]);
  });

  it("keeps only the digest of an upload that is too large, and nothing of one that failed", async () => {
    const box = await rig.create();
    const bytes = limits.trajectoryUploadBytes + 1;
    await box.files.write("/large", Buffer.alloc(bytes));
    await failureOf(box.files.write("/proc/absent", "text"));
    const [sha256] = (await box.run("sha256sum /large")).stdout.split(" ");
    const entries = await read(box);
    expect(typesOf(entries)).toEqual(["created", "write-file", "command", "result"]);
    expect(entries[1]).toMatchObject({ bytes, sha256, base64: null });
  });

  it("gives concurrent commands one order over many pages, in which each result follows its command", async () => {
    const box = await rig.create();
    await Promise.all(Array.from({ length: 120 }, (_, at) => box.run(["echo", `${at}`])));
    const entries = (await read(box)).slice(1);
    const begun = new Map();
    for (const entry of entries) {
      if (entry.type === "command") begun.set(entry.command, entry.request.argv[1]);
      else expect(textOf(entry.stdout)).toBe(`${begun.get(entry.command)}\n`);
    }
    expect(entries).toHaveLength(240);
  });

  it("holds a call's files", async () => {
    const { id } = await rig.dsec.call({ image: "busybox", code: "echo hi", language: "sh" });
    const entries = await read(rig.dsec.sandbox(id));
    expect(typesOf(entries)).toEqual(["created", "write-file", "command", "result", "ended"]);
    expect(textOf(entries[1])).toBe("echo hi");
  });
});

describeLive("the key of a create", ["crun"], () => {
  const rig = useRig(drivers.crun, "retention.age=300ms");

  it("outlasts the retention while its sandbox lives", async () => {
    const [kept, dropped] = [
      await rig.dsec.create({ image: "busybox", key: "kept" }),
      await rig.dsec.create({ image: "busybox", key: "dropped" }),
    ];
    await dropped.remove();
    const again = async (key) =>
      (await rig.dsec.create({ image: "busybox", key }).catch(() => dropped)).id;
    await expect.poll(() => again("dropped"), { timeout: 20_000 }).not.toBe(dropped.id);
    expect(await again("kept")).toBe(kept.id);
  });
});
