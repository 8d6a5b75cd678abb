/** The store through gateways' doors, and an edge's choice of its way. */
import * as Effect from "effect/Effect";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer, request } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { openEdgeStores } from "../../src/runtime/edge/store.ts";
import { sendError } from "../../src/runtime/gateway/http/answers.ts";
import { StoreDoor } from "../../src/runtime/gateway/layers/door.ts";
import { GatewayStore } from "../../src/runtime/layers/store/gateway-store.ts";
import { openStores, storesOn } from "../../src/runtime/layers/store/open.ts";
import { setOwner } from "../../src/runtime/layers/store/owner.ts";
import { readCredentials, readTrusted } from "../../src/runtime/link/tls.ts";
import { makeCertificates } from "../cluster/certificates.ts";
import { contentsOf, digestOf, file, streamOf, tarOf, temporaryFolder } from "../images/tars.ts";
import { describeLive } from "../live/machine.ts";
import { faultOf, MiB, noise, storeSuite } from "./store-suite.ts";

async function serve(listener, tls) {
  const server = tls ? createTlsServer(tls, listener) : createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => void server.close().closeAllConnections();
  onTestFinished(stop);
  return { url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}`, stop };
}

/** One gateway, and then as many as are added, before a store in a folder. */
async function startDoors() {
  const [folder, drafts] = [join(temporaryFolder(), "store"), temporaryFolder()];
  const behind = await openStores({ folder }, temporaryFolder());
  const urls = [];
  const door = new StoreDoor({
    ...{ objects: behind.objects, deployment: "ours", gatewayUrls: () => urls },
    isJoinToken: async (it) => it === "token",
  });
  async function addGateway(tls) {
    const gateway = await serve(
      (request, response) =>
        door.answer(request, response).catch((it) => sendError(response, it, expect.fail)),
      tls,
    );
    urls.push(gateway.url);
    return gateway;
  }
  const first = await addGateway();
  const address = {
    ...{ gateways: [first.url], seeds: [], trusted: { names: [] } },
    ...{ token: "token", deployment: "ours" },
  };
  const open = (change) =>
    storesOn(new GatewayStore({ ...address, ...change }, drafts), address, drafts);
  return { folder, behind, address, first, addGateway, open };
}

describe("a store through gateways", () => {
  storeSuite(async () => {
    const { folder, behind, address, open } = await startDoors();
    const { tars, volumes, drafts } = open();
    // Only gateways add volumes, and only they remove.
    const { add, remove } = behind.volumes;
    return {
      address,
      stores: {
        drafts,
        tars: { ...tars, remove: behind.tars.remove },
        volumes: { ...volumes, add, remove },
      },
      get: (key) => fs.readFileSync(join(folder, key)),
      put: (key, bytes) => fs.writeFileSync(join(folder, key), bytes),
      keys: () => fs.readdirSync(folder, { recursive: true }).filter((it) => /^v1\/.+\/./.test(it)),
      cut: () => fs.renameSync(folder, `${folder}.away`),
      restore: () => fs.renameSync(`${folder}.away`, folder),
    };
  });

  it("goes on amid a stream with a gateway that it has only heard of", async () => {
    const { first, addGateway, open } = await startDoors();
    const { tars } = open();
    await addGateway();
    const { digest } = await tars.add(streamOf(await tarOf(file("a", noise(13 * MiB)))));
    const stream = tars.read(digest).once("readable", first.stop);
    expect(digestOf(await buffer(stream))).toBe(digest);
  });

  it("sends an upload again past a gateway that breaks off, and one that is none", async () => {
    const { first, behind, open } = await startDoors();
    const breaking = await serve((request) => request.once("data", () => request.destroy()));
    const stranger = await serve((_, response) => response.end());
    const { tars } = open({ gateways: [], seeds: [breaking.url, stranger.url, first.url] });
    const { digest } = await tars.add(streamOf(await tarOf(file("a", noise(2 * MiB)))));
    expect(await behind.tars.has(digest)).toBe(true);
  });

  it("takes no other's word that an object is missing", async () => {
    const { open } = await startDoors();
    const stranger = await serve((_, response) => response.writeHead(404).end());
    for (const change of [
      { token: "wrong" },
      { deployment: "theirs" },
      { gateways: [stranger.url] },
    ]) {
      expect(await faultOf(open(change).tars.has(digestOf("")))).toBe("unreachable");
    }
  });

  it("refuses all but an edge's own business", async () => {
    const { folder, behind, first } = await startDoors();
    await setOwner(behind.objects, "ours");
    const before = contentsOf(folder);
    const statusOf = async (method, key, range = "bytes=0-9") => {
      const headers = { authorization: "Bearer token", "x-dsec-deployment": "ours", range };
      const sent = request(first.url, { method, path: `/store/${key}`, headers });
      const [response] = await once(sent.end(method === "PUT" ? "x" : undefined), "response");
      return response.resume().statusCode;
    };
    const [tar, volume] = [`v1/sha256/${"0".repeat(64)}.tar`, `v1/volumes/${"0".repeat(64)}.vol`];
    const unreadable = ["v1/owner", "v1/sha256/../owner", `${tar}?a`, "v1/trajectories/0/1", ""];
    for (const key of unreadable) expect(await statusOf("GET", key), key).toBe(403);
    for (const key of ["v1/owner", volume, "v1/trajectories/../owner", "v1/trajectories/%2e"]) {
      expect(await statusOf("PUT", key), key).toBe(403);
    }
    expect(await statusOf("DELETE", tar)).toBe(403);
    expect(await statusOf("PUT", tar)).toBe(400);
    for (const range of ["", "bytes=0-", "bytes=9-0", `bytes=0-${4 * MiB}`]) {
      expect(await statusOf("GET", tar, range), range).toBe(400);
    }
    expect(contentsOf(folder)).toEqual(before);
    expect(await statusOf("PUT", "v1/trajectories/0/1")).toBe(204);
  });
});

describeLive("a store through a gateway with TLS", ["openssl"], () => {
  it("is trusted by its authority, and under the name that the edge joined", async () => {
    const files = makeCertificates(temporaryFolder(), ["DNS:gateway.test"]);
    const { addGateway, open } = await startDoors();
    const { url } = await addGateway(readCredentials(files));
    const ask = (settings, names) =>
      open({ gateways: [url], trusted: readTrusted(settings, names) }).tars.has(digestOf(""));
    expect(await ask(files, ["gateway.test"])).toBe(false);
    await expect(ask(files, ["other.test"])).rejects.toThrow("does not match");
    await expect(ask({}, ["gateway.test"])).rejects.toThrow("unable to verify");
  });
});

describe("an edge", () => {
  function withStores({ address }, folder, isOwn, use) {
    const options = { direct: { folder }, isOwn, gateways: () => address, warn: () => {} };
    const opening = openEdgeStores({ ...options, drafts: temporaryFolder() });
    const using = Effect.flatMap(opening, (it) => Effect.promise(async () => use(it)));
    return Effect.runPromise(Effect.scoped(using));
  }

  it("goes through the gateways until the store that they name is theirs from here", async () => {
    const doors = await startDoors();
    const mountPoint = join(temporaryFolder(), "mount");
    await setOwner(doors.behind.objects, "ours");
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => vi.useRealTimers());
    await withStores(doors, mountPoint, false, async (stores) => {
      const { digest } = await stores.tars.add(streamOf(await tarOf(file("a"))));
      expect([stores.address, fs.existsSync(mountPoint)]).toEqual([doors.address, false]);
      fs.symlinkSync(doors.folder, mountPoint);
      vi.advanceTimersByTime(60_000);
      await expect.poll(() => stores.describe()).toBe(mountPoint);
      doors.first.stop();
      expect([stores.address, await stores.tars.has(digest)]).toEqual([
        { folder: mountPoint },
        true,
      ]);
    });
  });

  it("passes over another cluster's store, and refuses it as its own", async () => {
    const [doors, folder] = [await startDoors(), temporaryFolder()];
    await setOwner((await openStores({ folder }, temporaryFolder())).objects, "theirs");
    expect(await withStores(doors, folder, false, (it) => it.describe())).toBe(
      `through the gateways, and not ${folder}: it is another cluster's`,
    );
    await expect(withStores(doors, folder, true, () => {})).rejects.toThrow("another cluster's");
  });
});
