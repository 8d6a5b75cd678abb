import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { InputError } from "../../src/core/errors.ts";
import { describeLive } from "../live/machine.ts";
import { Blobs, dockerTypes, json, ociTypes, readSource, writeFiles } from "./images.ts";
import { temporaryFolder } from "./tars.ts";

const credentials = { username: "ada", password: "pass:wörd" };
const auth = Buffer.from(`${credentials.username}:${credentials.password}`).toString("base64");
const basic = `Basic ${auth}`;
const patience = { silenceMs: 20_000, retryMs: [1, 1] };

async function startRegistry() {
  const root = fs.mkdtempSync(join(tmpdir(), "dsec-registry-"));
  const config = {
    version: "0.1",
    storage: { filesystem: { rootdirectory: join(root, "data") } },
    http: { addr: "127.0.0.1:0" },
    auth: { htpasswd: { realm: "test", path: join(root, "htpasswd") } },
  };
  const htpasswd = execFileSync("htpasswd", ["-Bbn", credentials.username, credentials.password]);
  writeFiles(root, { htpasswd, "config.yml": json(config) });
  const child = spawn("docker-registry", ["serve", join(root, "config.yml")], {
    stdio: ["ignore", "ignore", "pipe"],
  });
  const closed = once(child, "close");
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const stop = async () => {
    child.kill("SIGKILL");
    await closed;
    fs.rmSync(root, { recursive: true });
  };
  const listening = () => /listening on ([\d.:]+)/.exec(log)?.[1] ?? expect.fail(log);
  const host = await vi.waitFor(listening, 20_000).catch(async (error) => {
    await stop();
    throw error;
  });
  return { host, stop };
}

/** Pushes every blob, and tags the last. */
async function push(host, blobs, tag) {
  const send = async (method, url, body, type = "application/octet-stream") => {
    const headers = { authorization: basic, "content-type": type };
    const response = await fetch(url, { method, headers, body });
    expect(response.ok, await response.text()).toBe(true);
    return response.headers.get("location");
  };
  const base = `http://${host}/v2/team/app`;
  for (const { kind, digest, bytes, mediaType } of blobs.all.values()) {
    if (kind === "layer" || kind === "config") {
      await send("PUT", `${await send("POST", `${base}/blobs/uploads/`)}&digest=${digest}`, bytes);
    } else {
      await send("PUT", `${base}/manifests/${tag}`, bytes, mediaType);
    }
  }
}

async function serve(handle) {
  const server = createServer((request, response) => void handle(request, response));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `127.0.0.1:${server.address().port}`;
}

describeLive("a registry", ["docker-registry", "htpasswd"], () => {
  let registry, image, dockerFolder;
  const pull = (host, options, name = "team/app:oci") =>
    readSource(`${host}/${name}`, options, patience);

  beforeAll(async () => {
    registry = await startRegistry();
    for (const [tag, types] of Object.entries({ docker: dockerTypes, oci: ociTypes })) {
      const blobs = new Blobs(types);
      const foreign = await blobs.image("foreign", { os: "linux", architecture: "s390x" });
      image = await blobs.image("native");
      blobs.index([foreign.descriptor, image.descriptor]);
      await push(registry.host, blobs, tag);
    }
  }, 60_000);
  afterAll(() => registry?.stop());
  beforeEach(() => {
    dockerFolder = temporaryFolder();
    vi.stubEnv("DOCKER_CONFIG", dockerFolder);
    vi.stubEnv("DSEC_REGISTRY_USER", "");
    vi.stubEnv("DSEC_REGISTRY_PASSWORD", "");
  });
  afterEach(() => vi.unstubAllEnvs());

  /** Answers with what the real registry has. `send` may spoil it. */
  async function relay(request, response, send = (bytes) => response.end(bytes)) {
    const { accept, range } = request.headers;
    const headers = { authorization: basic, accept, ...(range && { range }) };
    const answer = await fetch(`http://${registry.host}${request.url}`, { headers });
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    send(Buffer.from(await answer.arrayBuffer()));
  }
  const isForLayer = (request) => request.url.endsWith(image.layers[1].digest);

  it("gives OCI and Docker images, by tag or by digest", async () => {
    for (const version of [":oci", ":docker", `@${image.descriptor.digest}`]) {
      const name = `team/app${version}`;
      expect(await pull(registry.host, { credentials }, name)).toEqual(image.expected);
    }
    const options = { credentials, plainHttp: true, platform: "linux/s390x" };
    expect((await pull(`docker://${registry.host}`, options)).env.NAME).toBe("foreign");
  });

  it("is not mistaken for a local file named like its host", async () => {
    const before = process.cwd();
    process.chdir(writeFiles(temporaryFolder(), { "127.0.0.1/file": "" }));
    onTestFinished(() => process.chdir(before));
    expect(await pull(registry.host, { credentials })).toEqual(image.expected);
  });

  it.each([
    [undefined, "team/app:oci", "run docker login"],
    [{ username: "ada", password: "wrong" }, "team/app:oci", "denied to the user ada"],
    [credentials, "team/app:absent", "team/app has no absent"],
  ])("explains a refusal of %o for %s", async (credentials, name, message) => {
    const error = await pull(registry.host, { credentials }, name).catch((it) => it);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(new RegExp(`^${registry.host}/${name}: .*${message}`));
  });

  it("takes credentials from the environment", async () => {
    vi.stubEnv("DSEC_REGISTRY_USER", credentials.username);
    await expect(pull(registry.host)).rejects.toThrow("set both");
    vi.stubEnv("DSEC_REGISTRY_PASSWORD", credentials.password);
    expect(await pull(registry.host)).toEqual(image.expected);
  });

  it("takes credentials from Docker's config, and only those for its host", async () => {
    const login = (key) =>
      writeFiles(dockerFolder, { "config.json": json({ auths: { [key]: { auth } } }) });
    login("127.0.0.1");
    await expect(pull(registry.host)).rejects.toThrow("run docker login");
    login(`https://${registry.host}/v2/`);
    expect(await pull(registry.host)).toEqual(image.expected);
  });

  it("takes credentials from a credential helper", async () => {
    const answer = json({ Username: credentials.username, Secret: credentials.password });
    const script = `#!/bin/sh
      [ "$1 $(cat)" = "get ${registry.host}" ] && echo '${answer}' && exit
      echo credentials not found in native keychain; exit 1`;
    fs.writeFileSync(join(dockerFolder, "docker-credential-test"), script, { mode: 0o755 });
    vi.stubEnv("PATH", `${dockerFolder}:${process.env.PATH}`);
    const configure = (config) => writeFiles(dockerFolder, { "config.json": json(config) });
    configure({ credsStore: "absent", credHelpers: { [registry.host]: "test" } });
    expect(await pull(registry.host)).toEqual(image.expected);
    configure({ credsStore: "absent" });
    await expect(pull(registry.host)).rejects.toThrow("docker-credential-absent, which is not on");
    configure({ credsStore: "test" });
    const stranger = await serve((_, response) => response.writeHead(401).end());
    await expect(pull(stranger)).rejects.toThrow("run docker login");
  });

  /** Its tokens expire after two uses, and it sends blobs on to another origin. */
  async function bearerFront() {
    const seen = { logins: [], storage: [] };
    let usesLeft = 0;
    const storage = await serve((request, response) => {
      seen.storage.push(request.headers.authorization);
      return relay(request, response);
    });
    const tokens = await serve(async (request, response) => {
      const query = new URLSearchParams((await text(request)) || request.url.split("?")[1]);
      seen.logins.push({
        authorization: request.headers.authorization,
        ...Object.fromEntries(query),
      });
      usesLeft = 2;
      response.end(json({ access_token: `t${seen.logins.length}` }));
    });
    const host = await serve((request, response) => {
      if (request.headers.authorization !== `Bearer t${seen.logins.length}` || usesLeft-- <= 0) {
        const challenge = `Basic realm="x", Bearer realm="http://${tokens}/token",service="a, b"`;
        return response.writeHead(401, { "www-authenticate": challenge }).end();
      }
      if (!request.url.includes("/blobs/")) return relay(request, response);
      response.writeHead(307, { location: `http://${storage}${request.url}` }).end();
    });
    return { host, seen };
  }
  const asked = { service: "a, b", scope: "repository:team/app:pull" };

  it.each([
    [credentials, { authorization: basic }],
    [undefined, {}],
    [
      { username: "<token>", password: "r" },
      { grant_type: "refresh_token", refresh_token: "r", client_id: "dsec" },
    ],
  ])("renews Bearer tokens for %o, and shows none to storage", async (credentials, login) => {
    const { host, seen } = await bearerFront();
    expect(await pull(host, { credentials })).toEqual(image.expected);
    expect(seen.logins).toEqual(Array(3).fill({ ...asked, ...login }));
    expect(seen.storage).toEqual([undefined, undefined, undefined]);
  });

  it("answers no challenge from a host that it was redirected to", async () => {
    const seen = [];
    const other = await serve((request, response) => {
      seen.push(request.headers.authorization);
      response.writeHead(401, { "www-authenticate": `Bearer realm="http://${other}/"` }).end();
    });
    const host = await serve((_, it) => it.writeHead(302, { location: `http://${other}/` }).end());
    await expect(pull(host, { credentials })).rejects.toThrow(`${other} answered 401`);
    expect(seen).toEqual([undefined]);
  });

  it("tries again after 429 and 5xx", async () => {
    const statuses = [429, 503];
    const host = await serve((request, response) =>
      statuses.length > 0 ? response.writeHead(statuses.pop()).end() : relay(request, response),
    );
    expect(await pull(host)).toEqual(image.expected);
  });

  it.each([true, false])("resumes a broken download (server has ranges: %s)", async (hasRanges) => {
    const ranges = [];
    const host = await serve((request, response) => {
      if (isForLayer(request)) ranges.push(request.headers.range);
      if (!hasRanges) delete request.headers.range;
      if (!isForLayer(request) || ranges.length > 1) return relay(request, response);
      const cut = () => setTimeout(() => response.destroy(), 200);
      return relay(request, response, (bytes) => response.write(bytes.subarray(0, 40), cut));
    });
    expect(await pull(host)).toEqual(image.expected);
    expect(ranges).toEqual([undefined, "bytes=40-"]);
  });

  it.each([
    ["a layer", isForLayer],
    ["the manifest", (request) => request.url.endsWith("/oci")],
  ])("notices that %s was changed on the way", async (_, isSpoiled) => {
    const host = await serve((request, response) =>
      relay(request, response, (bytes) => {
        if (isSpoiled(request)) bytes[Math.max(0, bytes.indexOf("s390x"))] ^= 1;
        response.end(bytes);
      }),
    );
    await expect(pull(host)).rejects.toThrow("is damaged: it does not match");
  });

  it.each([
    ["answered 500", (it) => it.writeHead(500).end()],
    ["redirects more than", (it) => it.writeHead(307, { location: "/again" }).end()],
    ["not HTTPS", (it) => it.writeHead(307, { location: "data:,{}" }).end()],
    ["larger than the limit", (it) => it.end(Buffer.alloc(5_000_000))],
    ["is not JSON", (it) => it.end("<html>")],
    ["schema version 1", (it) => it.end(json({ schemaVersion: 1 }))],
    ["not a container image", (it) => it.end(json({ schemaVersion: 2 }))],
  ])("gives up with '%s'", async (message, answer) => {
    await expect(pull(await serve((_, response) => answer(response)))).rejects.toThrow(message);
  });

  it.each([() => {}, (it) => it.write("{")])("gives up on a silent server", async (start) => {
    const source = `${await serve((_, response) => start(response))}/app`;
    const brief = { silenceMs: 100, retryMs: [] };
    await expect(readSource(source, { plainHttp: true }, brief)).rejects.toThrow("silent for 0.1");
  });

  it("stops when it is aborted", async () => {
    const controller = new AbortController();
    const host = await serve(() => controller.abort(new Error("enough")));
    await expect(pull(host, { signal: controller.signal })).rejects.toThrow("enough");
  });
});
