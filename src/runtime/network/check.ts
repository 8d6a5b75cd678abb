/** Whether this machine can give sandboxes a network, and if not, how to mend that. */
import type { Finding } from "../backends/driver.ts";
import { checkHost, findingOf, hostChecks, probeProgram } from "../backends/oci/check.ts";
import { findTool } from "../backends/oci/tools.ts";
import { run } from "./service/namespace.ts";
import { baseRuleset, tunedRuleset } from "./service/ruleset.ts";
import { forwardingRemedy, isForwarding } from "./service/uplink.ts";
import type { NetworkSettings } from "./settings.ts";

const packageOf = { nft: "nftables", ip: "iproute2", nsenter: "util-linux", unshare: "util-linux" };

/** Runs no program. */
export function checkEssentials(): Promise<Finding[]> {
  return checkHost("Use Linux 5.10 or newer.", [
    hostChecks.root,
    ...Object.entries(packageOf).map(([name, from]) => ({
      subject: name,
      probe: () => probeProgram(findTool(name), name),
      remedy: `Install it: apt-get install ${from}`,
    })),
    hostChecks.launcher,
  ]);
}

/** In a namespace that ends with the probe. */
async function probeKernel(settings: NetworkSettings): Promise<string> {
  const ruleset = baseRuleset + tunedRuleset({ ...settings, forbidden: [], gateway: null });
  await run(["unshare", "--net", "sh", "-ec", "ip link add type veth; nft -f -"], ruleset);
  return "veth, and nftables with NAT and connection limits";
}

function forwardingFinding({ enableForwarding }: NetworkSettings): Finding {
  const finding = { subject: "forwarding", ok: true };
  if (isForwarding()) return { ...finding, detail: "on" };
  if (enableForwarding) return { ...finding, detail: "off, until a rule needs it" };
  const detail = "off, so rules can name only the gateway, sandboxes and this host";
  return { ...finding, detail, remedy: forwardingRemedy };
}

export async function checkNetwork(settings: NetworkSettings): Promise<Finding[]> {
  const essentials = await checkEssentials();
  if (!essentials.every((it) => it.ok)) return essentials;
  const kernel = await findingOf({
    subject: "packet filter",
    probe: () => probeKernel(settings),
    remedy: "Load the modules: modprobe -a veth nf_tables nft_ct nft_nat nft_connlimit",
  });
  return [...essentials, kernel, forwardingFinding(settings)];
}
