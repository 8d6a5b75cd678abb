import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { Key, Name } from "../fields.ts";
import * as Jobs from "../jobs.ts";
import { Audited, Needs } from "../permissions.ts";
import { after, WaitQuery } from "./parts.ts";

const InJob = Schema.Struct({ job: Name });
const InRollout = Schema.Struct({ job: Name, rollout: Key });
const rolloutPath = "/jobs/:job/rollouts/:rollout";
export const jobs = Group.make("jobs")
  .annotate(Needs, "run")
  .add(Endpoint.get("list", "/jobs").annotate(Needs, "read").addSuccess(Jobs.JobList))
  .add(
    Endpoint.get("inspect", "/jobs/:job")
      .annotate(Needs, "read")
      .setPath(InJob)
      .addSuccess(Jobs.JobInfo),
  )
  .add(
    Endpoint.del("remove", "/jobs/:job")
      .annotate(Audited, true)
      .setPath(InJob)
      .addSuccess(Jobs.JobInfo)
      .annotate(Description, "Ends its lease, and removes its sandboxes. Their records stay."),
  )
  .add(Endpoint.post("pause", "/jobs/:job/pause").setPath(InJob).addSuccess(Jobs.JobChange))
  .add(Endpoint.post("resume", "/jobs/:job/resume").setPath(InJob).addSuccess(Jobs.JobChange))
  .add(
    Endpoint.put("lease", "/jobs/:job/lease")
      .setPath(InJob)
      .setPayload(Jobs.LeaseRequest)
      .addSuccess(Jobs.JobInfo)
      .annotate(Description, "Takes the lease from any other holder, and resumes the job."),
  )
  .add(
    Endpoint.post("renew", "/jobs/:job/lease/renew")
      .setPath(InJob)
      .setPayload(Jobs.RenewRequest)
      .annotate(Description, "A conflict once the lease has another holder, or the job has ended."),
  )
  .add(
    Endpoint.get("listRollouts", "/jobs/:job/rollouts")
      .annotate(Needs, "read")
      .setPath(InJob)
      .setUrlParams(Schema.Struct({ after }))
      .addSuccess(Jobs.RolloutList),
  )
  .add(
    Endpoint.put("startRollout", rolloutPath)
      .setPath(InRollout)
      .setPayload(Jobs.RolloutRequest)
      .addSuccess(Jobs.RolloutInfo)
      .annotate(Description, "Answers once its worker's command runs. A repeat starts nothing."),
  )
  .add(
    Endpoint.get("waitForRollout", rolloutPath)
      .annotate(Needs, "read")
      .setPath(InRollout)
      .setUrlParams(WaitQuery)
      .addSuccess(Jobs.RolloutInfo),
  )
  .add(
    Endpoint.del("cancelRollout", rolloutPath)
      .setPath(InRollout)
      .annotate(Description, "Removes its worker and its sandboxes. Its record stays."),
  );
