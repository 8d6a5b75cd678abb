import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import * as Schema from "effect/Schema";
import { causeOf, codeOf, refuse } from "../../archive/errors.ts";
import { decodeJson, maybe, printable } from "./content.ts";
import { dockerHub } from "./reference.ts";
import type { RegistryCredentials } from "./types.ts";

/** Docker's user name for a password that is an OAuth refresh token. */
export const refreshTokenUser = "<token>";

const dockerHubKey = "https://index.docker.io/v1/";
const helperTimeoutMs = 60_000;

const Text = Schema.String;
const Login = Schema.Struct({
  auth: maybe(Text),
  username: maybe(Text),
  password: maybe(Text),
  identitytoken: maybe(Text),
});
const DockerConfig = Schema.Struct({
  auths: maybe(Schema.Record({ key: Text, value: Login })),
  credsStore: maybe(Text),
  credHelpers: maybe(Schema.Record({ key: Text, value: Text })),
});
const HelperAnswer = Schema.Struct({ Username: Text, Secret: Text });

/** A key may be a host or a URL. */
function entryFor<A>(entries: Record<string, A> | undefined, registry: string): A | undefined {
  const registryOf = (key: string): string =>
    key.replace(/^https?:\/\/|\/.*$/g, "").replace(/^(index|registry-1)\.docker\.io$/, dockerHub);
  const all = Object.entries(entries ?? {});
  const exact = all.find(([key]) => key === (registry === dockerHub ? dockerHubKey : registry));
  return (exact ?? all.find(([key]) => registryOf(key) === registry))?.[1];
}

async function askHelper(name: string, registry: string): Promise<RegistryCredentials | undefined> {
  const program = `docker-credential-${name}`;
  if (!/^[\w.-]+$/.test(name)) refuse(`${printable(program)} is not a credential helper's name`);
  const running = promisify(execFile)(program, ["get"], { timeout: helperTimeoutMs });
  running.child.stdin?.on("error", () => {}).end(registry === dockerHub ? dockerHubKey : registry);
  const answer = await running.catch((error: { stdout?: string; stderr?: string }) => {
    if (error.stdout?.includes("credentials not found")) return undefined;
    if (codeOf(error) === "ENOENT")
      refuse(`Docker's config names ${program}, which is not on PATH`);
    return refuse(`${program} failed: ${printable((error.stderr || error.stdout || "").trim())}`);
  });
  if (answer === undefined) return undefined;
  const login = decodeJson(HelperAnswer, Buffer.from(answer.stdout), `the answer of ${program}`);
  return login.Secret === "" ? undefined : { username: login.Username, password: login.Secret };
}

function credentialsOf(login: typeof Login.Type): RegistryCredentials | undefined {
  if (login.identitytoken) return { username: refreshTokenUser, password: login.identitytoken };
  const pair = /^([^:]*):(.*)$/s.exec(Buffer.from(login.auth ?? "", "base64").toString());
  const [username, password] = pair ? pair.slice(1) : [login.username, login.password];
  return username && password ? { username, password } : undefined;
}

/** From the environment, or else from wherever `docker login` put them. */
export async function findCredentials(registry: string): Promise<RegistryCredentials | undefined> {
  const { DSEC_REGISTRY_USER: username, DSEC_REGISTRY_PASSWORD: password } = process.env;
  if (username && password) return { username, password };
  if (username || password) refuse("set both DSEC_REGISTRY_USER and DSEC_REGISTRY_PASSWORD");
  const path = join(process.env.DOCKER_CONFIG || join(homedir(), ".docker"), "config.json");
  const bytes = await readFile(path).catch((error: unknown) =>
    codeOf(error) === "ENOENT" ? undefined : refuse(`cannot read ${path}: ${causeOf(error)}`),
  );
  if (!bytes?.length) return undefined;
  const config = decodeJson(DockerConfig, bytes, path);
  const helper = entryFor(config.credHelpers, registry) ?? config.credsStore;
  const helped = helper ? await askHelper(helper, registry) : undefined;
  return helped ?? credentialsOf(entryFor(config.auths, registry) ?? {});
}
