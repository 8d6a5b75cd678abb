import { expect, it } from "vitest";
import { describeAgent } from "./harness.ts";
for (const stdio of [false, true])
describeAgent("commands", {stdio}, (box) => {
  it("runs", async () => {
    expect(await box.run("echo hi; id >&2; exit 3", {user: "worker"})).toMatchObject({ out: "hi\n", exitCode: 3 });
    const n = await box.start("cat; setsid sleep 100 & sleep 100", {stdin: "open"});
    await box.session.write(n, 0, Buffer.from("abc"), true);
    await box.follow(n, "abc");
    await box.session.signal(n, 9);
    expect(await box.finish(n)).toMatchObject({out: "abc", signal: 9});
  });
});
