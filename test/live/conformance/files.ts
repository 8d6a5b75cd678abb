import { createHash, randomBytes } from "node:crypto";
import { chmodSync, lstatSync, mkdirSync, readFileSync, readlinkSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { folderWith } from "../../cli/bin.ts";
import { slowIf } from "../../tiers.ts";
import { failureOf } from "../rig.ts";

const residentMiB = (pid) =>
  Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1]) / 1024;

export function fileTests(rig, driver) {
  it("writes and reads files under any name, with a mode and an owner", async () => {
    const { files } = rig.box;
    const [path, bytes] = ["/home/worker/new folder/é $(x) &?#%.bin", randomBytes(3_000_000)];
    await files.write(path, bytes, { mode: 0o750, user: "worker" });
    expect(bytes.equals(await files.read(path))).toBe(true);
    expect((await rig.box.run(["stat", "-c", "%a %u", path])).stdout).toBe("750 1000\n");
    await files.write(path, "");
    expect(await files.readText(path)).toBe("");
  });

  it("lists, makes, moves and removes, within its user's rights", async () => {
    const { files } = rig.box;
    await files.makeFolder("/home/worker/tree/a", { user: "worker" });
    await rig.box.run(
      "cd /home/worker/tree; echo four > a/f; ln -s a/f a-link; ln -s nowhere broken",
    );
    const listed = await files.list("/home/worker/tree", { depth: 2 });
    expect(listed).toMatchObject([
      { path: "/home/worker/tree/a", type: "folder", mode: 0o755, owner: "worker", target: null },
      { path: "/home/worker/tree/a/f", type: "file", bytes: 5, group: "root" },
      { type: "symlink", target: { path: "/home/worker/tree/a/f", type: "file" } },
      { type: "symlink", target: { path: "nowhere", type: null } },
    ]);
    const denied = await failureOf(files.remove("/etc/group", { user: "worker" }));
    expect(denied).toMatchObject({ code: "forbidden", field: "path" });
    // A folder of the image, which an overlay cannot rename.
    await files.move("/root", "/home/worker/tree/new/root");
    expect(await files.stat("/root")).toBeNull();
    await files.move("/home/worker/tree/new/root", "/root");
    await files.remove("/home/worker/tree");
    await files.remove("/home/worker/tree");
    expect(await failureOf(files.list("/home/worker/tree"))).toMatchObject({ code: "not-found" });
  });

  it("says why a file cannot be read or written", async () => {
    const { files } = rig.box;
    expect(await failureOf(files.read("/absent"))).toMatchObject({
      code: "not-found",
      field: "path",
    });
    expect(await failureOf(files.read("/etc"))).toMatchObject({ code: "invalid", field: "path" });
    const denied = files.write("/etc/mine", randomBytes(5_000_000), { user: "worker" });
    expect(await failureOf(denied)).toMatchObject({ code: "forbidden", field: "path" });
  });

  it("keeps the old file when an upload breaks off", async () => {
    await rig.box.files.write("/tmp/whole/file", "old");
    async function* broken() {
      yield randomBytes(4_000_000);
      throw new Error("the source failed");
    }
    await expect(rig.box.files.write("/tmp/whole/file", broken())).rejects.toThrow(
      "the source failed",
    );
    // The client does not wait for the daemon to notice.
    const look = async () => (await rig.box.run("cat /tmp/whole/file; ls -A /tmp/whole")).stdout;
    await expect.poll(look, { timeout: 20_000 }).toBe("oldfile\n");
  });

  // The daemon and the agent stream it alike for every driver.
  const test = slowIf(driver !== "crun");
  test("streams a large file both ways, without holding it", async () => {
    // A function call's disk is memory.
    const box = await rig.create({ memoryMiB: rig.backend === "fncall" ? 512 : 128 });
    const [block, blocks] = [randomBytes(2 ** 20), 300];
    const { pid } = rig.daemon.process;
    const beforeMiB = residentMiB(pid);
    let mostMiB = 0;
    const [sent, got] = [createHash("md5"), createHash("md5")];
    async function* source() {
      for (let at = 0; at < blocks; at++) {
        mostMiB = Math.max(mostMiB, residentMiB(pid));
        sent.update(block);
        yield block;
      }
    }
    await box.files.write("/large", source());
    for await (const part of box.files.readStream("/large")) {
      mostMiB = Math.max(mostMiB, residentMiB(pid));
      got.update(part);
    }
    expect(got.digest("hex")).toBe(sent.digest("hex"));
    expect(mostMiB - beforeMiB).toBeLessThan(blocks / 2);
  }, 300_000);

  it("copies a folder in and out, with its modes and links", async () => {
    const local = folderWith({ "in/run.sh": "echo ran", "in/deep/er/data": "data" });
    chmodSync(join(local, "in/run.sh"), 0o755);
    mkdirSync(join(local, "in/empty"));
    symlinkSync("deep/er/data", join(local, "in/link"));
    await rig.box.files.upload(join(local, "in"), "/tmp/copy");
    expect((await rig.box.run("cd /tmp/copy; ./run.sh > out; cat link")).stdout).toBe("data");
    await rig.box.files.download("/tmp/copy", join(local, "back"));
    expect(readFileSync(join(local, "back/out"), "utf8")).toBe("ran\n");
    expect(readlinkSync(join(local, "back/link"))).toBe("deep/er/data");
    expect(lstatSync(join(local, "back/run.sh")).mode & 0o777).toBe(0o755);
    expect(lstatSync(join(local, "back/empty")).isDirectory()).toBe(true);
  });

  it("reaches a port inside over HTTP, and keeps the API key out of it", async () => {
    const box = await rig.create();
    expect(await failureOf(box.fetch(8080))).toMatchObject({ code: "port-closed" });
    const script =
      '#!/bin/sh\nprintf "Status: 418 Teapot\\r\\nX-Own: 1\\r\\n\\r\\n"; env; head -c $CONTENT_LENGTH | md5sum';
    await box.files.write("/www/cgi-bin/echo", script, { mode: 0o755 });
    await box.run("httpd -p 127.0.0.1:8080 -h /www");
    const body = randomBytes(2_000_000);
    const response = await box.fetch(8080, "/cgi-bin/echo?a=b%20c", {
      method: "POST",
      body,
      headers: { cookie: "c=1" },
    });
    const text = await response.text();
    expect([response.status, response.headers.get("x-own")]).toEqual([418, "1"]);
    expect(text).toContain("QUERY_STRING=a=b%20c\n");
    expect(text).toContain("HTTP_COOKIE=c=1\n");
    expect(text).toContain(createHash("md5").update(body).digest("hex"));
    expect(text).not.toContain(rig.daemon.apiKey);
    expect((await box.fetch(8080, "/absent")).status).toBe(404);
  });
}
