/** Every policy that the cluster has had, and each change of which is in force. No row ever changes. */
import type { Migration } from "../../store/migrate.ts";

interface Authorship {
  at_ms: number;
  author: string;
  note: string | null;
}

export interface PolicyTables {
  /** `policy` and `module` are JSON: a `PolicyBlock` and `ModuleFiles`. */
  policy_versions: Authorship & { version: number; policy: string; module: string | null };
  /** The last row is in force. `standing` is JSON: a `Standing`. */
  policy_changes: Authorship & {
    revision: number;
    action: string;
    key: string | null;
    standing: string;
  };
}

export const addPolicies: Migration = async (schema) => {
  const create = (table: string, serial: string, texts: readonly string[]): Promise<void> =>
    ["author", "note", ...texts]
      .reduce(
        (it, name) => it.addColumn(name, "text"),
        schema
          .createTable(table)
          .addColumn(serial, "integer", (it) => it.primaryKey())
          .addColumn("at_ms", "bigint"),
      )
      .execute();
  await create("policy_versions", "version", ["policy", "module"]);
  await create("policy_changes", "revision", ["action", "key", "standing"]);
};
