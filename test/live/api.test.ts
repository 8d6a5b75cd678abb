/** The HTTP API as a client without the SDK meets it. */
import { once } from "node:events";
import { statfsSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { text } from "node:stream/consumers";
import { describe, expect, it } from "vitest";
import { limits } from "../../src/sdk/api/limits.ts";
import { describeLive } from "./machine.ts";
import { drivers, failureOf, useRig } from "./rig.ts";

describeLive("the HTTP API", ["crun"], () => {
  const rig = useRig(drivers.crun);

  async function send(method, path, body, key = rig.daemon.apiKey) {
    const response = await fetch(rig.daemon.url + path.replace("BOX", rig.box.id), {
      method,
      headers: key === null ? {} : { authorization: `Bearer ${key}` },
      body: typeof body === "object" && !Buffer.isBuffer(body) ? JSON.stringify(body) : body,
    });
    const answer = await response.text();
    return { status: response.status, ...(answer.startsWith("{") && JSON.parse(answer)) };
  }

  /** Every operation of the OpenAPI document, aimed at what the admin's project has. */
  async function operations() {
    const { id: command } = await rig.box.run("true");
    const [{ digest }] = (await rig.dsec.images.inspect("busybox")).layers;
    (await rig.dsec.job("ours").lease()).release();
    const values = {
      ...{ id: rig.box.id, command, name: "busybox", digest, port: "80", path: "x" },
      ...{ job: "ours", rollout: "first" },
    };
    const bodies = {
      run: { command: "true" },
      resize: { cols: 1, rows: 1 },
      put: { layers: [digest] },
      snapshot: { name: "taken" },
      verify: { command: "true", workspace: ["/work"] },
      setNetwork: {},
      startRollout: { image: "busybox", command: "true" },
      send: { actions: [{ type: "click" }] },
    };
    const { paths } = await send("GET", "/openapi.json", undefined, null);
    return Object.entries(paths).flatMap(([template, methods]) =>
      Object.entries(methods).map(([method, { operationId = "", parameters = [] }]) => {
        const query = parameters.some((it) => it.in === "query" && it.name === "path")
          ? "?path=/etc/passwd"
          : "";
        const path =
          template.replace(/\{(\w+)\}/g, (_, name) => encodeURIComponent(values[name])) + query;
        return {
          template,
          method: method.toUpperCase(),
          path,
          body: bodies[operationId.split(".")[1]],
        };
      }),
    );
  }

  it("listens on loopback alone, and wants a key for all but its health and its description", async () => {
    expect(rig.daemon.url).toMatch(/^http:\/\/127\.0\.0\.1:/);
    const all = await operations();
    expect(all.length).toBeGreaterThan(30);
    for (const { method, path, body } of all) {
      for (const key of [null, "wrong"]) {
        expect((await send(method, path, body, key)).status, `${method} ${path}`).toBe(
          path === "/healthz" ? 200 : 401,
        );
      }
    }
  });

  it("describes itself in OpenAPI with no dangling reference", async () => {
    const document = await send("GET", "/openapi.json");
    const names = [...JSON.stringify(document).matchAll(/"\$ref":"([^"]*)"/g)].map(
      ([, ref]) => ref,
    );
    const known = Object.keys(document.components.schemas).map(
      (it) => `#/components/schemas/${it}`,
    );
    expect(known).toEqual(expect.arrayContaining(names));
    expect(document.components.schemas.CreateRequest.properties.memoryMiB).toMatchObject({
      type: "integer",
      minimum: 8,
    });
  });

  it("starts one sandbox for one key, and refuses the key for another request", async () => {
    const create = () => rig.create({ key: "once", labels: { key: "once" } });
    const boxes = [...(await Promise.all([create(), create()])), await create()];
    expect(new Set(boxes.map((it) => it.id)).size).toBe(1);
    expect(await rig.dsec.list({ labels: { key: "once" } })).toHaveLength(1);
    expect(await failureOf(rig.create({ key: "once" }))).toMatchObject({
      code: "conflict",
      field: "key",
    });
  });

  it("keeps users' text as text", async () => {
    const odd = `'; drop table sandboxes; -- "$(x)" <b> é\n%`;
    const box = await rig.create({
      job: odd,
      labels: { [odd]: odd, constructor: "x" },
      env: { ODD: odd },
    });
    expect((await box.shell().run('printf %s "$ODD$OWN"', { env: { OWN: odd } })).stdout).toBe(
      odd + odd,
    );
    await box.remove();
    expect(await rig.dsec.list({ job: odd, labels: { [odd]: odd }, ended: true })).toMatchObject([
      { id: box.id },
    ]);
    expect(await rig.dsec.list({ labels: { toString: true }, ended: true })).toEqual([]);
  });

  it("takes JSON with a byte order mark, nulls and no content type", async () => {
    const body = `\uFEFF{\r\n "argv": ["echo", "hi"], "cwd": null }\r\n`;
    expect(await send("POST", "/v1/sandboxes/BOX/commands", body)).toMatchObject({
      status: 200,
      stdout: { base64: "aGkK" },
    });
  });

  it("answers a plain command or call as its router does", async () => {
    const reader = await rig.dsec.keys.create("default", { permissions: ["read"] });
    const stranger = await rig.dsec.keys.create("strangers");
    const [command, call] = [{ command: "echo a" }, { image: "busybox", command: "echo a" }];
    const oversized = Buffer.alloc(limits.jsonBodyBytes + 1, " ");
    const cases = [
      [200, "/v1/sandboxes/BOX/commands?waitMs=9000", { ...command, key: "both" }],
      [200, "/v1/calls", { ...call, key: "both" }],
      [400, "/v1/sandboxes/BOX/commands?waitMs=soon", command],
      [400, "/v1/sandboxes/BOX/commands?wait=1", command],
      [400, "/v1/sandboxes/BOX/commands", { comand: "true" }],
      [400, "/v1/calls?waitMs=1", call],
      ...[
        ["/v1/sandboxes/BOX/commands", command],
        ["/v1/calls", call],
      ].flatMap(([path, body]) => [
        [401, path, body, null],
        [401, path, body, "wrong"],
        [403, path, body, reader.secret],
        [404, path, body, stranger.secret],
        [413, path, oversized],
      ]),
      [404, "/v1/sandboxes/sb-0-1-99999/commands", command],
    ];
    for (const [status, path, body, key] of cases) {
      const plain = await send("POST", path, body, key);
      expect(plain.status, path).toBe(status);
      // Only the router takes an empty part in a query.
      const unusual = path + (path.includes("?") ? "&" : "?&");
      expect(await send("POST", unusual, body, key), path).toEqual(plain);
    }
  });

  it("answers a client that offers HTTP/2", async () => {
    const headers = {
      authorization: `Bearer ${rig.daemon.apiKey}`,
      connection: "Upgrade",
      upgrade: "h2c",
    };
    const asked = request(`${rig.daemon.url}/v1/sandboxes/${rig.box.id}/commands`, {
      method: "POST",
      headers,
    });
    const [response] = await once(asked.end('{"command": "echo hi"}'), "response");
    expect(JSON.parse(await text(response)).stdout.base64).toBe("aGkK");
  });

  it.each([
    ["nothing", ""],
    ["no HTTP", "hello\r\n\r\n"],
    [
      "an upgrade that was not asked for",
      "HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n",
    ],
    ["a huge header", `HTTP/1.1 200 OK\r\nBig: ${"x".repeat(16_330)}\r\n\r\n`],
    ["a status out of range", "HTTP/1.1 099 Odd\r\n\r\n"],
    ["our own error", "HTTP/1.1 204 OK\r\nTrailer: x\r\nX-Dsec-Problem: 1\r\n\r\n"],
  ])("blames no platform for a service that answers %s", async (name, answer) => {
    const box = await rig.create();
    await box.files.write("/answer", answer);
    await box.run(
      "nc -l -p 81 -e sh -c 'sleep 0.1; cat /answer' & until netstat -tln | grep -q :81; do sleep 0.02; done",
    );
    const expected =
      name === "our own error" ? { status: 204 } : { code: "port-closed", platformFault: false };
    expect(await box.fetch(81).catch((error) => error)).toMatchObject(expected);
  });

  it("ends a download whose client has left, and bounds a file that has no end", async () => {
    const box = await rig.create();
    await box.run("mkfifo /pipe; sleep 999 <> /pipe &");
    const readers = async () => (await box.run("ps | grep -c '[d]sec-agent'")).stdout;
    const leave = new AbortController();
    const read = box.files.read("/pipe", { signal: leave.signal });
    await expect.poll(readers, { timeout: 20_000 }).toBe("2\n");
    leave.abort();
    await expect(read).rejects.toThrow();
    await expect.poll(readers, { timeout: 20_000 }).toBe("1\n");
    expect(await failureOf(box.files.read("/dev/zero"))).toMatchObject({ code: "too-large" });
  });

  it("refuses to copy names that are not UTF-8, rather than merge them", async () => {
    await rig.box.run("mkdir /tmp/odd; touch $'/tmp/odd/a\\xe8' $'/tmp/odd/a\\xe9'");
    expect(await send("GET", "/v1/sandboxes/BOX/archive?path=/tmp/odd")).toMatchObject({
      status: 400,
      message: expect.stringContaining("UTF-8"),
    });
  });

  it("withdraws a command that is killed while it waits for its shell", async () => {
    const shell = rig.box.shell();
    const first = await shell.start("cat", { openStdin: true });
    const queued = failureOf(shell.run("touch /tmp/withdrawn", { key: "queued" }));
    await expect.poll(() => rig.box.command("queued").kill("SIGCONT")).toBeUndefined();
    await rig.box.command("queued").kill();
    expect(await queued).toMatchObject({ code: "conflict" });
    await first.closeStdin();
    expect((await shell.run("test -e /tmp/withdrawn")).exitCode).toBe(1);
  });

  it("passes an upgraded connection to a port", async () => {
    const box = await rig.create();
    const service =
      "while read -r line && [ ${#line} -gt 1 ]; do echo $line >> /head; done; printf 'HTTP/1.1 101 Go\\r\\n\\r\\n'; cat";
    await box.files.write("/serve", `#!/bin/sh\n${service}`, { mode: 0o755 });
    await box.run("nc -l -p 81 -e /serve & until netstat -tln | grep -q :81; do sleep 0.02; done");
    const socket = connect(new URL(rig.daemon.url).port, "127.0.0.1").setEncoding("utf8");
    const head = [
      "Host: x",
      "Connection: Upgrade",
      "Upgrade: echo",
      `Authorization: Bearer ${rig.daemon.apiKey}`,
    ];
    socket.write(
      `GET /v1/sandboxes/${box.id}/ports/81/chat HTTP/1.1\r\n${head.join("\r\n")}\r\n\r\n`,
    );
    expect(await once(socket, "data")).toEqual(["HTTP/1.1 101 Go\r\n\r\n"]);
    socket.write("ping");
    expect(await once(socket, "data")).toEqual(["ping"]);
    socket.destroy();
    expect(await box.files.readText("/head")).toBe(
      "GET /chat HTTP/1.1\r\nHost: localhost:81\r\nConnection: Upgrade\r\nUpgrade: echo\r\n",
    );
  });

  describe("refuses, and names the field of", () => {
    const create = (fields) => ["POST", "/v1/sandboxes", { image: "busybox", ...fields }];
    const run = (fields) => ["POST", "/v1/sandboxes/BOX/commands", fields];
    const call = (fields) => ["POST", "/v1/calls", { image: "busybox", ...fields }];
    const { bavail, bsize } = statfsSync(tmpdir());
    const freeMiB = Math.floor((bavail * bsize) / 2 ** 20);
    const bigEnv = Object.fromEntries([..."ABCDEF"].map((it) => [it, "x".repeat(100_000)]));
    // prettier-ignore
    it.each([
      ["no image", ["POST", "/v1/sandboxes", {}], 400, "image", "is missing"],
      ["an image that is not there", create({ image: "absent" }), 404, "image", "dsec image import"],
      ["a misspelt field", create({ memoryMb: 1 }), 400, "memoryMb", "did you mean memoryMiB?"],
      ["text for a number", create({ cpu: "2" }), 400, "cpu", "expected number"],
      ["a count too large", create({ count: 501 }), 400, "count", "from 1 to 500"],
      ["an unknown backend", create({ backend: "lxc" }), 400, "backend", "fncall, container"],
      ["a backend that no node has", create({ backend: "microvm" }), 422, "backend", "no node runs microvm"],
      ["a driver that no node has", create({ backend: "docker" }), 422, "backend", "no node runs container on docker"],
      ["more memory than a node has", create({ memoryMiB: 1e7 }), 422, "memoryMiB", "more than any node has"],
      ["a label that is no text", create({ labels: { a: 1 } }), 400, "labels.a", "expected string"],
      ["a variable with = in its name", create({ env: { "A=B": "" } }), 400, "env", "A=B"],
      ["no command", run({}), 400, "command", "is missing"],
      ["two commands", run({ command: "a", argv: ["b"] }), 400, "argv", "not both"],
      ["an empty argv", run({ argv: [] }), 400, "argv", "1 to"],
      ["a NUL", run({ argv: ["echo", "a\0b"] }), 400, "argv[1]", "NUL"],
      ["stdin that is no base64", run({ command: "cat", stdin: "a b" }), 400, "stdin", "base64"],
      ["a negative timeout", run({ command: "true", timeoutMs: -1 }), 400, "timeoutMs", "from 0"],
      ["half a terminal", run({ pty: { cols: 80 } }), 400, "pty.rows", "is missing"],
      ["argv in a shell", run({ argv: ["ls"], shell: "a" }), 400, "shell", "not argv"],
      ["too much environment", create({ env: bigEnv }), 400, "env", "bytes in all"],
      ["too many arguments", run({ argv: Object.values(bigEnv) }), 413, "argv", "too much"],
      ["half a surrogate pair", create({ job: "\ud800" }), 400, "job", "Unicode"],
      ["a name that objects hide", create({ labels: JSON.parse('{"__proto__": ""}') }), 400, "__proto__", "name"],
      ["more disk than is free", create({ diskMiB: 5 * freeMiB }), 422, "diskMiB", "has free"],
      ["a call of nothing", call({}), 400, "code", "one of"],
      ["a file outside the call's folder", call({ command: "true", files: [{ path: "../x", base64: "" }] }), 400, "files[0].path", "within"],
      ["a misspelt filter", ["DELETE", "/v1/sandboxes?all=true&labels=a"], 400, "labels", "not a field"],
      ["a removal without a filter", ["DELETE", "/v1/sandboxes"], 400, "label", "all=true"],
      ["a wait that is no number", ["GET", "/v1/sandboxes/BOX/commands/x?waitMs=soon"], 400, "waitMs", "soon"],
      ["a file without a path", ["GET", "/v1/sandboxes/BOX/file"], 400, "path", "is missing"],
      ["a port out of range", ["GET", "/v1/sandboxes/BOX/ports/70000/"], 400, "port", "65535"],
    ])("%s", async (_, sent, status, field, words) => {
      expect(await send(...sent)).toMatchObject({ status, field, message: expect.stringContaining(words) });
    });
  });

  // prettier-ignore
  it.each([
    ["broken JSON", "/v1/sandboxes", "{", 400, "not JSON"],
    ["a list", "/v1/sandboxes", "[]", 400, "JSON object"],
    ["deep nesting", "/v1/sandboxes", `{"env":${"[".repeat(1e5)}${"]".repeat(1e5)}}`, 400, "nested"],
    ["a body too large", "/v1/sandboxes", Buffer.alloc(limits.jsonBodyBytes + 1, " "), 413, "at most"],
    ["a layer that is no tar", "/v1/layers", Buffer.alloc(3_000_000, "x"), 400, "tar"],
    ["an id that is none", "/v1/sandboxes/nonsense/commands", '{"command":"true"}', 404, "no sandbox"],
    ["an unknown route", "/v1/nothing", "", 404, "/openapi.json"],
  ])("refuses %s", async (_, path, body, status, words) => {
    expect(await send("POST", path, body)).toMatchObject({ status, message: expect.stringContaining(words) });
  });

  it("has its edge's metrics beside its own, each once", async () => {
    const headers = { authorization: `Bearer ${rig.daemon.apiKey}` };
    const text = await (await fetch(`${rig.daemon.url}/metrics`, { headers })).text();
    const names = [...text.matchAll(/^# TYPE (\w+)/gm)].map(([, name]) => name);
    expect(names).toEqual(expect.arrayContaining(["dsec_creates_total", "dsec_node_sandboxes"]));
    expect(names).toEqual([...new Set(names)]);
  });

  it("names the policy that admitted a sandbox which never waited, whatever came after", async () => {
    const versionOf = async ({ id }) => (await rig.dsec.explain(id)).sandbox.story.policyVersion;
    await rig.dsec.policy.apply({ policy: { overcommit: { name: "static", ratio: 100 } } });
    const following = async () => (await rig.dsec.policy.status()).edges[0].following;
    await expect.poll(following).toMatchObject({ version: 2 });
    const ended = await rig.create();
    await ended.remove();
    expect([await versionOf(rig.box), await versionOf(ended)]).toEqual([1, 2]);
    const { text } = await rig.dsec.explain(ended.id);
    expect(text[1]).toMatch(/^At \S+, under policy version 2: admitted by its node\.$/);
  });

  it("has warned of nothing", () => expect(rig.daemon.log).not.toContain("warning"));
});
