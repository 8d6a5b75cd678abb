/** Keeps the layer service and its children, which every sandbox reads through, out of harm's way. */
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { folderOfMember, hierarchyOf } from "../../backends/cgroups/hierarchy.ts";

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
  // On v2, systemd stops a service by killing its cgroup. Sandboxes have left that, and so must we.
  const hierarchy = hierarchyOf("memory");
  if (hierarchy?.version !== 2) return () => undefined;
  const origin = folderOfMember(readFileSync("/proc/self/cgroup", "utf8"), "memory");
  const own = join(hierarchy.mountPoint, `dsec-${edgeName}-${service}`);
  succeeds(() => mkdirSync(own));
  enter(own);
  return () => {
    // The top of a container's hierarchy may take no process, and our origin may be gone.
    if (!enter(hierarchy.mountPoint) && origin !== null) enter(origin);
    succeeds(() => rmdirSync(own));
  };
}
