/** A stream, a tunnel or a wait in the queue must not outlive the key that opened it. */
import type { ServerResponse } from "node:http";

export class OpenRequests {
  private readonly secrets = new Map<ServerResponse, string>();
  private readonly isValid: (secret: string) => boolean;

  constructor(isValid: (secret: string) => boolean) {
    this.isValid = isValid;
  }

  add(response: ServerResponse, secret: string): void {
    this.secrets.set(response, secret);
    response.once("close", () => this.secrets.delete(response));
  }

  cutRevoked(): void {
    const verdicts = new Map<string, boolean>();
    for (const [response, secret] of this.secrets) {
      const { socket } = response.req;
      if (!verdicts.has(secret)) verdicts.set(secret, this.isValid(secret));
      if (verdicts.get(secret) === false) socket.destroy();
      // A tunnel's response never gets its socket, and so never closes.
      if (socket.destroyed) this.secrets.delete(response);
    }
  }
}
