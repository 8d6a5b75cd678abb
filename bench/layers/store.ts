/** `npm run bench:store`: cold bytes by each way to the store, and a collection among many images. */
import { createHash, randomBytes } from "node:crypto";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { Catalogue } from "../../src/runtime/gateway/catalogue.ts";
import { Contents } from "../../src/runtime/gateway/contents.ts";
import { collect } from "../../src/runtime/gateway/layers/collection.ts";
import { openDatabase } from "../../src/runtime/gateway/open-store.ts";
import type { Store } from "../../src/runtime/gateway/tables.ts";
import type { LayerSettings } from "../../src/runtime/layers/settings.ts";
import { openStores, openVolumeStore } from "../../src/runtime/layers/store/open.ts";
import type { StoreAddress } from "../../src/runtime/layers/types.ts";
import type { Line } from "../../src/runtime/link/link.ts";
import type { VolumeInfo } from "../../src/sdk/api/images.ts";
import { Dsec } from "../../src/sdk/index.ts";
import { apiKey, joinToken, Member } from "../../test/cluster/member.ts";
import { startPostgres } from "../../test/cluster/postgres.ts";
import { show } from "../show.ts";

const [mebibytes, rounds, images, edgeCount] = [256, 3, 100_000, 160];
/** As the layer service reads ahead. */
const [chunksPerRead, readsAtOnce] = [4, 4];

const scratch = mkdtempSync(join(tmpdir(), "dsec-bench-"));
const median = (all: number[]): number => all.toSorted((a, b) => a - b)[all.length >> 1]!;

async function timeMs(work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now();
  await work();
  return performance.now() - startMs;
}

async function measureReads(way: string, address: StoreAddress, volume: VolumeInfo): Promise<void> {
  const reader = await (await openVolumeStore(address)).open(volume);
  const [whole, single]: [number[], number[]] = [[], []];
  for (let round = 0; round < rounds; round++) {
    let next = 0;
    const readOn = async (): Promise<void> => {
      while (next < mebibytes)
        await reader.read((next += chunksPerRead) - chunksPerRead, chunksPerRead);
    };
    whole.push(await timeMs(() => Promise.all(Array.from({ length: readsAtOnce }, readOn))));
  }
  for (let chunk = 1; chunk < 100; chunk++) single.push(await timeMs(() => reader.read(chunk, 1)));
  show(`${way}, MiB/s`, (mebibytes / median(whole)) * 1000);
  show(`${way}, one chunk, ms`, median(single));
}

async function measureGateway(database?: { url: string; sql: Store }): Promise<void> {
  const gateway = await new Member("gateway", {
    flags: database ? ["--db", database.url] : [],
  }).start();
  const dsec = new Dsec({ url: gateway.url, apiKey });
  try {
    const volume = (await dsec.images.import("data", join(scratch, "image"))).stack[0]!;
    const folder = join(gateway.folder, "layers");
    const row = await database?.sql.selectFrom("deployment").select("id").executeTakeFirst();
    const deployment = row?.id ?? readFileSync(join(folder, "v1/owner"), "utf8");
    const address = { gateways: [], seeds: [gateway.url], token: joinToken, deployment };
    if (database === undefined) await measureReads("A folder, directly", { folder }, volume);
    const way = `${database ? "PostgreSQL" : "A folder"}, through a gateway`;
    await measureReads(way, { ...address, trusted: { names: [] } }, volume);
  } finally {
    dsec.close();
    await gateway.kill();
    rmSync(gateway.folder, { recursive: true });
  }
}

/** Rows only: each image has a base of its own, and a tar and a volume on top. The edges are stubs. */
async function measureCollection(sql: Store): Promise<void> {
  const part = (name: string): VolumeInfo => ({
    digest: `sha256:${createHash("sha256").update(name).digest("hex")}`,
    bytes: 1,
  });
  for (let first = 0; first < images; first += 1000) {
    const some = Array.from({ length: 1000 }, (_, at) => `${first + at}`).map((name) => ({
      name,
      layers: [part(`base ${name}`), part(`top ${name}`)],
      stack: [part(`lower ${name}`), part(`upper ${name}`)],
    }));
    const [project, old] = ["p", { used_at_ms: 0 }];
    const definitions = some.map(({ name, ...it }) => ({ name, definition: JSON.stringify(it) }));
    const tars = some.flatMap((it) => it.layers).map((it) => ({ project, ...it, ...old }));
    const volumes = some.flatMap((it) => it.stack).map(({ digest }) => ({ key: digest, digest }));
    await sql
      .insertInto("images")
      .values(definitions.map((it) => ({ project, ...it, created_at_ms: 0 })))
      .execute();
    await sql.insertInto("layers").values(tars).execute();
    await sql
      .insertInto("volumes")
      .values(volumes.map((it) => ({ ...it, info: "", ...old })))
      .execute();
  }
  const stores = await openStores({ folder: join(scratch, "store") }, join(scratch, "drafts"));
  const contents = new Contents(sql, stores, 3_600_000);
  const catalogue = new Catalogue(sql, contents, {} as LayerSettings);
  let sentBytes = 0;
  const line: Line = {
    ask(_, request) {
      sentBytes += JSON.stringify(request ?? "").length;
      return Promise.resolve([] as never);
    },
  };
  const edges = { serving: () => [...Array(edgeCount).keys()], lineTo: () => line };
  const [before, heldBytes] = [process.cpuUsage(), process.memoryUsage.rss()];
  const roundMs = await timeMs(() => collect({ catalogue, contents, edges }, 3_600_000));
  const { user, system } = process.cpuUsage(before);
  show(`A collection among ${images} images, s`, roundMs / 1000);
  show("The gateway's CPU in it, s", (user + system) / 1e6);
  show("Its growth in memory, MiB", (process.memoryUsage.rss() - heldBytes) / 2 ** 20);
  show(`Asked of ${edgeCount} edges, bytes as JSON`, sentBytes);
}

console.log(`${cpus().length} x ${cpus()[0]!.model}, Node ${process.version}`);
const postgres = await startPostgres();
const sql = await openDatabase(postgres.url);
try {
  mkdirSync(join(scratch, "image"));
  writeFileSync(join(scratch, "image/data"), randomBytes(mebibytes * 2 ** 20));
  await measureGateway();
  await measureGateway({ url: postgres.url, sql });
  await measureCollection(sql);
} finally {
  await sql.destroy();
  await postgres.stop();
  rmSync(scratch, { recursive: true });
}
