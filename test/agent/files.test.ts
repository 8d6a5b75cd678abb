import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { constants } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { expect, it } from "vitest";
import { recordsToTar, tarToRecords } from "../../src/runtime/agent/record-tars.ts";
import { filesToRecords } from "../../src/runtime/agent/records.ts";
import { describeAgent, MiB } from "./harness.ts";

const { EACCES, EBADMSG, ECONNREFUSED, EISDIR, ENOENT, ENOSPC, ENOTDIR } = constants.errno;
const writeFile = (path, mode = null) => ({ kind: "write-file", path, mode });

describeAgent("the agent's built-in programs", { probe: true }, (box) => {
  const sh = async (text) => (await box.run(text)).out;
  const put = (path, text, { mode = null, user = "root" } = {}) =>
    box.run(writeFile(path, mode), { stdin: Buffer.from(text), user });
  const download = async (kind, path) => {
    const number = await box.start({ kind, path }, { isLossless: true });
    const bytes = await box.follow(number);
    expect(await box.finish(number)).toMatchObject({ exitCode: 0, err: "" });
    return bytes;
  };
  const expectRefusal = (program, errno, options) =>
    expect(box.start(program, options)).rejects.toMatchObject({ code: "cannot-open", errno });

  it("write and read a large file exactly, making its folders", async () => {
    const chunks = Array.from({ length: 12 }, () => randomBytes(MiB));
    expect((await box.feed(writeFile("tmp/new/deep/file"), chunks)).exitCode).toBe(0);
    const bytes = await download("read-file", "/tmp/new/deep/file");
    expect(bytes.equals(Buffer.concat(chunks))).toBe(true);
    expect(await sh("cd /tmp/new/deep; ls -A; stat -c %a file")).toBe("file\n644\n");
  });

  it("end a download that is killed while nobody reads it", async () => {
    const number = await box.start({ kind: "read-file", path: "/dev/zero" }, { isLossless: true });
    await sh("sleep 0.1");
    await box.session.signal(number, 9);
    expect(await box.finish(number)).toMatchObject({ cause: "signalled" });
  }, 20_000);

  it("refuse what cannot be opened, with the errno", async () => {
    await sh("echo secret > /tmp/secret; chmod 600 /tmp/secret");
    await expectRefusal({ kind: "read-file", path: "/nope" }, ENOENT);
    await expectRefusal({ kind: "pack", path: "/nope" }, ENOENT);
    await expectRefusal({ kind: "read-file", path: "/tmp" }, EISDIR);
    await expectRefusal({ kind: "read-file", path: "/tmp/secret" }, EACCES, { user: "worker" });
    await expectRefusal({ kind: "read-file", path: "/proc/1/mem" }, EACCES);
    await expectRefusal(writeFile("/tmp/secret"), EACCES, { user: "worker" });
    await expectRefusal(writeFile("/etc/new"), EACCES, { user: "worker" });
    await expectRefusal(writeFile("/tmp"), EISDIR);
    await expectRefusal(writeFile("/tmp/folder/"), EISDIR);
    await expectRefusal({ kind: "unpack", path: "/tmp/secret" }, ENOTDIR);
    await expectRefusal({ kind: "connect", port: 9 }, ECONNREFUSED);
  });

  it("keep a file's mode and owner, and write through links", async () => {
    await sh(`mkdir /w; cd /w; touch old shared; chown 1000:50 old; chmod 640 old; chmod 666 shared
      ln -s ../w/old link; ln -s made dangling`);
    await put("/w/link", "1");
    await put("/w/dangling", "2", { mode: 0o755 });
    await put("/w/shared", "3", { user: "worker" });
    await put("/etc/mounted", "4");
    expect((await put("/dev/null", "5")).exitCode).toBe(0);
    expect(await sh("cd /w; cat old made shared /etc/mounted")).toBe("1234");
    expect(await sh("cd /w; stat -c '%a %u:%g' old made shared")).toBe(
      "640 1000:50\n755 0:0\n666 0:0\n",
    );
    expect(await sh("ls -A /w /etc | grep -c dsec")).toBe("0\n");
  });

  it("leave the old file and nothing else when killed or out of space", async () => {
    await put("/small/file", "old");
    const number = await box.start(writeFile("/small/file"), { stdin: "open" });
    await box.session.write(number, 0, Buffer.alloc(MiB / 2), false);
    const spied = await box.run("for p in /proc/[0-9]*; do readlink $p/fd/0; done");
    expect(spied.out).not.toContain("pipe");
    await box.session.signal(number, 9);
    await box.finish(number);
    const full = await box.feed(writeFile("/small/file"), [Buffer.alloc(MiB), Buffer.alloc(MiB)]);
    expect(full).toMatchObject({ exitCode: ENOSPC, err: expect.stringContaining("/small/file") });
    expect(await sh("ls -A /small; cat /small/file")).toBe("file\nold");
  });

  it("carry a folder out as a tar and back in unchanged", async () => {
    const long = "é".repeat(100);
    await sh(`mkdir -p /src/closed/${long} /src/empty; cd /src; head -c 700000 /dev/urandom > big
      echo x > closed/${long}/file; : > zero; ln big hard; ln -s /nowhere link; mkfifo fifo
      chmod 0 zero; chmod 4755 big; chmod 555 closed; chmod 750 .
      find . -exec touch -h -d '2001-02-03 04:05:06' {} +`);
    const tar = await buffer(recordsToTar(Readable.from([await download("pack", "/src")])));
    const names = execFileSync("tar", ["-t"], { input: tar, encoding: "utf8" }).split("\n");
    expect([names[0], names.length]).toEqual(["./", 10]);
    const unpack = (path, user) =>
      box.feed({ kind: "unpack", path }, tarToRecords(Readable.from([tar])), { user });
    expect(await unpack("/home/worker/a/b", "worker")).toMatchObject({ exitCode: 0, err: "" });
    expect(await unpack("/copy", "root")).toMatchObject({ exitCode: 0, err: "" });
    expect(await unpack("/copy", "root")).toMatchObject({ exitCode: 0, err: "" });
    const list = "find . ! -name fifo | sort | xargs stat -c '%N %A %h %Y'; md5sum big";
    const original = await sh(`cd /src; ${list}`);
    expect(await sh(`cd /home/worker/a/b; ${list}`)).toBe(original);
    const belowRoot = (text) => text.split("\n").slice(1);
    expect(belowRoot(await sh(`cd /copy; ${list}`))).toEqual(belowRoot(original));
  });

  it("keep the setuid bit of a file with a hard link, when they give it an owner", async () => {
    await sh("mkdir /linked; cd /linked; echo x > a; ln a b; chmod 6755 a");
    const stdin = await download("pack", "/linked");
    const unpacked = await box.run({ kind: "unpack", path: "/owned", owner: "worker" }, { stdin });
    expect(unpacked).toMatchObject({ exitCode: 0, err: "" });
    expect(await sh("stat -c '%a %U %h' /owned/a /owned/b")).toBe("6755 worker 2\n".repeat(2));
  });

  it("pack a file under its base name", async () => {
    const tar = await buffer(recordsToTar(Readable.from([await download("pack", "/etc/group")])));
    expect(execFileSync("tar", ["-t"], { input: tar, encoding: "utf8" })).toBe("group\n");
  });

  it("unpack loose files, and fail on records that are cut short", async () => {
    const stdin = filesToRecords([
      { path: "/loose/a/run", bytes: Buffer.from("A"), mode: 0o755 },
      { path: "b/data", bytes: Buffer.from("B"), mode: 0o600 },
    ]);
    const unpack = { kind: "unpack", path: "/tmp" };
    expect((await box.run(unpack, { stdin: stdin.subarray(0, -1) })).exitCode).toBe(EBADMSG);
    expect((await box.run(unpack, { stdin })).exitCode).toBe(0);
    expect(await sh("cat /loose/a/run /tmp/b/data; stat -c %a /tmp/b/data")).toBe("AB600\n");
  });

  it("unpack what GNU tar made, and leave the mode of the folder that was there", async () => {
    const source = fs.mkdtempSync(join(box.folder, "source-"));
    fs.writeFileSync(join(source, "n".repeat(200)), "long");
    const tar = Readable.from([execFileSync("tar", ["-cC", source, "."])]);
    await box.feed({ kind: "unpack", path: "/tmp" }, tarToRecords(tar));
    expect(await sh("cat /tmp/nnn*; stat -c %a /tmp")).toBe("long1777\n");
  });

  const families = fs.existsSync("/proc/net/if_inet6") ? [4, 6] : [4];
  it.each(families)("reach a port on IPv%i loopback, and pass on a half-close", async (family) => {
    const port = 8000 + family;
    const server = await box.start(`probe count${family} ${port}`);
    await box.follow(server, "listening");
    const result = await box.feed({ kind: "connect", port }, Array(5).fill(Buffer.alloc(MiB)));
    expect(result).toMatchObject({ out: `${5 * MiB}`, exitCode: 0 });
    await box.finish(server);
  });
});

describeAgent(
  "write-file without O_TMPFILE",
  { probe: true, under: ["/bin/probe", "no-tmpfile"] },
  (box) => {
    it("leaves no temporary file, whether it ends or is killed", async () => {
      const list = async () => (await box.run("ls -A /small; cat /small/file")).out;
      await box.run(writeFile("/small/file"), { stdin: Buffer.from("old") });
      const number = await box.start(writeFile("/small/file"), { stdin: "open" });
      await box.session.write(number, 0, Buffer.from("new"), false);
      expect(await list()).toBe(`.dsec-upload-${number}~\nfile\nold`);
      await box.session.signal(number, 9);
      await box.finish(number);
      expect(await list()).toBe("file\nold");
    });
  },
);
