import { ignore } from "../../promises.ts";
import { StoreFault } from "../types.ts";
import { damaged, type ObjectSource } from "./objects.ts";

/** The most that one request asks for, which so bounds what a gateway holds for it. */
export const pieceBytes = 4 * 1024 * 1024;

/** A source that has one way to read: a piece at a time. */
export abstract class RangedSource implements ObjectSource {
  protected readonly pieceBytes: number = pieceBytes;

  abstract placeOf(key: string): string;

  /** Is never asked for more than `pieceBytes`. */
  abstract readPiece(
    key: string,
    startByte: number,
    bytes: number,
    signal?: AbortSignal,
  ): Promise<Buffer>;

  async read(key: string, startByte: number, bytes: number, signal?: AbortSignal): Promise<Buffer> {
    const { pieceBytes } = this;
    const pieces: Buffer[] = [];
    for (let done = 0; done < bytes; done += pieceBytes) {
      const wanted = Math.min(pieceBytes, bytes - done);
      const piece = await this.readPiece(key, startByte + done, wanted, signal);
      if (piece.length < wanted) throw damaged(this.placeOf(key), "it is cut short");
      pieces.push(piece);
    }
    return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
  }

  /** One piece ahead. Nothing stays open between pieces, so the consumer may take its time. */
  async *stream(key: string): AsyncGenerator<Buffer> {
    const { pieceBytes } = this;
    let piece = await this.readPiece(key, 0, pieceBytes);
    for (let startByte = pieceBytes; piece.length === pieceBytes; startByte += pieceBytes) {
      const next = this.readPiece(key, startByte, pieceBytes);
      next.catch(ignore);
      yield piece;
      piece = await next;
    }
    if (piece.length > 0) yield piece;
  }

  async has(key: string, signal?: AbortSignal): Promise<boolean> {
    try {
      await this.readPiece(key, 0, 1, signal);
      return true;
    } catch (error) {
      if (error instanceof StoreFault && error.kind === "missing") return false;
      throw error;
    }
  }
}
