/** Certificates: the one that a gateway shows, and those that its callers trust. */
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext } from "node:tls";
import { refuse } from "../../archive/errors.ts";
import type { TlsSettings } from "../config.ts";
import { messageOf } from "../problem.ts";
import { type Trust, type Trusted, trustIn } from "./trust.ts";

export interface Credentials {
  readonly cert: string;
  readonly key: string;
}

export type { Trust };

function readPem(setting: string, path: string): string {
  try {
    // OpenSSL finds no header after a byte order mark.
    return readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  } catch (error) {
    return refuse(`tls.${setting}: cannot read ${path}: ${messageOf(error)}`);
  }
}

/** Null for plain HTTP. */
export function readCredentials({ cert, key }: TlsSettings): Credentials | null {
  if (cert === undefined && key === undefined) return null;
  if (cert === undefined || key === undefined) refuse("give both tls.cert and tls.key, or neither");
  const credentials = { cert: readPem("cert", cert), key: readPem("key", key) };
  try {
    createSecureContext(credentials);
  } catch (error) {
    refuse(`tls: ${cert} and ${key} are no certificate and its key in PEM: ${messageOf(error)}`);
  }
  return credentials;
}

/** The DNS names and addresses that a certificate is for. */
export function namesIn(cert: string): string[] {
  const names = new X509Certificate(cert).subjectAltName ?? "";
  return [...names.matchAll(/(?:DNS|IP Address):([^\s,"]+)/g)].map(([, name]) => name!);
}

export function readTrusted({ ca }: TlsSettings, names: readonly string[]): Trusted {
  const authorities = ca === undefined ? undefined : readPem("ca", ca);
  if (authorities?.includes("BEGIN CERTIFICATE") === false) {
    refuse(`tls.ca: ${ca} holds no certificate in PEM`);
  }
  return { authorities, names };
}

export function trustOf(settings: TlsSettings, names: readonly string[]): Trust {
  return trustIn(readTrusted(settings, names));
}
