import * as s3 from "@aws-sdk/client-s3";
import * as Effect from "effect/Effect";
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { afterAll, afterEach, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { findS3Server } from "../../scripts/s3-server.js";
import { InputError } from "../../src/core/errors.ts";
import { openEdgeStores } from "../../src/runtime/edge/store.ts";
import { openStores } from "../../src/runtime/layers/store/open.ts";
import { setOwner } from "../../src/runtime/layers/store/owner.ts";
import { s3ClientOf, S3Source } from "../../src/runtime/layers/store/s3-source.ts";
import { contentsOf, temporaryFolder } from "../images/tars.ts";
import { startS3Server, users } from "./s3.ts";
import { addTo, faultOf, MiB, noise, storeSuite, volumeKeyOf } from "./store-suite.ts";

const program = findS3Server();

describe.skipIf(!program)(`a store in S3${program ? "" : " (needs SeaweedFS)"}`, () => {
  let server;
  let places = 0;
  beforeAll(async () => void (server = await startS3Server(program)));
  afterAll(() => server?.stop());
  afterEach(() => {
    vi.unstubAllEnvs();
    Object.assign(server.relay, { breaksAt: () => false, bitsPerSecond: Infinity }).become("open");
  });

  function newPlace() {
    const address = { ...server.address, prefix: `a b+é/${++places}` };
    const [Bucket, Prefix] = [address.bucket, `${address.prefix}/`];
    const send = (Command, input) => server.client.send(new Command({ Bucket, ...input }));
    return {
      address,
      get: async (key) => buffer((await send(s3.GetObjectCommand, { Key: Prefix + key })).Body),
      put: (key, Body) => send(s3.PutObjectCommand, { Key: Prefix + key, Body }),
      async keys() {
        const { Contents = [] } = await send(s3.ListObjectsV2Command, { Prefix });
        return Contents.map(({ Key }) => Key.slice(Prefix.length));
      },
      uploads: async () => (await send(s3.ListMultipartUploadsCommand)).Uploads ?? [],
      cut: () => server.relay.become("broken"),
      restore: () => server.relay.become("open"),
    };
  }

  storeSuite(newPlace);

  it("fetches little more than the chunk that is read", async () => {
    const stores = await openStores(newPlace().address, temporaryFolder());
    const volume = await addTo(stores, noise(4 * MiB));
    server.relay.bytesDown = 0;
    await (await stores.volumes.open(volume)).read(2, 1);
    expect(server.relay.bytesDown / MiB).toBeCloseTo(1, 2);
  });

  it("aborts an upload of which a part fails", async () => {
    const place = newPlace();
    const stores = await openStores(place.address, temporaryFolder());
    let during;
    server.relay.breaksAt = (piece) =>
      piece.includes("partNumber=2") && Boolean((during ??= place.uploads()));
    expect(await faultOf(addTo(stores, noise(9 * MiB)))).toBe("unreachable");
    expect(await during).toHaveLength(1);
    expect([await place.uploads(), await place.keys()]).toEqual([[], []]);
    expect(contentsOf(stores.drafts)).toEqual({});
  });

  it("is unreachable, not damaged, when it is silent or an answer stalls or breaks", async () => {
    const { address } = newPlace();
    const key = volumeKeyOf(await addTo(await openStores(address, temporaryFolder()), noise(MiB)));
    const [hasty, patient] = [200, 600_000].map(
      (silenceMs) => new S3Source(address, s3ClientOf(address, silenceMs)),
    );
    server.relay.become("silent");
    expect(await faultOf(hasty.read(key, 0, MiB))).toBe("unreachable");
    expect(await faultOf(patient.read(key, 0, MiB, AbortSignal.timeout(50)))).toBe("unreachable");

    const controller = new AbortController();
    for (const end of [() => controller.abort(), () => server.relay.become("broken")]) {
      Object.assign(server.relay, { bitsPerSecond: 2e6, bytesDown: 0 }).become("open");
      const signal = controller.signal.aborted ? undefined : controller.signal;
      const fault = faultOf(patient.read(key, 0, MiB, signal));
      await vi.waitFor(() => expect(server.relay.bytesDown).toBeGreaterThan(100_000), 60_000);
      end();
      expect(await fault).toBe("unreachable");
    }
  });

  it("starts in an outage, with a warning", async () => {
    const place = newPlace();
    const warn = vi.fn();
    place.cut();
    const stores = await openStores(place.address, temporaryFolder(), warn);
    expect(warn.mock.calls).toEqual([[expect.stringContaining("until it is back")]]);
    place.restore();
    const volume = await addTo(stores, noise(10));
    expect(await place.keys()).toEqual([volumeKeyOf(volume)]);
  });

  it("starts with a warning if its probe meets another's write", async () => {
    const server = createServer((request, response) => {
      const [status, code] =
        request.method === "GET" ? [404, "NoSuchKey"] : [409, "OperationAborted"];
      response
        .writeHead(status, { connection: "close" })
        .end(`<Error><Code>${code}</Code></Error>`);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const address = {
      ...newPlace().address,
      endpoint: `http://127.0.0.1:${server.address().port}`,
    };
    const warn = vi.fn();
    await openStores(address, temporaryFolder(), warn);
    expect(warn).toHaveBeenCalledOnce();
  });

  it.each([
    [users.admin, /^s3:\/\/[^,]*$/],
    [users.reader, /^s3:.*but written through the gateways$/],
    ["nobody", /^through the gateways, and not s3:/],
  ])("is used by an edge as far as %s may", async (user, way) => {
    const { address: direct } = newPlace();
    await setOwner((await openStores(direct, temporaryFolder())).objects, "ours");
    vi.stubEnv("AWS_ACCESS_KEY_ID", user);
    const gateways = () => ({ gateways: [], deployment: "ours" });
    const opening = openEdgeStores({ direct, gateways, drafts: temporaryFolder() });
    const expectWay = (it) =>
      Effect.promise(() => vi.waitFor(() => expect(it.describe()).toMatch(way), 20_000));
    await Effect.runPromise(Effect.scoped(Effect.flatMap(opening, expectWay)));
  });

  it.each([
    ["NoSuchBucket", { bucket: "no-such-bucket" }, {}],
    ["InvalidAccessKeyId", {}, { AWS_ACCESS_KEY_ID: "nobody" }],
    ["SignatureDoesNotMatch", {}, { AWS_SECRET_ACCESS_KEY: "wrong" }],
    ["AccessDenied", {}, { AWS_ACCESS_KEY_ID: users.reader }],
    ["found no credentials", {}, { AWS_ACCESS_KEY_ID: undefined }],
  ])("is refused at the start with %s", async (message, change, env) => {
    for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
    const address = { ...newPlace().address, ...change };
    const error = await openStores(address, temporaryFolder()).catch((it) => it);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toContain(message);
  });
});
