/** What the API's definition says of each route: the permission that it needs, and its audit. */
import * as HttpApi from "@effect/platform/HttpApi";
import * as Context from "effect/Context";
import * as Option from "effect/Option";
import { Audited, Needs, type Permission } from "../../../sdk/api/permissions.ts";
import { api } from "../../../sdk/api/routes.ts";

export interface Rule {
  /** Its group and its name, such as `keys.create`. */
  readonly action: string;
  readonly method: string;
  readonly path: string;
  readonly needs: Permission | "any";
  /** It acts on what the caller's own project has, also for an admin. */
  readonly isWithinProject: boolean;
  /** Which of its calls go to the audit log. */
  readonly audits: "all" | "refused" | "none";
}

const ofDailyWork: readonly Rule["needs"][] = ["any", "read", "run"];
const ofReading: readonly Rule["needs"][] = ["audit", "monitor"];

function readRules(): Rule[] {
  const rules: Rule[] = [];
  HttpApi.reflect(api, {
    onGroup: () => undefined,
    onEndpoint: ({ group, endpoint: { name, method, path }, mergedAnnotations }) => {
      const action = `${group.identifier}.${name}`;
      const needs = Option.getOrThrowWith(
        Context.getOption(mergedAnnotations, Needs),
        () => new Error(`the route ${action} names no permission; annotate it with Needs`),
      );
      const isManagement = !ofDailyWork.includes(needs);
      const isChange = isManagement && method !== "GET" && !ofReading.includes(needs);
      const isAudited = Option.getOrElse(
        Context.getOption(mergedAnnotations, Audited),
        () => isChange,
      );
      const audits = isAudited ? "all" : isManagement ? "refused" : "none";
      const isWithinProject = !isManagement || needs === "images";
      rules.push({ action, method, path, needs, isWithinProject, audits });
    },
  });
  return rules;
}

export const rules: readonly Rule[] = readRules();

/** For a request that never reaches the router. Never for a permission: the router matches more. */
export function guessRule(method: string, url: string): Rule | undefined {
  const given = url.split("?", 1)[0]!.split("/");
  const matches = (parts: readonly string[]): boolean =>
    parts.length === given.length &&
    parts.every((it, at) => it === given[at] || it.startsWith(":"));
  return rules.find((rule) => rule.method === method && matches(rule.path.split("/")));
}
