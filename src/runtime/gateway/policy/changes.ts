/** An operator's changes to the policy. Each is checked in full before anything is stored. */
import { isDeepStrictEqual } from "node:util";
import type * as Api from "../../../sdk/api/policy.ts";
import { blockOf, differencesBetween, settingsOf } from "../../policy/block.ts";
import { checkModuleSize } from "../../policy/module-files.ts";
import { probeModule } from "../../policy/probe.ts";
import { fieldProblem, problem, quoted } from "../../problem.ts";
import { Turns } from "../../promises.ts";
import type { Cluster } from "../cluster/cluster.ts";
import { listedRows } from "../cluster/node-names.ts";
import { policySubject } from "./cluster-policy.ts";
import {
  type Candidate,
  changeOf,
  type Entry,
  PolicyLog,
  type Signature,
  type Standing,
} from "./log.ts";
import { comparable, inForce, nodesNamed, numberFor, onTrial, undone } from "./steps.ts";

type Signed<Request> = Request & Signature;
type Step = (standing: Standing, log: PolicyLog) => Standing | Promise<Standing>;

function checkFiles({ entry, files }: Api.ModuleFiles): void {
  const bytes = files.reduce((sum, { text }) => sum + Buffer.byteLength(text), 0);
  checkModuleSize("module", bytes, files.length);
  const paths = files.map(({ path }) => path);
  if (!paths.includes(entry)) throw fieldProblem("module.entry", "is none of the files");
  const isUnfit = (path: string, at: number): boolean =>
    path.split("/").some((name) => Buffer.byteLength(name) > 255) ||
    paths.some((other, to) => to !== at && `${other}/`.startsWith(`${path}/`));
  const unfit = paths.find(isUnfit);
  if (unfit === undefined) return;
  throw fieldProblem(
    "module.files",
    `${quoted(unfit)} is given twice, is a folder too, or is too long`,
  );
}

export class PolicyChanges {
  private readonly cluster: Cluster;
  /** Each takes a thread. */
  private readonly probes = new Turns();

  constructor(cluster: Cluster) {
    this.cluster = cluster;
  }

  async apply(request: Signed<Api.ApplyRequest>): Promise<Api.PolicyChanged> {
    const { roster } = this.cluster;
    const { edges } = request;
    await roster.refresh();
    const nodes = edges && nodesNamed(listedRows(roster), edges);
    const candidate = await this.check(request);
    return this.change(nodes ? "try" : "apply", request, async (standing, log) => {
      const version = await numberFor(log, standing, candidate, request);
      return nodes ? onTrial(standing, version, nodes) : inForce(standing, version);
    });
  }

  async promote(request: Signed<Api.PromoteRequest>): Promise<Api.PolicyChanged> {
    const { policy, revisions } = this.cluster;
    await revisions.poll();
    const { edges } = await policy.status();
    return this.change("promote", request, (standing) => {
      const { trial } = standing;
      if (trial === null) throw problem("conflict", "no version is on trial");
      const tried = edges.filter(({ following }) => following?.tried === trial.version);
      const failed = tried.find(({ following }) => following!.failure !== null);
      if (request.force || (tried.length > 0 && !failed)) return inForce(standing, trial.version);
      const cause = failed
        ? `${failed.name} could not take version ${trial.version} (${failed.following!.failure})`
        : `no edge within reach runs version ${trial.version}`;
      throw fieldProblem("force", `is needed, as ${cause}`, "conflict");
    });
  }

  rollback(request: Signed<Api.RollbackRequest>): Promise<Api.PolicyChanged> {
    const { to } = request;
    return this.change("rollback", request, async (standing, log) =>
      to === undefined ? undone(standing) : inForce(standing, (await log.version(to)).version),
    );
  }

  private async check({ policy: given, module }: Api.ApplyRequest): Promise<Candidate> {
    const settings = settingsOf(given);
    if (module === undefined) {
      if (settings.module === undefined) return { policy: blockOf(settings), module: null };
      throw fieldProblem("policy.module", "send its files as module; dsec policy apply does");
    }
    checkFiles(module);
    const { folder } = this.cluster.policy.follower;
    const failure = await this.probes.take(() => probeModule(module, folder));
    if (failure !== null) throw fieldProblem("module", `the gateway cannot load it: ${failure}`);
    return { policy: blockOf({ ...settings, module: module.entry }), module };
  }

  private change(
    action: Entry["action"],
    request: Signed<Pick<Api.ApplyRequest, "ifRevision">>,
    step: Step,
  ): Promise<Api.PolicyChanged> {
    const { key, ifRevision } = request;
    const make = async (log: PolicyLog): Promise<[Entry, Entry]> => {
      const made = key === undefined ? undefined : await log.madeWith(key);
      if (made?.action === action) return [(await log.last(made.revision))!, made];
      if (made) throw fieldProblem("key", "was used for another change", "conflict");
      const last = (await log.last())!;
      if (last.revision !== (ifRevision ?? last.revision)) {
        throw problem("conflict", `${last.author} has changed the policy meanwhile`);
      }
      const next = await step(last, log);
      const isSame = next.version === last.version && isDeepStrictEqual(next.trial, last.trial);
      return [last, isSame ? last : await log.append(last, action, next, request)];
    };
    return this.cluster.revisions.change(policySubject, async (sql) => {
      const log = new PolicyLog(sql);
      const [before, after] = await make(log);
      const from = comparable(await log.version(before.version));
      const to = comparable(await log.version((after.trial ?? after).version));
      const differences = differencesBetween(from, to);
      return { before: changeOf(before), after: changeOf(after), differences };
    });
  }
}
