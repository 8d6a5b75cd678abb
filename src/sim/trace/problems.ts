import { InputError } from "../../core/errors.ts";

/** Thrown by code that sees a value but not its place. `locate` adds the file and line. */
export class BadValue extends Error {}

export function quote(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return text.length > 60 ? `${text.slice(0, 57)}...` : text;
}

export function unexpected(column: string, expected: string, got: unknown): BadValue {
  return new BadValue(
    `${column}: expected ${expected}, got ${got === "" ? "nothing" : quote(got)}`,
  );
}

export function fileError(path: string, cause: string): InputError {
  return new InputError({ message: `${path}: ${cause}` });
}

export function lineError(path: string, line: number, cause: string): InputError {
  return fileError(`${path}:${line}`, cause);
}

export function locate(error: unknown, path: string, line: number): unknown {
  return error instanceof BadValue ? lineError(path, line, error.message) : error;
}

const systemCauses: Readonly<Record<string, string>> = {
  ENOENT: "no such file or folder",
  ENOTDIR: "no such file or folder",
  EACCES: "permission denied",
  EISDIR: "is a folder",
  ENOSPC: "the disk is full",
  EROFS: "the file system is read-only",
  Z_BUF_ERROR: "the gzip data is cut short",
  Z_DATA_ERROR: "the gzip data is damaged",
};

export function errorCode(error: unknown): string | undefined {
  const code = error instanceof Error && "code" in error ? error.code : undefined;
  return typeof code === "string" ? code : undefined;
}

/** Words a failure of the file system or of gzip for the user. Other errors pass unchanged. */
export function explainSystemError(error: unknown, path: string): unknown {
  if (!(error instanceof Error) || !("errno" in error)) return error;
  return fileError(path, systemCauses[errorCode(error) ?? ""] ?? error.message);
}
