/** The pull side of the OCI distribution API. */
import * as Schema from "effect/Schema";
import { refuse } from "../../archive/errors.ts";
import {
  collect,
  decodeJson,
  digestOf,
  digestPattern,
  maxManifestBytes,
  maybe,
  printable,
} from "./content.ts";
import { findCredentials } from "./credentials.ts";
import { Manifest, manifestTypes, resolveImage } from "./manifest.ts";
import { parsePlatform } from "./platform.ts";
import { apiHostOf, type Reference } from "./reference.ts";
import { authorize, denial } from "./registry-auth.ts";
import { type Answer, ConnectionError, isLoopback, type Patience, Transport } from "./transport.ts";
import type { Image, ImageSourceOptions, RegistryCredentials } from "./types.ts";

const maxErrorBytes = 64 * 1024;
const Errors = Schema.Struct({
  errors: Schema.Array(Schema.Struct({ message: maybe(Schema.String) })),
});

async function reasonOf(answer: Answer): Promise<string> {
  try {
    const { errors } = decodeJson(Errors, await collect(answer.body(), maxErrorBytes, ""), "");
    return `${answer.status}: ${printable(errors.map((it) => it.message).join("; "))}`;
  } catch {
    // A proxy in front of a registry answers in a format of its own.
    return String(answer.status);
  }
}

class Repository {
  private readonly transport: Transport;
  private readonly origin: string;
  private readonly reference: Reference;
  private credentials: RegistryCredentials | undefined;
  private authorization: string | undefined;

  constructor(
    transport: Transport,
    origin: string,
    reference: Reference,
    credentials: RegistryCredentials | undefined,
  ) {
    this.transport = transport;
    this.origin = origin;
    this.reference = reference;
    this.credentials = credentials;
  }

  async get(kind: "manifests" | "blobs", name: string, fromBytes = 0): Promise<Answer> {
    const { registry, repository } = this.reference;
    const url = new URL(`/v2/${repository}/${kind}/${name}`, this.origin);
    const headers = {
      ...(kind === "manifests" && { accept: manifestTypes.join(", ") }),
      ...(fromBytes > 0 && { range: `bytes=${fromBytes}-` }),
    };
    let answer = await this.transport.send({ url, headers, authorization: this.authorization });
    // Tokens expire, so any request may be challenged. A host that we were sent on to may not ask.
    if (answer.status === 401 && answer.url.origin === url.origin) {
      answer.discard();
      const challenge = answer.headers.get("www-authenticate") ?? "";
      this.credentials ??= await findCredentials(registry);
      this.authorization = await authorize(this.transport, challenge, repository, this.credentials);
      answer = await this.transport.send({ url, headers, authorization: this.authorization });
    }
    if (answer.status === 200 || answer.status === 206) return answer;
    const detail = `${answer.url.host} answered ${await reasonOf(answer)}`;
    const isDenied = [401, 403].includes(answer.status) && answer.url.origin === url.origin;
    if (isDenied) refuse(`${denial(this.credentials)} (${detail})`);
    return refuse(answer.status === 404 ? `${repository} has no ${name} (${detail})` : detail);
  }

  /** A download that breaks goes on from where it was. */
  async *read(kind: "manifests" | "blobs", digest: string): AsyncGenerator<Buffer> {
    let bytes = 0;
    for (let retries = this.transport.patience.retryMs.length; ; retries--) {
      const answer = await this.get(kind, digest, bytes);
      // A server may ignore the range, and start again.
      let repeatedBytes = answer.status === 206 ? 0 : bytes;
      try {
        for await (const chunk of answer.body()) {
          const fresh = chunk.subarray(repeatedBytes);
          repeatedBytes -= chunk.length - fresh.length;
          bytes += fresh.length;
          if (fresh.length > 0) yield fresh;
        }
        return;
      } catch (error) {
        if (!(error instanceof ConnectionError) || retries === 0) throw error;
      }
    }
  }
}

export async function pullImage(
  reference: Reference,
  options: ImageSourceOptions & { readonly signal: AbortSignal },
  patience: Patience,
): Promise<Image> {
  const platform = parsePlatform(options.platform);
  const host = apiHostOf(reference.registry);
  const isLocal = isLoopback(new URL(`https://${host}`));
  const allowsPlain = (url: URL): boolean => options.plainHttp || (isLocal && isLoopback(url));
  const transport = new Transport(options.signal, patience, allowsPlain);
  const isPlain = options.plainHttp || (isLocal && !(await transport.speaksTls(host)));
  const origin = `${isPlain ? "http" : "https"}://${host}`;
  const repository = new Repository(transport, origin, reference, options.credentials);

  const answer = await repository.get("manifests", reference.digest ?? reference.tag);
  const bytes = await collect(answer.body(), maxManifestBytes, "the manifest");
  const manifest = decodeJson(Manifest, bytes, "the manifest");
  // Version 1, which is refused later with a better reason, leaves its signature out of the digest.
  const stated = manifest.schemaVersion === 1 ? null : answer.headers.get("docker-content-digest");
  const digest = reference.digest ?? stated ?? "";
  if (digestPattern.test(digest) && digestOf(bytes, digest) !== digest) {
    refuse(`the manifest is damaged: it does not match ${digest}`);
  }
  return resolveImage(manifest, (kind, it) => repository.read(kind, it), platform);
}
