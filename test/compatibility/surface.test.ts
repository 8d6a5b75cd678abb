/** A released name never goes. With DSEC_RELEASE=1, today's new names join the released ones. */
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { surfaces } from "./surface.ts";

it.for(Object.keys(surfaces))("has every released name of: %s", async (name, { skip }) => {
  skip(name === "python" && spawnSync("python3", ["-V"]).status !== 0, "needs python3");
  const file = join(import.meta.dirname, `fixtures/surface/${name}.txt`);
  const released = readFileSync(file, "utf8").match(/.+/g) ?? [];
  const today = new Set(await surfaces[name]());
  expect(released.filter((it) => !today.has(it))).toEqual([]);
  if (process.env.DSEC_RELEASE) writeFileSync(file, `${[...today].sort().join("\n")}\n`);
  else expect(released).not.toEqual([]);
});
