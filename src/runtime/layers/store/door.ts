/**
 * How an edge reaches the store through a gateway: `GET /store/KEY` with a `Range`, and `PUT`, under
 * the join token. A range may end past the object, and then gets what there is.
 */
import { layoutVersion } from "./objects.ts";

export const doorPath = "/store/";

export const doorHeaders = {
  /** In a request: whose store is meant. An address may have passed to another cluster. */
  deployment: "x-dsec-deployment",
  /** In each answer to an edge: the URLs of all gateways, as JSON. */
  gateways: "x-dsec-gateways",
} as const;

const tar = String.raw`sha256/([0-9a-f]{64})\.tar`;
const volume = String.raw`volumes/[0-9a-f]{64}\.vol`;
const trajectories = String.raw`trajectories(?:/\w[\w.-]{0,127}){1,4}`;

export const readableKeys = new RegExp(`^${layoutVersion}/(?:${tar}|${volume})$`);
/** The first group is the SHA-256 that the content must have, if there is one. */
export const writableKeys = new RegExp(`^${layoutVersion}/(?:${tar}|${trajectories})$`);
