/** What holds for a store of any kind. */
import { createCipheriv, createHash } from "node:crypto";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { deflateRawSync, inflateRawSync } from "node:zlib";
import { expect, it } from "vitest";
import { InputError } from "../../src/core/errors.ts";
import { openStores, openVolumeStore } from "../../src/runtime/layers/store/open.ts";
import { StoreFault } from "../../src/runtime/layers/types.ts";
import { limits } from "../../src/sdk/api/limits.ts";
import { contentsOf, digestOf, file, streamOf, tarOf, temporaryFolder } from "../images/tars.ts";

export const MiB = 2 ** 20;

/** The same in every run, and incompressible. */
export function noise(bytes, seed = 0) {
  const cipher = createCipheriv("aes-128-ctr", Buffer.alloc(16, seed), Buffer.alloc(16));
  return cipher.update(Buffer.alloc(bytes));
}

/** A compressed, an empty, a raw and a short chunk. */
const content = Buffer.concat([Buffer.alloc(MiB, "text"), Buffer.alloc(MiB), noise(MiB + 100)]);
const lengthsAt = 24 + 4 * 32;
const headerBytes = 24 + 4 * 36;

export const volumeKeyOf = ({ digest }) => `v1/volumes/${digest.slice(7)}.vol`;
export const addTo = (stores, bytes) => stores.volumes.add(streamOf(bytes), bytes.length);
const padded = (bytes) => Buffer.concat([bytes], Math.ceil(bytes.length / MiB) * MiB);

export async function faultOf(promise) {
  const error = await promise.then(
    () => expect.fail("it succeeded"),
    (it) => it,
  );
  expect(error).toBeInstanceOf(StoreFault);
  return error.kind;
}

async function expectContent(reader, bytes) {
  const chunks = await reader.read(0, Math.ceil(bytes.length / MiB));
  expect(digestOf(Buffer.concat(chunks))).toBe(digestOf(padded(bytes)));
}

function flipped(bytes, at) {
  const copy = Buffer.from(bytes);
  copy[at] ^= 1;
  return copy;
}

/** The object, with other bytes stored for its first chunk. */
function withFirstChunk(object, change) {
  const end = headerBytes + object.readUInt32LE(lengthsAt);
  const stored = change(object.subarray(headerBytes, end));
  const changed = Buffer.concat([object.subarray(0, headerBytes), stored, object.subarray(end)]);
  changed.writeUInt32LE(stored.length, lengthsAt);
  return changed;
}

/**
 * `newPlace` gives an empty store's address, ways to its objects, and `cut` and `restore`. It gives
 * `stores` too if no address opens them, and no address if the layer service cannot read it.
 */
export function storeSuite(newPlace) {
  async function start() {
    const place = await newPlace();
    return { place, stores: place.stores ?? (await openStores(place.address, temporaryFolder())) };
  }

  async function startWithVolume() {
    const { place, stores } = await start();
    const volume = await addTo(stores, content);
    const key = volumeKeyOf(volume);
    return { place, stores, volume, key, object: await place.get(key) };
  }

  it("gives a read-only store any run of a volume's chunks", async () => {
    const { place, stores, volume } = await startWithVolume();
    const volumes = place.address ? await openVolumeStore(place.address) : stores.volumes;
    const reader = await volumes.open(volume);
    const digests = [0, 1, 2, 3].map((at) =>
      digestOf(padded(content).subarray(at * MiB, (at + 1) * MiB)),
    );
    for (let first = 0; first < 4; first++) {
      for (let count = 1; first + count <= 4; count++) {
        const chunks = await reader.read(first, count);
        expect(chunks.map(digestOf)).toEqual(digests.slice(first, first + count));
      }
    }
    const [last] = await reader.read(3, 1);
    expect([2, 3, 4, -1].map((at) => reader.matches(at, last))).toEqual([
      false,
      true,
      false,
      false,
    ]);
    expect(reader.matches(3, flipped(last, MiB - 1))).toBe(false);
    await expect(reader.read(3, 2)).rejects.toThrow(RangeError);
  });

  it("names a volume by its sizes and hashes, however its content was cut", async () => {
    const { place, stores, volume, key, object } = await startWithVolume();
    const sizes = Buffer.alloc(12);
    sizes.writeUInt32LE(MiB);
    sizes.writeUInt32LE(content.length, 4);
    const hashes = [0, 1, 2, 3].map((at) =>
      createHash("sha256")
        .update(padded(content).subarray(at * MiB, (at + 1) * MiB))
        .digest(),
    );
    expect(volume).toEqual({
      digest: digestOf(Buffer.concat([sizes, ...hashes])),
      bytes: content.length,
    });
    expect(object.toString("latin1", 0, 12)).toBe("DSECVOL\n\x01\0\0\0");
    const lengths = [0, 1, 2, 3].map((at) => object.readUInt32LE(lengthsAt + 4 * at));
    expect(lengths.map((it) => Math.floor(it / 2 ** 16))).toEqual([0, 0, 16, 0]);
    expect(lengths[1]).toBe(0);

    const cuts = [0, 0, 1, MiB, MiB + 7, 3 * MiB + 1, content.length];
    const pieces = cuts.slice(1).map((end, at) => content.subarray(cuts[at], end));
    const again = [1, 2].map(() => stores.volumes.add(Readable.from(pieces), content.length));
    expect(await Promise.all(again)).toEqual([volume, volume]);
    expect(await place.keys()).toEqual([key]);
  });

  it("keeps a large volume, a sparse one in no space, and an empty one", async () => {
    const { place, stores } = await start();
    const large = noise(17 * MiB);
    await expectContent(await stores.volumes.open(await addTo(stores, large)), large);
    const holes = Readable.from(Array(256).fill(Buffer.alloc(MiB)));
    const sparse = await stores.volumes.add(holes, 256 * MiB);
    expect(await place.get(volumeKeyOf(sparse))).toHaveLength(24 + 256 * 36);
    await expectContent(await stores.volumes.open(sparse), Buffer.alloc(2 * MiB));
    const empty = await stores.volumes.open(await addTo(stores, Buffer.alloc(0)));
    expect(await empty.read(0, 0)).toEqual([]);
  });

  it("removes a volume, which is then missing", async () => {
    const { stores, volume } = await startWithVolume();
    const reader = await stores.volumes.open(volume);
    expect(await stores.volumes.has(volume.digest)).toBe(true);
    await stores.volumes.remove(volume.digest);
    await stores.volumes.remove(volume.digest);
    expect(await stores.volumes.has(volume.digest)).toBe(false);
    expect(await faultOf(reader.read(0, 1))).toBe("missing");
    expect(await faultOf(stores.volumes.open(volume))).toBe("missing");
    await expect(stores.volumes.remove("sha256:../x")).rejects.toThrow("not a digest");
  });

  it("gives no wrong byte for a flipped bit in any field of the header", async () => {
    const { place, stores, volume, key, object } = await startWithVolume();
    const readAll = async () => (await stores.volumes.open(volume)).read(0, 4);
    for (let at = 0; at < headerBytes; at += at < 24 || at >= lengthsAt ? 1 : 16) {
      await place.put(key, flipped(object, at));
      expect(await faultOf(readAll()), `byte ${at}`).toBe("damaged");
    }
  });

  it("refuses a damaged chunk, reads the others, and is mended by another add", async () => {
    const { place, stores, volume, key, object } = await startWithVolume();
    const reader = await stores.volumes.open(volume);
    const cases = [
      [0, flipped(object, headerBytes + 50)],
      [2, flipped(object, MiB)],
      [3, object.subarray(0, -1)],
    ];
    for (const [chunk, spoiled] of cases) {
      await place.put(key, spoiled);
      expect(await faultOf(reader.read(chunk, 1))).toBe("damaged");
      expect(await reader.read(chunk === 0 ? 2 : 0, 1)).toHaveLength(1);
    }
    for (const bytes of [headerBytes, 10, 0]) {
      await place.put(key, object.subarray(0, bytes));
      expect(await faultOf(reader.read(2, 1))).toBe("damaged");
    }
    await addTo(stores, content);
    await expectContent(reader, content);
  });

  it("refuses a chunk that inflates to too much, or to nothing", async () => {
    const { place, stores, volume, key, object } = await startWithVolume();
    for (const stored of [deflateRawSync(Buffer.alloc(2 * MiB, "text")), Buffer.alloc(0)]) {
      await place.put(
        key,
        withFirstChunk(object, () => stored),
      );
      expect(await faultOf((await stores.volumes.open(volume)).read(0, 1))).toBe("damaged");
    }
  });

  it("refuses another volume under this one's name, or this one at another size", async () => {
    const { place, stores, volume, key } = await startWithVolume();
    const reader = await stores.volumes.open(volume);
    expect(await faultOf(stores.volumes.open({ ...volume, bytes: 4 * MiB }))).toBe("damaged");
    const other = await addTo(stores, flipped(content, 2 * MiB));
    await place.put(key, await place.get(volumeKeyOf(other)));
    expect(await faultOf(stores.volumes.open(volume))).toBe("damaged");
    expect(await faultOf(reader.read(2, 1))).toBe("damaged");
  });

  it("reads on when another compressor has moved the chunks", async () => {
    const { place, stores, volume, key, object } = await startWithVolume();
    const reader = await stores.volumes.open(volume);
    const moved = withFirstChunk(object, (it) => deflateRawSync(inflateRawSync(it), { level: 9 }));
    expect(moved.length).not.toBe(object.length);
    await place.put(key, moved);
    await expectContent(reader, content);
  });

  it("keeps nothing of an add that goes wrong", async () => {
    const { place, stores } = await start();
    const sizes = { "cut short": content.length + 1, longer: MiB, holds: limits.diskBytes + 1 };
    for (const [message, bytes] of Object.entries(sizes)) {
      const error = await stores.volumes.add(streamOf(content), bytes).catch((it) => it);
      expect(error).toBeInstanceOf(InputError);
      expect(error.message).toContain(message);
    }
    const interruption = new Error("interrupted");
    async function* interrupted() {
      yield content;
      throw interruption;
    }
    await expect(stores.volumes.add(interrupted(), 8 * MiB)).rejects.toBe(interruption);
    expect(await place.keys()).toEqual([]);
    expect(contentsOf(stores.drafts)).toEqual({});
  });

  it("keeps tars, and tells a damaged one from a missing one", async () => {
    const { place, stores } = await start();
    const tar = await tarOf(file("a", noise(9 * MiB)));
    const { digest } = await stores.tars.add(streamOf(tar));
    const key = `v1/sha256/${digest.slice(7)}.tar`;
    expect(await place.keys()).toEqual([key]);
    expect(digestOf(await buffer(stores.tars.read(digest)))).toBe(digest);
    for (const spoiled of [flipped(tar, 600), tar.subarray(0, 1024), Buffer.alloc(0)]) {
      await place.put(key, spoiled);
      expect(await faultOf(buffer(stores.tars.read(digest)))).toBe("damaged");
    }
    await stores.tars.remove(digest);
    expect(await faultOf(buffer(stores.tars.read(digest)))).toBe("missing");
  });

  it("is unreachable in an outage, and whole after it", async () => {
    const { place, stores, volume } = await startWithVolume();
    const reader = await stores.volumes.open(volume);
    const tar = await tarOf(file("a"));
    await stores.tars.add(streamOf(tar));
    await place.cut();
    const calls = [
      reader.read(0, 1),
      stores.volumes.open(volume),
      stores.volumes.has(volume.digest),
      stores.volumes.remove(volume.digest),
      addTo(stores, content),
      stores.tars.add(streamOf(tar)),
      buffer(stores.tars.read(digestOf(tar))),
    ];
    expect(await Promise.all(calls.map(faultOf))).toEqual(calls.map(() => "unreachable"));
    await place.restore();
    expect(await faultOf(reader.read(0, 1, AbortSignal.abort()))).toBe("unreachable");
    await expectContent(reader, content);
  });
}
