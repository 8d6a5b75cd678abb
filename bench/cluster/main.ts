/** `npm run bench:cluster [-- --edges N] [--burst N] [--live N] [--hold SECONDS] [--pods N]`, on an idle machine. */
import { cpus, release } from "node:os";
import { parseArgs } from "node:util";
import { show } from "../show.ts";
import { measureControlPlane } from "./control-plane.ts";
import { measureKubeScheduler } from "./kube-scheduler.ts";

const { values: flags } = parseArgs({
  options: {
    edges: { type: "string", default: "160" },
    burst: { type: "string", default: "32768" },
    live: { type: "string", default: "380000" },
    hold: { type: "string", default: "30" },
    pods: { type: "string", default: "5000" },
  },
});
const [edges, pods] = [Number(flags.edges), Number(flags.pods)];

console.log(
  `${cpus().length} x ${cpus()[0]?.model}, Linux ${release()}, Node ${process.versions.node}`,
);
console.log(`Control-plane figures: ${edges} nodes, on which nothing really starts\n`);
const sizes = {
  burst: Number(flags.burst),
  live: Number(flags.live),
  holdSeconds: Number(flags.hold),
};
const ours = await measureControlPlane({ edges, ...sizes });
if (pods > 0) {
  const theirs = await measureKubeScheduler(edges, pods);
  show(`kube-scheduler, binds a second, of ${pods} pods`, theirs);
  show("  dsec's creates for each of those", ours / theirs);
}
