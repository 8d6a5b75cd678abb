import { refuse } from "../../archive/errors.ts";
import { printable } from "./content.ts";

export interface Platform {
  readonly os: string;
  readonly architecture: string;
  readonly variant?: string | undefined;
}

/** Images use Go's names. These are Node's and uname's, where they differ. */
const goArchitectures = new Map([
  ["x64", "amd64"],
  ["x86_64", "amd64"],
  ["aarch64", "arm64"],
  ["ia32", "386"],
  ["ppc64", "ppc64le"],
]);

const defaultVariants = new Map([
  ["amd64", "v1"],
  ["arm64", "v8"],
  ["arm", "v7"],
]);

const architectureOf = (it: Platform): string =>
  goArchitectures.get(it.architecture) ?? it.architecture;
const variantOf = (it: Platform): string | undefined =>
  it.variant || defaultVariants.get(architectureOf(it));

export function parsePlatform(text = `linux/${process.arch}`): Platform {
  const match = /^linux\/(\w+)(?:\/([\w.]+))?$/.exec(text);
  if (!match) refuse(`the platform must be like linux/amd64 or linux/arm/v7, not ${text}`);
  return { os: "linux", architecture: match[1]!, variant: match[2] };
}

export function platformName(platform: Platform): string {
  const parts = [platform.os, architectureOf(platform), platform.variant];
  return printable(parts.filter(Boolean).join("/"));
}

export function isSameFamily(a: Platform, b: Platform): boolean {
  return a.os === b.os && architectureOf(a) === architectureOf(b);
}

export function isSamePlatform(a: Platform, b: Platform): boolean {
  return isSameFamily(a, b) && variantOf(a) === variantOf(b);
}
