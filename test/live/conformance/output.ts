import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { isSlow } from "../../tiers.ts";
import { collect, textOf } from "../rig.ts";

const sequence = (count) => Array.from({ length: count }, (_, at) => `${at + 1}\n`).join("");

export function outputTests(rig) {
  it("carries every byte exactly, on both streams", async () => {
    const stdin = Buffer.concat([Buffer.from("\0\r\n\x1b\xff", "latin1"), randomBytes(700_000)]);
    const { stdoutBytes, stderrBytes, truncated } = await rig.box.run(["tee", "/dev/stderr"], {
      stdin,
    });
    expect([stdin.equals(stdoutBytes), stdin.equals(stderrBytes), truncated]).toEqual([
      true,
      true,
      false,
    ]);
  });

  it("decodes with replacement, and joins a character that arrives in two parts", async () => {
    const command = await rig.box.start("printf 'a\\377\\342\\202'; sleep 0.2; printf '\\254'");
    expect(textOf(await collect(command.output()))).toBe("a\uFFFD€");
    expect((await command.wait()).stdout).toBe("a\uFFFD€");
  });

  it("merges stderr in the order written", async () => {
    const merged = await rig.box.run("echo 1; echo 2 >&2; echo 3", { mergeStderr: true });
    expect(merged).toMatchObject({ stdout: "1\n2\n3\n", stderr: "" });
  });

  it("keeps the head and the tail of too much output, and says so", async () => {
    const whole = sequence(100_000);
    const result = await rig.box.run(["seq", "100000"], { maxOutputBytes: 2000 });
    expect(result).toMatchObject({ exitCode: 0, truncated: true, stdoutTotalBytes: whole.length });
    expect(Buffer.from(result.stdoutBytes).toString()).toBe(
      whole.slice(0, 1000) + whole.slice(-1000),
    );
    expect(result.stdout).toContain(`[... ${whole.length - 2000} bytes omitted ...]`);
    const chunks = await collect(rig.box.command(result.id).output());
    expect(chunks.map((it) => it.skippedBytes)).toEqual([0, whole.length - 2000]);
  });

  it("survives a flood until its timeout", async () => {
    const flood = await rig.box.run(["yes"], { timeoutMs: 700, maxOutputBytes: 100 });
    expect(flood).toMatchObject({ outcome: "timeout", truncated: true });
    expect(flood.stdoutBytes).toHaveLength(100);
  });

  it("streams all of it past the cap, by holding the command back for a slow reader", async () => {
    const hash = createHash("md5");
    let wasHeldBack;
    const onStdout = async ({ bytes }) => {
      hash.update(bytes);
      wasHeldBack ??= await sleep(500).then(
        async () => (await rig.box.run("test -e /tmp/sum")).exitCode === 1,
      );
    };
    // Emulation is slow. Were this too little to fill the buffers, the test would fail.
    const size = rig.isVm && !isSlow ? 12_000_000 : 40_000_000;
    const text = `head -c ${size} /dev/urandom > /tmp/big; cat /tmp/big; md5sum < /tmp/big > /tmp/sum; rm /tmp/big`;
    await rig.box.run(text, { onStdout, maxOutputBytes: 500_000 });
    expect(await rig.box.files.readText("/tmp/sum")).toContain(hash.digest("hex"));
    expect(wasHeldBack).toBe(true);
  });
}
