/** Keeps the layer service and its children, which every sandbox reads through, out of harm's way. */
import { rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeRefuges } from "../../backends/cgroups/refuges.ts";

/** The service works without any of this. */
function succeeds(action: () => unknown): boolean {
  try {
    action();
    return true;
  } catch {
    return false;
  }
}

function enter(cgroup: string): boolean {
  return succeeds(() => writeFileSync(join(cgroup, "cgroup.procs"), "0"));
}

/** Returns what to call before the process exits. */
export function takeShelter(edgeName: string, service = "layers"): () => void {
  // It takes CAP_SYS_RESOURCE. Commands have the highest score, so they go first in any case.
  succeeds(() => writeFileSync("/proc/self/oom_score_adj", "-900"));
  const refuges = makeRefuges(`dsec-${edgeName}-${service}`);
  for (const { folder } of refuges) enter(folder);
  return () => {
    for (const { hierarchy, folder, origin } of refuges) {
      // Our origin may be gone, and the top of a container's hierarchy may take no process.
      if (!enter(origin)) enter(hierarchy.mountPoint);
      succeeds(() => rmdirSync(folder));
    }
  };
}
