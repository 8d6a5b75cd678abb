/** Certificates: the one that a gateway shows, and those that its callers trust. */
import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { checkServerIdentity, type ConnectionOptions, createSecureContext } from "node:tls";
import { refuse } from "../../archive/errors.ts";
import type { TlsSettings } from "../config.ts";
import { messageOf } from "../problem.ts";

export interface Credentials {
  readonly cert: string;
  readonly key: string;
}

export type Trust = Pick<ConnectionOptions, "ca" | "checkServerIdentity" | "rejectUnauthorized">;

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

/**
 * Each gateway is dialled at its own address, which a certificate that they share rarely lists. So
 * one for any of `names` will do as well.
 */
export function trustOf({ ca }: TlsSettings, names: readonly string[]): Trust {
  const authorities = ca === undefined ? undefined : readPem("ca", ca);
  if (authorities?.includes("BEGIN CERTIFICATE") === false) {
    refuse(`tls.ca: ${ca} holds no certificate in PEM`);
  }
  return {
    ca: authorities,
    checkServerIdentity: (host, cert) =>
      names.some((name) => checkServerIdentity(name, cert) === undefined)
        ? undefined
        : checkServerIdentity(host, cert),
  };
}
