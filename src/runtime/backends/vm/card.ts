/**
 * A VM's network card. Its tap is in a network namespace that the VMM's keeper makes. Once the VM
 * has rules, a holder keeps that namespace, and all that is plugged into it, over every pause.
 */
import { closeSync, existsSync, openSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { guestLink, serviceAddress } from "../../network/addresses.ts";
import { fieldProblem, messageOf, problem } from "../../problem.ts";
import type { Jack } from "../driver.ts";
import type { Control } from "./control.ts";
import type { Home } from "./homes.ts";
import { holdNetwork, networkOf, tapName } from "./keeper.ts";
import type { Kernel } from "./kernel.ts";

type Reach = () => Promise<Control>;

const raisedFile = "card-raised";
const holderMiB = 16;
const raiseTimeoutMs = 30_000;

/** Null if new VMs can have one. Otherwise they start without. A full VM brings its own kernel. */
export function lackOfCard(kernel?: Pick<Kernel, "drivesCard">): string | null {
  if (kernel?.drivesCard === false) {
    return "the guest kernel lacks virtio_net: run `dsec vm prepare --kernel` with one that has it";
  }
  try {
    closeSync(openSync("/dev/net/tun", "r+"));
    return null;
  } catch (error) {
    return `/dev/net/tun does not open (${messageOf(error)}): run \`modprobe tun\``;
  }
}

/** The guest is asked until it has agreed once, so it cannot hold up a later change of its rules. */
async function raise(home: Home, reach: Reach): Promise<void> {
  const marker = join(home.folder, raisedFile);
  if (existsSync(marker)) return;
  const { address, prefix, router, mac } = guestLink;
  // A microVM's root has named it from the start, as a container's has.
  const resolver = home.blueprint?.backend === "vm" ? [serviceAddress] : [];
  try {
    const control = await reach();
    await home.cgroup.favouring(async () => {
      await control.greet(raiseTimeoutMs);
      await control.ask("network", { address, prefix, router, mac, resolver }, raiseTimeoutMs);
    });
  } catch (error) {
    throw problem("conflict", `its network card did not come up: ${messageOf(error)}`);
  }
  await writeFile(marker, "", { mode: 0o600 });
}

async function hold(home: Home): Promise<string> {
  if (home.heldNetwork !== null) return home.heldNetwork;
  await home.holder.remove();
  const [pid] = home.cgroup.members();
  if (pid !== undefined) await holdNetwork(home.holder.make(holderMiB), networkOf(pid));
  // Only now do we know that the id was still the VM's when the holder used it.
  const held = home.cgroup.members().includes(pid!) ? (home.heldNetwork as string | null) : null;
  if (held !== null) return held;
  await home.holder.remove();
  throw new Error("the VMM has ended");
}

/** Only the first needs a guest that lives, so one that dies in a resume is no fault of the network. */
export async function jackOf(home: Home, reach: Reach, lack: string | null): Promise<Jack> {
  if (home.machine.hasCard !== true) {
    const cause = lack === null ? "it started without one" : `${lack}, and restart dsec up`;
    throw fieldProblem("network", `this VM has no network card, as ${cause}`, "unsupported");
  }
  await raise(home, reach);
  return { namespace: await hold(home), tap: tapName };
}
