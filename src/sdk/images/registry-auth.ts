/** Answers a registry's 401: Basic, or a Bearer token from the server that it names. */
import * as Schema from "effect/Schema";
import { refuse } from "../../archive/errors.ts";
import { collect, decodeJson, maybe, printable } from "./content.ts";
import { refreshTokenUser } from "./credentials.ts";
import type { Question, Transport } from "./transport.ts";
import type { RegistryCredentials } from "./types.ts";

const maxTokenBytes = 1024 * 1024;
const Token = Schema.String.pipe(Schema.pattern(/^[\x21-\x7e]*$/));
const TokenAnswer = Schema.Struct({ token: maybe(Token), access_token: maybe(Token) });

export function denial(credentials: RegistryCredentials | undefined): string {
  return credentials
    ? `access is denied to the user ${printable(credentials.username)}`
    : "access is denied: check the name, and if the image is private, run docker login or set " +
        "DSEC_REGISTRY_USER and DSEC_REGISTRY_PASSWORD";
}

/** Each scheme of a WWW-Authenticate header with its parameters, all names in lower case. */
function challengesOf(header: string): Map<string, Map<string, string>> {
  const challenges = new Map<string, Map<string, string>>();
  let parameters = new Map<string, string>();
  const items = header.matchAll(/([^\s,="]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g);
  for (const [, name, quoted, bare] of items) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? bare;
    if (value !== undefined) parameters.set(name!.toLowerCase(), value);
    else challenges.set(name!.toLowerCase(), (parameters = new Map<string, string>()));
  }
  return challenges;
}

const basic = ({ username, password }: RegistryCredentials): string =>
  `Basic ${Buffer.from(`${username}:${password}`).toString("base64")}`;

function tokenQuestion(
  challenge: Map<string, string>,
  repository: string,
  credentials: RegistryCredentials | undefined,
): Question {
  const realm = challenge.get("realm") ?? "";
  if (!URL.canParse(realm)) refuse("the registry names no valid token server");
  const url = new URL(realm);
  const service = challenge.get("service");
  const scope = challenge.get("scope") || `repository:${repository}:pull`;
  if (credentials?.username === refreshTokenUser) {
    const grant = { grant_type: "refresh_token", refresh_token: credentials.password };
    const fields = { ...(service && { service }), scope, client_id: "dsec" };
    const form = new URLSearchParams({ ...fields, ...grant });
    return { url, headers: {}, form };
  }
  if (service) url.searchParams.set("service", service);
  // Unlike the form above, a query takes one parameter for each scope.
  for (const one of scope.match(/\S+/g) ?? []) url.searchParams.append("scope", one);
  return { url, headers: {}, authorization: credentials && basic(credentials) };
}

/** The Authorization header that meets a WWW-Authenticate header. */
export async function authorize(
  transport: Transport,
  header: string,
  repository: string,
  credentials: RegistryCredentials | undefined,
): Promise<string> {
  const challenges = challengesOf(header);
  const bearer = challenges.get("bearer");
  if (bearer === undefined) {
    return credentials && challenges.has("basic")
      ? basic(credentials)
      : refuse(denial(credentials));
  }
  const answer = await transport.send(tokenQuestion(bearer, repository, credentials));
  if (answer.status !== 200) {
    answer.discard();
    if (answer.status === 401 || answer.status === 403) refuse(denial(credentials));
    refuse(`the token server ${answer.url.host} answered ${answer.status}`);
  }
  const what = "the token server's answer";
  const body = decodeJson(TokenAnswer, await collect(answer.body(), maxTokenBytes, what), what);
  return `Bearer ${body.token || body.access_token || refuse(`${what} has no token`)}`;
}
