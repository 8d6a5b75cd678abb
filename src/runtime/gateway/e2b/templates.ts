/** E2B's templates are images: `NAME` for the default tag, and `NAME:TAG` for any other. */
import { createHash } from "node:crypto";
import { problem, type ProblemError, quoted } from "../../problem.ts";
import type { Catalogue, Definition, NamedDefinition } from "../catalogue.ts";

export interface StartCommand {
  readonly command: string | undefined;
  readonly ready: string | undefined;
  readonly env: Readonly<Record<string, string>>;
}

/** What an image that was made through this API has beyond any other. */
export interface TemplateFacts {
  readonly buildId: string;
  readonly cpu?: number | undefined;
  readonly memoryMiB?: number | undefined;
  readonly diskMiB?: number | undefined;
  /** As in E2B, these reach later builds and the start command, and no other command. */
  readonly buildEnv?: Readonly<Record<string, string>> | undefined;
  readonly start?: StartCommand | undefined;
  /** Set for a snapshot. */
  readonly sandbox?: string | undefined;
}

export const defaultTag = "default";
const uuidPattern = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;

/** It keeps a build within reach for a while, whatever becomes of its tags. */
export const imageOfBuild = (buildId: string): string => `e2b-build:${buildId}`;

export function splitName(reference: string): { name: string; tag: string | undefined } {
  const [, name = reference, tag] = /^(.+):([^:/]+)$/.exec(reference) ?? [];
  return { name, tag };
}

export function imageNameOf(name: string, tag = defaultTag): string {
  return tag === defaultTag ? name : `${name}:${tag}`;
}

/** SDKs parse it as a UUID, so an imported image gets one from its content. */
export function buildIdOf({ template, layers }: Definition): string {
  const hex = createHash("sha256").update(JSON.stringify(layers)).digest("hex");
  return template?.buildId ?? hex.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
}

export function noSuchTemplate(reference: string): ProblemError {
  const advice = "build it, or import an image of that name with dsec image import";
  return problem("not-found", `the template ${quoted(reference)} does not exist; ${advice}`);
}

export function tagOf(name: string, image: string): string {
  return image === name ? defaultTag : image.slice(name.length + 1);
}

export class Templates {
  private readonly catalogue: Catalogue;

  constructor(catalogue: Catalogue) {
    this.catalogue = catalogue;
  }

  /** A build's id serves as a tag. */
  async find(project: string, reference: string): Promise<NamedDefinition | undefined> {
    const { catalogue } = this;
    const { name, tag } = splitName(reference);
    const named = await catalogue.findDefinition(project, imageNameOf(name, tag));
    if (named !== undefined || tag === undefined || !uuidPattern.test(tag)) return named;
    const built = await catalogue.findDefinition(project, imageOfBuild(tag));
    if (built?.definition.template !== undefined) return built;
    return (await this.tagged(project, name)).find((it) => buildIdOf(it.definition) === tag);
  }

  async tagged(project: string, name: string): Promise<NamedDefinition[]> {
    const all = await this.catalogue.listDefinitions(project, name);
    return all.filter((it) => it.name === name || splitName(it.name).name === name);
  }

  async tag(
    project: string,
    definition: Definition,
    name: string,
    tags: readonly string[],
  ): Promise<void> {
    const lasting = { ...definition, expiresAtMs: undefined, takenBy: undefined };
    for (const tag of tags) await this.catalogue.save(project, imageNameOf(name, tag), lasting);
  }
}
