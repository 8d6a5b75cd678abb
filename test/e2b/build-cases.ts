import { Sandbox, Template } from "e2b";
import { randomUUID } from "node:crypto";
import { expect, it, onTestFinished } from "vitest";
import { folderWith } from "../cli/bin.ts";
import { failureOf } from "../live/rig.ts";
import { create } from "./feature-cases.ts";
import { controlOf } from "./rig.ts";

const slowly = { timeout: 30_000 };
const size = { cpuCount: 1, memoryMB: 128 };
const from = () => Template().fromImage("busybox");
const outputOf = async (template, text) =>
  (await (await create(template)).commands.run(text)).stdout;

/** A recipe whose one step waits until the test lets it go on. */
export function heldRecipe(dsec) {
  const mark = randomUUID();
  const sandboxes = () => dsec.list({ labels: { "e2b/build": true } });
  return {
    sandboxes,
    recipe: () =>
      from().runCmd(
        `: ${mark}; until [ -e /go ]; do sleep 0.05; done; cat /proc/sys/kernel/random/uuid > id`,
      ),
    async release() {
      await expect.poll(async () => (await sandboxes())[0]?.state, slowly).toBe("running");
      await dsec.sandbox((await sandboxes())[0].id).files.write("/go", "");
    },
  };
}

export const statusOf = async (build, options) =>
  (await Template.getBuildStatus(build, options)).status;

export function buildCases(rig) {
  const imageNames = async () => (await rig.dsec.images.list()).map((it) => it.name);

  it("follows a Dockerfile as Docker does", async () => {
    const fileContextPath = folderWith({
      ...{ "src/a.txt": "a", "src/deep/b.txt": "b", "x.cfg": "x", "y.cfg": "y" },
      "tool.sh": "#!/bin/sh\necho tool\n",
    });
    const dockerfile = `FROM docker.io/library/busybox:latest
      ENV APP=/opt/app
      ENV PATH=$APP/bin:$PATH
      WORKDIR \${APP}
      COPY src .
      COPY --chown=worker *.cfg conf/
      COPY x.cfg deep
      COPY x.cfg renamed
      COPY tool.sh bin/tool
      RUN chmod +x bin/tool && tool > out
      USER builder`;
    const recipe = Template({ fileContextPath }).fromDockerfile(dockerfile);
    recipe
      .setEnvs({ TEXT: "a; $(id) ${UNSET:-$APP}" })
      .runCmd('echo "$TEXT" >> out', { user: "root" });
    await Template.build(recipe.copy("y.cfg", "/private", { mode: 0o600 }), "docker", size);
    const look = "id -un; cat out; find . -type f | sort; stat -c '%U %a' conf/y.cfg /private";
    expect((await outputOf("docker", look)).split("\n")).toEqual([
      ...[
        "builder",
        "tool",
        "a; $(id) /opt/app",
        "./a.txt",
        "./bin/tool",
        "./conf/x.cfg",
        "./conf/y.cfg",
      ],
      ...["./deep/b.txt", "./deep/x.cfg", "./out", "./renamed", "worker 644", "builder 600", ""],
    ]);
  });

  it("gives sudo to a user whose name has a dot", async () => {
    const control = controlOf(rig.daemon.url, rig.daemon.apiKey);
    const { buildID } = (await control("POST", "/v3/templates", { name: "dotted", ...size })).body;
    // No SDK sends the second argument, which asks for sudo.
    const steps = [{ type: "USER", args: ["first.last", "true"] }];
    await control("POST", `/v2/templates/dotted/builds/${buildID}`, {
      fromImage: "busybox",
      steps,
    });
    const build = { templateId: "dotted", buildId: buildID };
    await expect.poll(() => statusOf(build), slowly).toBe("ready");
    // The image has no sudo. It would read the files with no dot in their names, and no last ~.
    const read = "find /etc/sudoers.d -type f ! -name '*.*' ! -name '*~' -perm 440 | xargs cat";
    const { stdout } = await (await create("dotted")).commands.run(read, { user: "root" });
    const rules = ["user", "first.last"].map((it) => `${it} ALL=(ALL:ALL) NOPASSWD: ALL\n`);
    expect(stdout).toBe(rules.join(""));
  });

  it("merges identical builds, and names none of them until it is ready", async () => {
    const { recipe, sandboxes, release } = heldRecipe(rig.dsec);
    const names = ["merged:a", "merged:a", "twin"];
    const builds = await Promise.all(
      names.map((it) => Template.buildInBackground(recipe(), it, size)),
    );
    await expect.poll(async () => (await sandboxes()).length, slowly).toBe(1);
    expect([await Template.exists("merged"), await statusOf(builds[0])]).toEqual([
      false,
      "building",
    ]);
    const early = await failureOf(Sandbox.create(`merged:${builds[0].buildId}`));
    expect(early.message).toContain("does not exist");
    await release();
    for (const build of builds) await expect.poll(() => statusOf(build), slowly).toBe("ready");
    await Template.build(recipe(), "later", size);
    const references = ["merged:a", "twin", "later", ...builds.map((it) => `merged:${it.buildId}`)];
    const ids = await Promise.all(references.map((it) => outputOf(it, "cat id")));
    expect([new Set(ids).size, await sandboxes()]).toEqual([1, []]);

    const forced = await Template.buildInBackground(recipe(), "later", {
      ...size,
      skipCache: true,
    });
    await expect.poll(async () => (await sandboxes()).length, slowly).toBe(1);
    expect(await outputOf("later", "cat id")).toBe(ids[0]);
    await release();
    await expect.poll(() => statusOf(forced), slowly).toBe("ready");
    expect(await outputOf("later", "cat id")).not.toBe(ids[0]);
  });

  it("says why a build has failed, and leaves nothing of it", async () => {
    const failures = [
      [
        from().runCmd("echo first").runCmd("echo the cause >&2; exit 7"),
        /exit status 7\)\nthe cause/,
      ],
      [Template().fromImage("ubuntu:24.04"), /has not been imported; run: dsec image import/],
      [from().setStartCmd("echo no port; exit 1", "false"), /the start command failed.*no port/],
      [from().setUser("nobody:absent"), /no user or group "nobody:absent"/],
    ];
    const before = await imageNames();
    const build = ([recipe]) => failureOf(Template.build(recipe, "failed", size));
    const errors = await Promise.all(failures.map(build));
    failures.forEach(([, cause], at) => expect(errors[at].message).toMatch(cause));
    expect(await Template.exists("failed")).toBe(false);
    expect(await rig.dsec.list({ labels: { "e2b/build": true } })).toEqual([]);
    expect(await imageNames()).toEqual(before);
  });

  it("has the start command ready in each sandbox, also in a template on top", async () => {
    const recipe = from().setEnvs({ WORD: "up" });
    const start = "sleep 0.2; echo $WORD >> started; sleep 600";
    await Template.build(recipe.setStartCmd(start, "test -s started"), "server", size);
    await Template.build(
      Template().fromTemplate("server").runCmd("echo $WORD > built"),
      "top",
      size,
    );
    expect(await outputOf("top", 'cat started built; echo "[$WORD]"')).toBe("up\nup\n[]\n");
  });

  it("gives a fork of a fork the start command that its files were built with", async () => {
    const saying = (word) => from().setStartCmd(`echo ${word} >> said`, "sleep 1");
    await Template.build(saying("old"), "rebuilt", size);
    const first = await create("rebuilt");
    await Template.build(saying("new"), "rebuilt", size);
    const control = controlOf(rig.daemon.url, rig.daemon.apiKey);
    const fork = async (id) => {
      const [{ sandbox }] = (await control("POST", `/sandboxes/${id}/fork`, {})).body;
      onTestFinished(() => Sandbox.kill(sandbox.sandboxID));
      return sandbox.sandboxID;
    };
    const third = await Sandbox.connect(await fork(await fork(first.sandboxId)));
    expect(await third.files.read("said")).toBe("old\nold\nold\n");
  });

  it("counts a timeout from when the start command is ready", async () => {
    await Template.build(from().setStartCmd("sleep 1.2", "sleep 2"), "slow", size);
    const box = await create("slow", { timeoutMs: 1000 });
    await expect.poll(() => box.isRunning(), slowly).toBe(false);
    expect((await rig.dsec.sandbox(box.sandboxId).inspect()).outcome).toBe("expired");
  });

  it("lets a removed working folder stay removed, and follows a new home", async () => {
    await Template.build(from().setWorkdir("/home/user/app"), "workdir", size);
    const { files, commands } = await create("workdir");
    await files.remove("/home/user/app");
    await files.write("/tmp/other", "");
    expect(await files.exists("/home/user/app")).toBe(false);
    expect((await commands.run("touch made; pwd")).stdout).toBe("/home/user/app\n");
    const asRoot = (text) => commands.run(text, { user: "root" });
    await asRoot("echo bob:x:1500:1500::/home/bob:/bin/sh >> /etc/passwd");
    await files.exists("~", { user: "bob" });
    await asRoot("mkdir /home/bob");
    expect((await files.write("~/b", "", { user: "bob" })).path).toBe("/home/bob/b");
  });

  it("finds the start command on the recipe's PATH, though the profile sets its own", async () => {
    const tool = "mkdir /tools; echo 'touch /started' > /tools/tool; chmod +x /tools/tool";
    const recipe = from()
      .setUser("root")
      .setEnvs({ PATH: "/tools:$PATH" })
      .runCmd(`echo PATH=/bin > /etc/profile; ${tool}; cat /proc/$$/environ > /first`);
    await Template.build(recipe.setStartCmd("tool", "test -e /started"), "on-path", size);
    // Harbor gives every command the variables that a step began with.
    const look = "ls /started; tr '\\0' '\\n' < /first | grep -i path";
    expect(await outputOf("on-path", look)).toMatch(/^\/started\nPATH=\/tools:.*\n$/);
  });

  it("keeps tags as images", async () => {
    const { buildId } = await Template.build(from().runCmd("true"), "tagged:v1", size);
    await Template.assignTags("tagged:v1", ["default", "v2"]);
    await Template.removeTags("tagged", "v1");
    expect(await Template.getTags("tagged")).toMatchObject([
      { tag: "default", buildId },
      { tag: "v2", buildId },
    ]);
    await using box = await rig.dsec.create({ image: "tagged:v2" });
    expect((await box.run("id -un")).stdout).toBe("user\n");
    await Sandbox.deleteSnapshot("tagged");
    expect(await Template.exists("tagged")).toBe(false);
    expect(await imageNames()).not.toContain(`e2b-build:${buildId}`);
  });
}
