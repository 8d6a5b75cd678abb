/** Today's public names, one a line. */
import type { AST } from "effect/SchemaAST";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type * as TypeScript from "typescript";
import { commands } from "../../src/cli/commands.ts";
import { formsOf } from "../../src/config/shape.ts";
import { LiveConfig } from "../../src/runtime/config.ts";
import { sandboxRoutes } from "../../src/runtime/gateway/e2b/sandbox-routes.ts";
import { snapshotRoutes } from "../../src/runtime/gateway/e2b/snapshot-routes.ts";
import { templateRoutes } from "../../src/runtime/gateway/e2b/template-routes.ts";
import { openApiDocument } from "../../src/runtime/gateway/http/openapi.ts";
import { ScenarioFile } from "../../src/sim/scenario/schema.ts";

// An import would scan all of it for its names first.
const ts = createRequire(import.meta.url)("typescript") as typeof TypeScript;

function statementsOf(file: string): readonly TypeScript.Statement[] {
  return ts.createSourceFile(file, readFileSync(file, "utf8"), ts.ScriptTarget.Latest).statements;
}

function nameOf(node: TypeScript.Node): string | undefined {
  const { name } = node as TypeScript.NamedDeclaration;
  return name !== undefined && ts.isIdentifier(name) ? name.text : undefined;
}

function has(node: TypeScript.Node, kind: TypeScript.SyntaxKind): boolean {
  return ts.canHaveModifiers(node) && (node.modifiers ?? []).some((it) => it.kind === kind);
}

/** With the members that it declares itself. The type checker would take ten times as long. */
function declared(statement: TypeScript.Statement): string[] {
  const { members = [] } = statement as { members?: readonly TypeScript.Node[] };
  const open = members.filter((it) => !has(it, ts.SyntaxKind.PrivateKeyword));
  return open.flatMap((it) => nameOf(it) ?? []).map((it) => `${nameOf(statement)}.${it}`);
}

function exportsOf(file: string): string[] {
  return statementsOf(file).flatMap((statement) => {
    if (has(statement, ts.SyntaxKind.ExportKeyword))
      return [nameOf(statement)!, ...declared(statement)];
    if (!ts.isExportDeclaration(statement)) return [];
    const names = (statement.exportClause as TypeScript.NamedExports).elements.map(
      (it) => it.name.text,
    );
    const from = join(dirname(file), (statement.moduleSpecifier as TypeScript.StringLiteral).text);
    const sources = statementsOf(from).filter((it) => names.includes(nameOf(it) ?? ""));
    return [...names, ...sources.flatMap(declared)];
  });
}

function library(): string[] {
  const manifest = JSON.parse(readFileSync("package.json", "utf8")) as {
    exports: Record<string, { default?: string }>;
    bin: Record<string, string>;
  };
  const entries = Object.entries(manifest.exports).flatMap(([path, { default: built }]) => {
    const names = built ? exportsOf(built.replace(/^\.\/dist(.*)js$/, "src$1ts")) : [];
    return [join("dsec-ts", path), ...names.map((it) => `${join("dsec-ts", path)} ${it}`)];
  });
  // Reached through members, such as `box.files`.
  const reached = ["files", "catalogue", "tenants", "policy", "nodes", "screen"]
    .flatMap((it) => statementsOf(`src/sdk/${it}.ts`))
    .filter((it) => ts.isInterfaceDeclaration(it) && has(it, ts.SyntaxKind.ExportKeyword))
    .filter((it) => nameOf(it) !== "RemoteFiles");
  return [
    ...entries,
    ...reached.flatMap(declared),
    ...Object.keys(manifest.bin).map((it) => `bin ${it}`),
  ];
}

async function cli(): Promise<string[]> {
  const lines = [];
  for (const { name, load } of commands) {
    const parameters = Object.values((await load()).parameters);
    const flags = parameters.flatMap((it) =>
      [it.name, it.alias ?? ""].filter((it) => it[0] === "-"),
    );
    const operands = parameters.filter((it) => it.name[0] !== "-").map((_, at) => `$${at + 1}`);
    lines.push(name, ...[...flags, ...operands].map((it) => `${name} ${it}`));
  }
  return lines;
}

/** The names of the fields, parameters and choices in a part of the OpenAPI document. */
function namesIn(part: unknown, path: string): string[] {
  if (typeof part !== "object" || part === null) return [];
  const { properties = {}, enum: choices = [], ...rest } = part as Record<string, object>;
  return [
    ...(choices as unknown[]).map((it) => `${path}=${String(it)}`),
    ...("in" in rest && String(rest.in) !== "path" ? [`${path}?${String(rest.name)}`] : []),
    ...Object.entries(properties).flatMap(([name, it]) => [
      `${path}.${name}`,
      ...namesIn(it, `${path}.${name}`),
    ]),
    ...Object.values(rest).flatMap((it) => namesIn(it, path)),
  ];
}

function http(): string[] {
  const { paths, components } = openApiDocument() as {
    paths: Record<string, object>;
    components: { schemas: object };
  };
  const routes = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).flatMap(([method, operation]) => {
      const route = `${method.toUpperCase()} ${path}`;
      return [route, ...namesIn(operation, `${route} `)];
    }),
  );
  const e2b = [...sandboxRoutes, ...snapshotRoutes, ...templateRoutes];
  return [
    ...routes,
    ...Object.entries(components.schemas).flatMap(([name, it]) => namesIn(it, name)),
    ...e2b.map(({ action, method }) => `${method} ${action}`),
  ];
}

function keysIn(ast: AST, path = ""): string[] {
  return formsOf(ast).flatMap((form) => {
    if (form.kind === "literal") return [`${path}=${form.literal}`];
    if (form.kind === "list") return form.tuple.rest.flatMap(({ type }) => keysIn(type, path));
    if (form.kind !== "map") return [];
    const own = form.fields.flatMap(({ name, ast }) => {
      const key = path === "" ? name : `${path}.${name}`;
      return [key, ...keysIn(ast, key)];
    });
    return form.record === undefined ? own : [...own, ...keysIn(form.record.type, `${path}.*`)];
  });
}

function python(): string[] {
  const args = ["test/compatibility/surface.py", "clients/python/src/dsec"];
  return execFileSync("python3", args, { encoding: "utf8" }).trimEnd().split("\n");
}

export const surfaces = {
  ...{ library, python, cli, http },
  scenario: (): string[] => keysIn(ScenarioFile.ast),
  daemon: (): string[] => keysIn(LiveConfig.ast),
};
