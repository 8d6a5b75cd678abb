import type { Readable } from "node:stream";

export interface RegistryCredentials {
  readonly username: string;
  readonly password: string;
}

export interface ImageSourceOptions {
  /** Otherwise from DSEC_REGISTRY_USER and DSEC_REGISTRY_PASSWORD, or Docker's config.json. */
  readonly credentials?: RegistryCredentials | undefined;
  /** Such as `linux/arm64`. By default, Linux on this machine's architecture. */
  readonly platform?: string | undefined;
  /** Reaches the registry without TLS. A registry on loopback does not need this. */
  readonly plainHttp?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface SourceLayer {
  /** Of the uncompressed tar, when the source states it. */
  readonly digest: string | undefined;
  /** A tar, plain or compressed. Each call starts again. Damage fails the stream before its end. */
  open(): Promise<Readable>;
}

export interface ImageSource {
  readonly env: Record<string, string>;
  readonly user: string | undefined;
  readonly cwd: string | undefined;
  /** Lowest first. */
  readonly layers: SourceLayer[];
  close(): Promise<void>;
}

/** An image as each kind of source gives it. A layer does no work until it is read. */
export interface Image extends Pick<ImageSource, "env" | "user" | "cwd"> {
  readonly layers: { readonly digest: string | undefined; read(): AsyncIterable<Buffer> }[];
}
