/** `node fleet.js URL TOKEN COUNT`: that many no-op edges in one process, until its parent ends. */
import { loadConfig } from "../../src/config/load.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { startNoopEdge } from "./noop-edge.ts";

const [url = "", joinToken = "", count] = process.argv.slice(2);
const config = loadConfig(LiveConfig, {}).value;
const names = Array.from({ length: Number(count) }, (_, at) => `noop${at}`);
await Promise.all(names.map((name) => startNoopEdge({ name, url, joinToken, config })));
process.on("disconnect", () => process.exit()).send!("ready");
