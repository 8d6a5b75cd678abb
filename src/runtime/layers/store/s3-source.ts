import { GetObjectCommand, S3Client } from "@aws-sdk/client-s3";
import type { Readable } from "node:stream";
import type { StoreAddress } from "../types.ts";
import { missing, unreachable } from "./objects.ts";
import { RangedSource } from "./ranged-source.ts";

export type S3Address = Extract<StoreAddress, { bucket: string }>;

export function s3ClientOf({ endpoint, region }: S3Address, silenceMs = 10_000): S3Client {
  // It warns of later releases of the client, which an operator can do nothing about.
  process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
  // Time in a queue for a socket would count as silence.
  const agent = { maxSockets: Infinity };
  return new S3Client({
    ...(endpoint && {
      endpoint,
      forcePathStyle: true,
      region: process.env.AWS_REGION || "us-east-1",
    }),
    ...(region && { region }),
    // Not every server knows these checksums. Uploads are signed, and reads have their digests.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
    requestHandler: {
      connectionTimeout: silenceMs,
      socketTimeout: silenceMs,
      httpAgent: agent,
      httpsAgent: agent,
    },
  });
}

async function collect(body: Readable, maxBytes: number): Promise<Buffer> {
  const buffer = Buffer.allocUnsafe(maxBytes);
  let filled = 0;
  for await (const piece of body as AsyncIterable<Buffer>) {
    if (filled + piece.length > maxBytes) throw new Error("the server sent more than was asked");
    filled += piece.copy(buffer, filled);
  }
  return buffer.subarray(0, filled);
}

export class S3Source extends RangedSource {
  protected override readonly pieceBytes = 8 * 1024 * 1024;
  protected readonly client: S3Client;
  private readonly address: S3Address;

  constructor(address: S3Address, client = s3ClientOf(address)) {
    super();
    this.address = address;
    this.client = client;
  }

  placeOf(key: string): string {
    const { Bucket, Key } = this.nameOf(key);
    return `s3://${Bucket}/${Key}`;
  }

  protected nameOf(key: string): { Bucket: string; Key: string } {
    const { bucket, prefix } = this.address;
    return { Bucket: bucket, Key: prefix === "" ? key : `${prefix}/${key}` };
  }

  /** `has` uses it too: the answer to a HEAD does not tell a missing object from a missing bucket. */
  async readPiece(
    key: string,
    startByte: number,
    bytes: number,
    abortSignal?: AbortSignal,
  ): Promise<Buffer> {
    const Range = `bytes=${startByte}-${startByte + bytes - 1}`;
    try {
      const get = new GetObjectCommand({ ...this.nameOf(key), Range });
      const { Body, ContentRange = "" } = await this.client.send(
        get,
        abortSignal && { abortSignal },
      );
      const [, from] = /^bytes (\d+)-/.exec(ContentRange) ?? [];
      const received = await collect(Body as Readable, bytes);
      if (received.length > 0 && Number(from) !== startByte) {
        throw new Error("the server ignores ranges");
      }
      return received;
    } catch (error) {
      const { name } = error as Error;
      if (name === "InvalidRange") return Buffer.alloc(0);
      if (name === "NoSuchKey") throw missing(this.placeOf(key));
      throw unreachable(this.placeOf(key), abortSignal?.reason ?? error);
    }
  }
}
