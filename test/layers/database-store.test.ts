/** Layers in a real PostgreSQL, gateways that must agree on a store, and the moves between stores. */
import * as Effect from "effect/Effect";
import { sql as raw } from "kysely";
import * as fs from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { Catalogue } from "../../src/runtime/gateway/catalogue.ts";
import { Contents } from "../../src/runtime/gateway/contents.ts";
import { collect } from "../../src/runtime/gateway/layers/collection.ts";
import { openLayerStore } from "../../src/runtime/gateway/layers/open.ts";
import { exportLayers } from "../../src/runtime/gateway/moving/from-database.ts";
import { copyToDatabase } from "../../src/runtime/gateway/moving/to-database.ts";
import { openDatabase, openStore } from "../../src/runtime/gateway/open-store.ts";
import { DatabaseStore } from "../../src/runtime/layers/store/database.ts";
import { storesOn } from "../../src/runtime/layers/store/open.ts";
import { openPostgres } from "../../src/runtime/store/postgres.ts";
import { postgresProgram, startPostgres } from "../cluster/postgres.ts";
import { digestOf, file, streamOf, tarOf, temporaryFolder } from "../images/tars.ts";
import { MiB, noise, storeSuite } from "./store-suite.ts";

const hourMs = 3_600_000;
const hasServer = fs.existsSync(postgresProgram);
const run = (effect) => Effect.runPromise(Effect.scoped(effect));
const putBytes = (objects, key, bytes) =>
  objects.put(
    (write) => write(bytes, 0),
    () => key,
  );

describe.skipIf(!hasServer)(`PostgreSQL${hasServer ? "" : " (needs its server)"}`, () => {
  let postgres, admin, sql;
  let schemas = 0;
  beforeAll(async () => {
    postgres = await startPostgres({ settings: ["fsync=off"] });
    admin = openPostgres(postgres.url);
    sql = await openDatabase(postgres.url);
  });
  afterAll(async () => {
    await Promise.all([admin?.destroy(), sql?.destroy()]);
    await postgres?.stop();
  });

  /** As good as an empty database, and far cheaper. */
  async function newUrl() {
    await raw`create schema ${raw.id(`s${++schemas}`)}`.execute(admin);
    return `${postgres.url}&options=${encodeURIComponent(`-c search_path=s${schemas}`)}`;
  }

  async function emptyStore() {
    await raw`truncate objects, object_chunks`.execute(sql);
    const drafts = temporaryFolder();
    const objects = new DatabaseStore(sql, drafts);
    await objects.check();
    return storesOn(objects, { database: true }, drafts);
  }

  const countChunks = async () =>
    (await raw`select count(*) from object_chunks`.execute(sql)).rows[0].count;

  /** Opens what a gateway does, on SQLite if there is no URL. */
  function asGateway({ url, store, folder = temporaryFolder() }, use = () => {}) {
    return run(
      Effect.gen(function* () {
        const sql = yield* openStore(folder, url);
        const around = { config: { layers: { store } }, folder, warn: expect.fail };
        const stores = yield* openLayerStore(around, sql, url);
        const contents = new Contents(sql, stores, hourMs);
        const catalogue = new Catalogue(sql, contents, { mergeBelow: 0 });
        const put = async (name) => {
          const { digest } = await contents.addLayer("p", streamOf(await tarOf(file(name, name))));
          return catalogue.put("p", name, { layers: [digest] });
        };
        return yield* Effect.promise(async () => use({ sql, stores, contents, catalogue, put }));
      }),
    );
  }

  describe("as a store", () => {
    storeSuite(async () => {
      const stores = await emptyStore();
      return {
        stores,
        get: (key) => buffer(stores.objects.stream(key)),
        put: (key, bytes) => putBytes(stores.objects, key, bytes),
        keys: () => stores.objects.keys(),
        cut: () => postgres.kill("SIGINT"),
        restore: () => postgres.start(),
      };
    });

    it("keeps one whole object of those that are put at once, and no chunk of the rest", async () => {
      const { objects } = await emptyStore();
      const versions = [1, 2, 3, 4].map((seed) => noise(MiB + 1, seed));
      await Promise.all(versions.map((it) => putBytes(objects, "v1/key", it)));
      expect(versions.map(digestOf)).toContain(digestOf(await buffer(objects.stream("v1/key"))));
      expect(await countChunks()).toBe(2);
    });

    it("shows nothing of an upload that broke off, and clears it away later", async () => {
      const { objects } = await emptyStore();
      await putBytes(objects, "v1/key", Buffer.from("old"));
      await raw`alter table object_chunks add constraint short check (position < 2)`.execute(sql);
      await expect(putBytes(objects, "v1/key", noise(3 * MiB))).rejects.toThrow("short");
      await raw`alter table object_chunks drop constraint short`.execute(sql);
      await objects.sweep();
      expect(await countChunks()).toBe(3);
      onTestFinished(() => vi.useRealTimers());
      vi.setSystemTime(Date.now() + 2 * hourMs);
      await objects.sweep();
      expect(await countChunks()).toBe(1);
      expect(String(await buffer(objects.stream("v1/key")))).toBe("old");
    });
  });

  it("is collected by two gateways at once", async () => {
    await asGateway({ url: await newUrl() }, async ({ stores, contents, catalogue, put }) => {
      const kept = await put("kept");
      for (const name of "abcd") await put(name).then(() => catalogue.remove("p", name));
      onTestFinished(() => vi.useRealTimers());
      vi.setSystemTime(Date.now() + 2 * hourMs);
      const parts = { contents, catalogue, edges: { serving: () => [] } };
      await Promise.all([collect(parts, hourMs), collect(parts, hourMs)]);
      expect(await contents.findUnused(Date.now())).toEqual(
        new Map([
          [kept.layers[0].digest, "layers"],
          [kept.stack[0].digest, "volumes"],
        ]),
      );
      expect(await catalogue.check("p", "kept")).toEqual({ mended: [] });
      expect(await stores.tars.has(digestOf(await tarOf(file("a", "a"))))).toBe(false);
    });
  });

  it("lets in one of the stores with which gateways start at once, and names both", async () => {
    const [url, stores] = [await newUrl(), [temporaryFolder(), temporaryFolder()]];
    const starts = await Promise.allSettled(stores.map((store) => asGateway({ url, store })));
    const lost = starts.findIndex(({ status }) => status === "rejected");
    const [taken, other] = [stores[1 - lost], stores[lost]];
    expect(starts[lost].reason.message).toContain(`layers in ${taken}, and not in ${other}`);
    await asGateway({ url, store: taken });
    await expect(asGateway({ url })).rejects.toThrow(`${taken}, and not in the database`);

    // The same path, as another machine sees it.
    fs.renameSync(join(taken, "v1"), join(taken, "away"));
    await expect(asGateway({ url, store: taken })).rejects.toThrow("must see the same one");
  });

  it("takes a copy of the store only once no gateway runs on the original", async () => {
    const [url, store, copy] = [await newUrl(), temporaryFolder(), temporaryFolder()];
    await asGateway({ url, store }, async ({ sql }) => {
      fs.cpSync(store, copy, { recursive: true });
      await sql.insertInto("gateways").values({ id: 1, beat_at_ms: 0 }).execute();
      const beat = () => sql.updateTable("gateways").set({ beat_at_ms: Date.now() }).execute();
      const timer = setInterval(beat, 500);
      const starting = asGateway({ url, store: copy }).finally(() => clearInterval(timer));
      await expect(starting).rejects.toThrow(`other gateways keep layers in ${store}`);
      await sql.deleteFrom("gateways").execute();
    });
    await asGateway({ url, store: copy });
  });

  it("takes a data folder's store whole or not at all, and hands its layers on", async () => {
    const [url, store] = [await newUrl(), temporaryFolder()];
    let folder = temporaryFolder();
    // SQLite's lock lasts as long as its process, so each step gets a copy.
    function anew() {
      const old = folder;
      fs.cpSync(old, (folder = temporaryFolder()), { recursive: true });
      return folder;
    }
    await expect(run(copyToDatabase(folder, url))).rejects.toThrow("holds no store");
    const binding = (key) => ({ project: "p", key, sandboxes: "é'\\", created_at_ms: 1.5 });
    await asGateway({ folder }, async ({ sql, put }) => {
      await put("early");
      const bindings = Array.from({ length: 450 }, (_, at) => binding(`${at}`));
      await sql.insertInto("bindings").values(bindings).execute();
      await raw`insert into volumes (key, digest, used_at_ms) values ('bad', '', 'text')`.execute(
        sql,
      );
      await expect(run(copyToDatabase(folder, url))).rejects.toThrow("another dsec daemon");
    });

    await expect(run(copyToDatabase(anew(), url))).rejects.toThrow("cannot copy the table volumes");
    await expect(asGateway({ url })).rejects.toThrow("run dsec store copy again");
    const images = await asGateway({ folder: anew() }, async ({ sql, catalogue, put }) => {
      await sql.deleteFrom("volumes").where("key", "=", "bad").execute();
      await put("late");
      return catalogue.list("p");
    });
    expect(await run(copyToDatabase(anew(), url))).toMatchObject({ layers: { objects: 4 } });
    await expect(asGateway({ folder: anew() })).rejects.toThrow(
      "the store was copied to the database",
    );
    await expect(run(copyToDatabase(anew(), url))).rejects.toThrow("holds this store already");

    const expectAll = async ({ sql, catalogue }) => {
      expect(await catalogue.list("p")).toEqual(images);
      for (const { name } of images)
        expect(await catalogue.check("p", name)).toEqual({ mended: [] });
      const bindings = await sql.selectFrom("bindings").select("sandboxes").execute();
      expect(bindings).toEqual(Array(450).fill({ sandboxes: "é'\\" }));
    };
    await asGateway({ url }, expectAll);
    await expect(asGateway({ url, store })).rejects.toThrow("dsec store export");
    await run(exportLayers(url, { folder: store }));
    await asGateway({ url, store }, expectAll);
    await expect(asGateway({ url })).rejects.toThrow(`layers in ${store}`);

    await asGateway({ folder: (folder = temporaryFolder()) });
    await expect(run(copyToDatabase(anew(), url))).rejects.toThrow("is not empty");
  });
});
