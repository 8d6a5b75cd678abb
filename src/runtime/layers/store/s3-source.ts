import { GetObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { type StoreAddress, StoreFault } from "../types.ts";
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

// The client repeats a request that gets no answer, but not one whose body breaks.
const mostResumes = 3;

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
    const piece = Buffer.allocUnsafe(bytes);
    let filled = 0;
    try {
      for (let resumes = 0; filled < bytes; resumes++) {
        const body = await this.openRange(key, startByte + filled, bytes - filled, abortSignal);
        try {
          for await (const part of body) filled += part.copy(piece, filled);
          break;
        } catch (error) {
          if (error instanceof StoreFault || resumes === mostResumes) throw error;
          abortSignal?.throwIfAborted();
        }
      }
    } catch (error) {
      const { name } = error as Error;
      if (name === "NoSuchKey") throw missing(this.placeOf(key));
      if (name !== "InvalidRange") {
        throw unreachable(this.placeOf(key), abortSignal?.reason ?? error);
      }
    }
    return piece.subarray(0, filled);
  }

  private async openRange(
    key: string,
    startByte: number,
    bytes: number,
    abortSignal?: AbortSignal,
  ): Promise<AsyncIterable<Buffer>> {
    const Range = `bytes=${startByte}-${startByte + bytes - 1}`;
    const get = new GetObjectCommand({ ...this.nameOf(key), Range });
    const { Body, ContentRange = "" } = await this.client.send(get, abortSignal && { abortSignal });
    const isInPlace = ContentRange.startsWith(`bytes ${startByte}-`);
    const fault = (why: string): StoreFault => unreachable(this.placeOf(key), new Error(why));
    return (async function* () {
      let leftBytes = bytes;
      for await (const part of Body as AsyncIterable<Buffer>) {
        if ((leftBytes -= part.length) < 0) throw fault("the server sent more than was asked");
        if (!isInPlace) throw fault("the server ignores ranges");
        yield part;
      }
    })();
  }
}
