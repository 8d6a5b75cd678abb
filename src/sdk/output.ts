/** A command's output as it comes, resumed by offset when the connection breaks. */
import { StringDecoder } from "node:string_decoder";
import type { OutputEvent } from "./api/commands.ts";
import { DsecError } from "./error.ts";
import { type Abortable, refuseUnknown, withQuery } from "./options.ts";
import { jsonLinesIn, readChunks } from "./response.ts";
import type { Transport } from "./transport.ts";

export interface OutputChunk {
  readonly stream: "stdout" | "stderr";
  /** Of the first byte, within its stream. */
  readonly offset: number;
  readonly bytes: Uint8Array;
  /** As UTF-8. A character that two chunks share comes with the second. */
  readonly text: string;
  /** How many bytes just before this chunk were not kept. */
  readonly skippedBytes: number;
}

export interface OutputOptions extends Abortable {
  /** The offset to start from. */
  readonly stdout?: number | undefined;
  readonly stderr?: number | undefined;
}

class Cursor {
  offset: number;
  readonly #stream: OutputChunk["stream"];
  readonly #decoder = new StringDecoder("utf8");

  constructor(stream: OutputChunk["stream"], offset: number) {
    this.#stream = stream;
    this.offset = offset;
  }

  advance(offset: number, bytes: Buffer): OutputChunk {
    const skippedBytes = Math.max(0, offset - this.offset);
    const text = (skippedBytes > 0 ? this.#decoder.end() : "") + this.#decoder.write(bytes);
    this.offset = offset + bytes.length;
    return { stream: this.#stream, offset, bytes, text, skippedBytes };
  }

  /** The replacement for a last character that was never finished. */
  *finish(): Generator<OutputChunk> {
    const text = this.#decoder.end();
    if (text !== "") yield { ...this.advance(this.offset, Buffer.alloc(0)), text };
  }
}

export async function* followOutput(
  transport: Transport,
  commandPath: string,
  { stdout: stdoutOffset = 0, stderr: stderrOffset = 0, signal, ...rest }: OutputOptions,
): AsyncGenerator<OutputChunk> {
  refuseUnknown(rest);
  const stdout = new Cursor("stdout", stdoutOffset);
  const stderr = new Cursor("stderr", stderrOffset);
  const retry = transport.newRetry(signal);
  for (;;) {
    try {
      const offsets = { stdout: stdout.offset, stderr: stderr.offset };
      const path = withQuery(`${commandPath}/output`, offsets);
      const response = await transport.open({ method: "GET", path, signal }, retry);
      let hasEnded = false;
      // Reading on past `end` lets the connection be used again.
      for await (const event of jsonLinesIn<OutputEvent>(readChunks(response))) {
        retry.noteDelivery();
        hasEnded ||= event.type === "end";
        if (event.type !== "stdout" && event.type !== "stderr") continue;
        const cursor = event.type === "stdout" ? stdout : stderr;
        yield cursor.advance(event.offset, Buffer.from(event.base64, "base64"));
      }
      if (hasEnded) break;
      throw new DsecError("unreachable", "the gateway broke off the command's output");
    } catch (error) {
      await retry.after(error);
    }
  }
  yield* stdout.finish();
  yield* stderr.finish();
}
