/** A store in a bucket. An object is written to a local draft first, as its key comes last. */
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
  DeleteObjectCommand,
  PutObjectCommand,
  type S3Client,
  type S3ServiceException,
  UploadPartCommand,
} from "@aws-sdk/client-s3";
import type { FileHandle } from "node:fs/promises";
import { refuse } from "../../../archive/errors.ts";
import { ignore } from "../../promises.ts";
import { throughDraft } from "./draft.ts";
import { readAt } from "./folder-source.ts";
import { layoutVersion, type ObjectStore, unreachable, type WriteAt } from "./objects.ts";
import { type S3Address, S3Source } from "./s3-source.ts";

const leastPartBytes = 8 * 1024 * 1024;
const mostParts = 10_000;
const partsAtOnce = 4;
const probeKey = `${layoutVersion}/probe`;

/** What is wrong with the set-up, if waiting will not cure this error. */
function lastingCauseOf(error: unknown): string | undefined {
  const { name, message, $metadata } = error as Partial<S3ServiceException>;
  if (name === "CredentialsProviderError") {
    return `found no credentials (${message}); set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE`;
  }
  if (message?.startsWith("Region is missing")) return "set layers.s3Region or AWS_REGION";
  const status = $metadata?.httpStatusCode ?? 0;
  // Gateways that start together write the same probe, which a server may call a conflict.
  const isBusy =
    status === 408 || status === 429 || name === "RequestTimeout" || name === "OperationAborted";
  if (status < 300 || status >= 500 || isBusy) return undefined;
  const hint = name === "AccessDenied" ? " (it needs to list, get, put and delete objects)" : "";
  return `${status} ${name}: ${message}${hint}`;
}

export class S3Store extends S3Source implements ObjectStore {
  private readonly drafts: string;

  constructor(address: S3Address, drafts: string, client?: S3Client) {
    super(address, client);
    this.drafts = drafts;
  }

  async check(abortSignal?: AbortSignal): Promise<void> {
    const [probe, options] = [this.nameOf(probeKey), abortSignal && { abortSignal }];
    try {
      // First, since some servers answer a write by making the bucket.
      await this.has(probeKey, abortSignal);
      await this.client.send(new PutObjectCommand({ ...probe, Body: Buffer.from("\n") }), options);
      await this.client.send(new DeleteObjectCommand(probe), options);
    } catch (error) {
      const fault = unreachable(this.placeOf(""), error);
      const cause = lastingCauseOf(fault.cause);
      if (cause === undefined) throw fault;
      refuse(`cannot use ${this.placeOf("")} as the layer store: ${cause}`);
    }
  }

  put<A>(fill: (write: WriteAt) => Promise<A>, keyOf: (filled: A) => string): Promise<A> {
    return throughDraft(this.drafts, fill, (filled, file) =>
      this.upload(keyOf(filled), file).catch((error: unknown) => {
        throw unreachable(this.placeOf(keyOf(filled)), error);
      }),
    );
  }

  async remove(key: string): Promise<void> {
    await this.client.send(new DeleteObjectCommand(this.nameOf(key))).catch((error: unknown) => {
      throw unreachable(this.placeOf(key), error);
    });
  }

  private async upload(key: string, file: FileHandle): Promise<void> {
    const { size } = await file.stat();
    if (size > leastPartBytes) return this.uploadInParts(key, file, size);
    const Body = await readAt(file, 0, size);
    await this.client.send(new PutObjectCommand({ ...this.nameOf(key), Body }));
  }

  private async uploadInParts(key: string, file: FileHandle, size: number): Promise<void> {
    const partBytes = Math.max(leastPartBytes, Math.ceil(size / mostParts));
    const { UploadId } = await this.client.send(new CreateMultipartUploadCommand(this.nameOf(key)));
    const upload = { ...this.nameOf(key), UploadId };
    const Parts: CompletedPart[] = [];
    let begun = 0;
    let hasFailed = false;
    const sendParts = async (): Promise<void> => {
      while (!hasFailed && begun * partBytes < size) {
        const PartNumber = ++begun;
        const Body = await readAt(file, (PartNumber - 1) * partBytes, partBytes);
        const part = new UploadPartCommand({ ...upload, PartNumber, Body });
        Parts[PartNumber - 1] = { PartNumber, ETag: (await this.client.send(part)).ETag };
      }
    };
    const senders = Array.from({ length: partsAtOnce }, sendParts);
    try {
      await Promise.all(senders);
      const whole = { ...upload, MultipartUpload: { Parts } };
      await this.client.send(new CompleteMultipartUploadCommand(whole));
    } catch (error) {
      hasFailed = true;
      // A part that is still on its way could outlast the abort.
      await Promise.allSettled(senders);
      await this.client.send(new AbortMultipartUploadCommand(upload)).catch(ignore);
      throw error;
    }
  }
}
