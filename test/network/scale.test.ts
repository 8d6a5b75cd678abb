import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { describeLive } from "../live/machine.ts";
import { drivers } from "../live/rig.ts";
import { denialsOf } from "./cases.ts";
import { serviceIn } from "./bare.ts";
import { networkPrograms, reach, useNetworkRig } from "./rig.ts";
import { at } from "./world.ts";

const count = 300;
const atOnce = 10;

/** With that of the programs that it ran. */
function cpuMsOf(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ");
  return 10 * fields.slice(13, 17).reduce((sum, it) => sum + Number(it), 0);
}

function suite() {
  const rig = useNetworkRig(drivers.crun);

  it("gives each its own rules and denials", { timeout: 900_000 }, async () => {
    await rig.create({ services: { npm: true } });
    const pid = serviceIn(rig.daemon.folder);
    const descriptors = () => readdirSync(`/proc/${pid}/fd`).length;
    const before = descriptors();
    const boxes = [];
    async function forEach(what, task) {
      const startMs = cpuMsOf(pid);
      for (let first = 0; first < count; first += atOnce) {
        await Promise.all(Array.from({ length: atOnce }, (_, it) => task(first + it)));
      }
      console.log(`${what}: ${((cpuMsOf(pid) - startMs) / count).toFixed(1)} ms of CPU each`);
    }

    await forEach("plugging in", async (index) => {
      const size = { memoryMiB: 16, diskMiB: 16 };
      boxes[index] = await rig.dsec.create({ image: "busybox", ...size, network: {} });
    });
    await forEach("new rules", (index) =>
      boxes[index].setNetwork({ services: { pypi: true }, allow: [`${at.web}:${1000 + index}`] }),
    );
    await forEach("a command with a lookup and a denial", async (index) => {
      const closed = `${at.web}:${1001 + index}`;
      expect(await reach(boxes[index], "pypi.example.org:443", closed)).toEqual([
        "open",
        "refused",
      ]);
      expect(await denialsOf(boxes[index])).toEqual([closed]);
    });
    await forEach("a command with neither", (index) => boxes[index].run(["true"]));
    console.log(/VmRSS.*/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[0]);
    await forEach("unplugging", (index) => boxes[index].remove());
    await expect.poll(descriptors, { timeout: 30_000 }).toBeLessThan(before + 10);
  });
}

const name = `${count} containers with a network`;
if (process.env.DSEC_SLOW) describeLive(name, [...networkPrograms, "crun"], suite);
else describe.skip(`${name} (needs DSEC_SLOW=1)`, () => it("runs", () => {}));
