/** Images and the collection of their layers, on a real store and SQLite. */
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { Catalogue } from "../../src/runtime/gateway/catalogue.ts";
import { Contents } from "../../src/runtime/gateway/contents.ts";
import { collect } from "../../src/runtime/gateway/layers/collection.ts";
import { migrations } from "../../src/runtime/gateway/tables.ts";
import { openStores } from "../../src/runtime/layers/store/open.ts";
import { rootKeyOf } from "../../src/runtime/link/roots.ts";
import { deferred } from "../../src/runtime/promises.ts";
import { migrate } from "../../src/runtime/store/migrate.ts";
import { openSqlite } from "../../src/runtime/store/sqlite.ts";
import { file, streamOf, tarOf, temporaryFolder } from "../images/tars.ts";

const hourMs = 3_600_000;

/** `sql` and `stores` are another gateway's. */
async function openCatalogue(settings = {}, { sql, stores } = {}) {
  const folder = temporaryFolder();
  sql ??= openSqlite(join(folder, "store.db"));
  await migrate(sql, "the store", migrations);
  stores ??= await openStores({ folder: join(folder, "layers") }, join(folder, "drafts"));
  const contents = new Contents(sql, stores, hourMs);
  const catalogue = new Catalogue(sql, contents, { mergeBelow: 0, ...settings });
  onTestFinished(() => vi.useRealTimers());
  const add = async (name) =>
    (await contents.addLayer("p", streamOf(await tarOf(file(name, name))))).digest;
  return {
    ...{ sql, catalogue, contents, stores, add },
    put: async (name, ...files) =>
      catalogue.put("p", name, { layers: await Promise.all(files.map(add)) }),
    collect: (...asks) => {
      const edges = { serving: () => [...asks.keys()], lineTo: (node) => ({ ask: asks[node] }) };
      return collect({ catalogue, contents, edges }, hourMs);
    },
    pathOf: ({ digest }) =>
      readdirSync(join(folder, "layers"), { recursive: true })
        .map((it) => join(folder, "layers", it))
        .find((it) => it.includes(digest.slice(7))),
    stored: () =>
      readdirSync(join(folder, "layers"), { recursive: true })
        .flatMap((it) => /[\da-f]{64}/.exec(it) ?? [])
        .map((it) => `sha256:${it}`)
        .sort(),
  };
}

const digestsOf = ({ layers, stack }) => [...layers, ...stack].map((it) => it.digest);
const edgeWith = (needed, roots = []) =>
  vi.fn(async (name) => (name === "listRoots" ? roots : needed));
const passHours = (hours) => vi.setSystemTime(Date.now() + hours * hourMs);

describe("collection", () => {
  it("removes only what no image, edge or recent import needs", async () => {
    const { catalogue, contents, add, put, collect, stored } = await openCatalogue();
    const [named, running] = [await put("named", "a"), await put("running", "b")];
    await put("unused", "a", "c");
    const fresh = await add("d");
    for (const name of ["running", "unused"]) await catalogue.remove("p", name);
    passHours(2);
    await contents.findLayer("p", fresh);
    await collect(edgeWith(digestsOf(running)));
    expect(stored()).toEqual([...digestsOf(named), ...digestsOf(running), fresh].sort());
  });

  it("spares an image that has only just been replaced, for the creates that hold it", async () => {
    const { put, collect, stored } = await openCatalogue();
    const old = await put("image", "a");
    passHours(2);
    const current = await put("image", "b");
    await collect();
    expect(stored()).toEqual([...digestsOf(old), ...digestsOf(current)].sort());
    passHours(2);
    await collect();
    expect(stored()).toEqual(digestsOf(current).sort());
  });

  it("spares the first layers of a conversion that takes long", async () => {
    const { sql, stores, put, stored } = await openCatalogue();
    const other = await openCatalogue({}, { sql, stores });
    vi.useFakeTimers({ toFake: ["Date", "setInterval", "clearInterval"] });
    const { add } = stores.volumes;
    stores.volumes.add = async (...given) => {
      await vi.advanceTimersByTimeAsync(2 * hourMs);
      await other.collect();
      return add(...given);
    };
    const image = await put("slow", "a", "b");
    expect(stored()).toEqual(digestsOf(image).sort());
  });

  it("fails a conversion whose first layers were collected while its gateway stood still", async () => {
    const { catalogue, stores, put, collect } = await openCatalogue();
    const { add } = stores.volumes;
    vi.spyOn(stores.volumes, "add")
      .mockImplementationOnce(add)
      .mockImplementationOnce((...given) => add(...given).finally(() => (passHours(2), collect())));
    await expect(put("slow", "a", "b")).rejects.toThrow("was collected meanwhile");
    expect(await catalogue.list("p")).toEqual([]);
  });

  it("asks edges only of what no image names, and removes nothing while one is silent", async () => {
    const { catalogue, put, collect, stored } = await openCatalogue();
    const [named, removed] = [await put("named", "a"), await put("removed", "b")];
    await catalogue.remove("p", "removed");
    passHours(2);
    const edge = edgeWith([], [rootKeyOf(named.layers), rootKeyOf(removed.layers)]);
    await expect(collect(edge, () => Promise.reject(new Error("silent")))).rejects.toThrow(
      "silent",
    );
    expect(stored()).toHaveLength(4);
    expect(edge).toHaveBeenLastCalledWith("keepImages", {
      roots: [rootKeyOf(named.layers)],
      digests: digestsOf(removed),
    });
  });

  it("finishes a removal that was cut off", async () => {
    const { stores, add, collect, stored } = await openCatalogue();
    await add("a");
    passHours(2);
    vi.spyOn(stores.tars, "remove").mockRejectedValueOnce(new Error("cut off"));
    await expect(collect()).rejects.toThrow("cut off");
    passHours(1);
    await collect();
    expect(stored()).toEqual([]);
  });

  it("has an upload sent again if another gateway removed it as it was published", async () => {
    const { sql, contents, stores, add } = await openCatalogue();
    const other = await openCatalogue({}, { sql, stores });
    const layer = await contents.findLayer("p", await add("a"));
    passHours(2);
    const adopting = contents.adoptLayer("p", () => other.collect().then(() => layer));
    await expect(adopting).rejects.toMatchObject({ problem: { code: "unavailable" } });
    expect(await contents.findLayer("p", layer.digest)).toBeUndefined();
  });

  it("removes damaged objects too", async () => {
    const { catalogue, put, collect, pathOf, stored } = await openCatalogue();
    const { layers, stack } = await put("image", "a");
    for (const it of [...layers, ...stack]) writeFileSync(pathOf(it), "damage");
    await expect(catalogue.check("p", "image")).rejects.toThrow("import the image again");
    await catalogue.remove("p", "image");
    passHours(2);
    await collect();
    expect(stored()).toEqual([]);
  });

  it("removes an image once its TTL is over, and later its layers", async () => {
    const { catalogue, put, collect, stored } = await openCatalogue();
    await catalogue.save("p", "fork", {
      ...(await put("fork", "a")),
      expiresAtMs: Date.now() + hourMs,
    });
    await collect();
    expect(await catalogue.list("p")).toHaveLength(1);
    passHours(2);
    await collect();
    expect([await catalogue.list("p"), stored().length]).toEqual([[], 2]);
    passHours(2);
    await collect();
    expect(stored()).toEqual([]);
  });

  it("has an upload sent again if its layer was being removed, and holds up no other", async () => {
    const { sql, contents, stores, add, collect, stored } = await openCatalogue();
    const second = await openCatalogue({}, { sql, stores });
    const digest = await add("a");
    passHours(2);
    const [reached, allowed] = [deferred(), deferred()];
    const { remove } = stores.tars;
    stores.tars.remove = async (it) => {
      reached.resolve();
      await allowed.promise;
      await remove(it);
    };
    const collecting = second.collect();
    await reached.promise;
    await collect();
    await expect(add("a")).rejects.toMatchObject({ problem: { code: "unavailable" } });
    const other = await add("b");
    allowed.resolve();
    await collecting;
    expect(await contents.findLayer("p", digest)).toBeUndefined();
    await add("a");
    expect(stored()).toEqual([digest, other].sort());
  });
});

it("gives one snapshot for one key, when two gateways save it at once", async () => {
  const { sql, catalogue, stores, put } = await openCatalogue();
  const other = await openCatalogue({}, { sql, stores });
  const takenBy = { key: "k", fingerprint: "f" };
  const [a, b] = [await put("a", "a"), await put("b", "b")].map((it) => ({ ...it, takenBy }));
  for (const name of ["new", "a"]) {
    const saved = await Promise.all([
      catalogue.save("p", name, a),
      other.catalogue.save("p", name, b),
    ]);
    expect(saved).toEqual(Array(2).fill(await catalogue.find("p", name)));
  }
});

it("converts a base once, whichever images stand on it", async () => {
  const { stores, put } = await openCatalogue();
  const adds = vi.spyOn(stores.volumes, "add");
  const [first, second] = [await put("1", "base", "one"), await put("2", "base", "two")];
  expect(adds).toHaveBeenCalledTimes(3);
  expect(second.stack[0]).toEqual(first.stack[0]);
});

it("mends the very layer that a snapshot's sandboxes read", async () => {
  const { catalogue, contents, stores, add, put, pathOf } = await openCatalogue({ mergeBelow: 32 });
  const base = await put("base", "a");
  const layers = [...base.layers, await contents.findLayer("p", await add("changes"))];
  const stack = await catalogue.convert(layers, base.stack);
  await catalogue.save("p", "snapshot", { layers, stack, env: {}, user: null, cwd: null });
  rmSync(pathOf(stack[1]));
  expect(await catalogue.check("p", "snapshot")).toEqual({ mended: [stack[1].digest] });
  expect(await stores.volumes.has(stack[1].digest)).toBe(true);
  expect((await catalogue.find("p", "snapshot")).stack).toEqual(stack);
});

it("asks again for a tar that a conversion has found missing", async () => {
  const { catalogue, contents, add, pathOf } = await openCatalogue();
  const digest = await add("a");
  rmSync(pathOf({ digest }));
  await expect(catalogue.put("p", "image", { layers: [digest] })).rejects.toThrow("again");
  expect(await contents.findLayer("p", digest)).toBeUndefined();
});
