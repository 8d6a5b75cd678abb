import { InputError } from "../core/errors.ts";

export function refuse(message: string): never {
  throw new InputError({ message });
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** "no such file or directory", out of Node's "ENOENT: no such file or directory, open '/a'". */
export function causeOf(error: unknown): string {
  return /^E[A-Z]+: ([^,]+),/.exec(messageOf(error))?.[1] ?? messageOf(error);
}
