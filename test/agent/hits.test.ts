import { constants } from "node:os";
import { expect, it } from "vitest";
import { hitsOf } from "../../src/runtime/agent/hits.ts";
import { ioctls, macros } from "./calls.ts";
import { describeAgent } from "./harness.ts";

const { EPERM, EBADF, EAGAIN } = constants.errno;
const none = { own: [], others: [] };
const memory = { event: "limit-hit", limit: "memory" };
const denied = (call) => ({ event: "call-denied", call });
// No descriptor and no address is valid, so none of these could do anything if it were let through.
const swapExtents = () => `probe call ${macros().ioctl} -1 ${ioctls.XFS_IOC_SWAPEXT}`;

describeAgent("the agent's hits", { probe: true, memoryMiB: 32 }, (box) => {
  it("name each call that is reported", async () => {
    const numbers = macros();
    const calls = hitsOf(2 ** 32 - 1).flatMap((hit) => hit.call ?? []);
    expect(calls).toHaveLength(14);
    for (const call of calls) {
      const words = call in ioctls ? `${numbers.ioctl} -1 ${ioctls[call]}` : `${numbers[call]} -1`;
      expect(await box.run(`probe call ${words} -1 -1 -1`)).toMatchObject({
        out: `${EPERM}\n`,
        hits: { own: [denied(call)], others: [] },
      });
    }
  });

  it("leave out what ordinary programs try, and let their ioctls through", async () => {
    const { mount, unshare, bpf, ioctl, fcntl } = macros();
    const [cloneFile, setLease, forWriting] = [0x40049409, 1024, 1];
    const calls = [mount, unshare, bpf].map((number) => `${number} -1 -1`);
    calls.push(`${ioctl} -1 ${cloneFile}`, `${fcntl} -1 ${setLease} ${forWriting}`);
    expect(await box.run(calls.map((it) => `probe call ${it}`).join("; "))).toMatchObject({
      out: `${[EPERM, EPERM, EPERM, EBADF, EAGAIN].join("\n")}\n`,
      hits: none,
    });
  });

  it("go to the command that made the call, though another runs", async () => {
    const other = await box.start("cat", { stdin: "open" });
    expect((await box.run(swapExtents())).hits.own).toEqual([denied("XFS_IOC_SWAPEXT")]);
    await box.session.write(other, null, new Uint8Array(), true);
    expect((await box.finish(other)).hits).toEqual(none);
  });

  it("of what an ended command left behind come once, with the next result", async () => {
    await box.run(`mkfifo /tmp/go /tmp/done
      (cat /tmp/go; ${swapExtents()} > /tmp/done) > /dev/null 2>&1 &`);
    expect((await box.run(": > /tmp/go; cat /tmp/done")).hits).toEqual({
      own: [],
      others: [denied("XFS_IOC_SWAPEXT")],
    });
    expect((await box.run("true")).hits).toEqual(none);
  });

  it("blame a lost child on the one command that ran, and on neither of two", async () => {
    expect(await box.run("probe eat; true")).toMatchObject({
      cause: "exited",
      hits: { own: [memory], others: [] },
    });
    const other = await box.start("cat", { stdin: "open" });
    expect((await box.run("probe eat; true")).hits).toEqual({ own: [], others: [memory] });
    expect((await box.run("probe eat")).hits).toEqual({ own: [memory], others: [] });
    await box.session.write(other, null, new Uint8Array(), true);
    expect((await box.finish(other)).hits).toEqual(none);
  });
});

describeAgent("a kill for the node's memory", { probe: true, nodeMiB: 32 }, (box) => {
  it("is no hit", async () => {
    expect(await box.run("probe eat; echo $?")).toMatchObject({ out: "137\n", hits: none });
  });
});
