import * as Endpoint from "@effect/platform/HttpApiEndpoint";
import * as Group from "@effect/platform/HttpApiGroup";
import { Description } from "@effect/platform/OpenApi";
import * as Schema from "effect/Schema";
import { AuditPage } from "../audit.ts";
import { Name, ProjectName } from "../fields.ts";
import { limits } from "../limits.ts";
import { Needs } from "../permissions.ts";
import { ProjectInfo, ProjectList, QuotaChange } from "../projects.ts";
import { after, Count, Offset, param } from "./parts.ts";

const InProject = Schema.Struct({ project: ProjectName });

export const projects = Group.make("projects")
  .add(
    Endpoint.get("list", "/projects")
      .annotate(Needs, "any")
      .addSuccess(ProjectList)
      .annotate(Description, "The caller's own; with `delegate` those below; with `monitor` all."),
  )
  .add(
    Endpoint.patch("set", "/projects/:project")
      .annotate(Needs, "delegate")
      .setPath(InProject)
      .setPayload(QuotaChange)
      .addSuccess(ProjectInfo)
      .annotate(Description, "Makes a project below the caller's, or changes its quota."),
  )
  .add(
    Endpoint.del("remove", "/projects/:project")
      .annotate(Needs, "delegate")
      .setPath(InProject)
      .annotate(Description, "A conflict while it has keys, sandboxes or projects below it."),
  );

export const AuditQuery = Schema.Struct({
  project: param(ProjectName, "Only this project's, and those below it."),
  key: param(Name, "Only the calls of the key with this id."),
  sinceMs: param(Offset, "Only from this time on, in milliseconds since 1970."),
  limit: param(Count(limits.auditEntriesPerPage), "The most entries in this page."),
  after,
});
export type AuditQuery = typeof AuditQuery.Type;

export const audit = Group.make("audit").add(
  Endpoint.get("list", "/audit")
    .annotate(Needs, "audit")
    .setUrlParams(AuditQuery)
    .addSuccess(AuditPage),
);
