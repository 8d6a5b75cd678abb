import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import globals from "globals";
import { builtinModules } from "node:module";
import typescript from "typescript-eslint";

const effectBySubpath = ["effect", "@effect/platform", "@effect/platform-node"].map((name) => ({
  name,
  message: "Import by subpath: the whole package is slow to load.",
}));

/** The folders of src that each folder may import, besides itself. */
const mayImport = {
  core: [],
  config: ["core"],
  sim: ["core", "config"],
  lab: ["core", "config", "sim", "sdk"],
  archive: ["core"],
  sdk: ["core", "archive"],
  runtime: ["core", "config", "archive", "sdk"],
  cli: ["core", "config", "sim", "lab", "archive", "sdk", "runtime"],
};

const impureModules = {
  regex: `^(node:.*|${builtinModules.join("|")}|@effect/.*|effect/(Clock|Random|DateTime))$`,
  message: "The core does no I/O, and takes time and randomness as arguments.",
};

const apart = (other) => ({
  regex: `^(\\.\\./)+${other}/`,
  message: "Gateway and edge share nothing but the link's messages.",
});

function restrictImports(folder, within = "", ...more) {
  const allowed = mayImport[folder];
  const closed = Object.keys(mayImport).filter((it) => it !== folder && !allowed.includes(it));
  const upward = {
    regex: `^(\\.\\./)+((${closed.join("|") || "(?!)"})/|index\\.ts$)`,
    message: `src/${folder} may import only: ${allowed.join(", ") || "itself"}.`,
  };
  const patterns = [upward, ...more];
  return {
    files: [`src/${folder}/${within}**`],
    rules: { "no-restricted-imports": ["error", { paths: effectBySubpath, patterns }] },
  };
}

const importDirection = [
  ...Object.keys(mayImport).map((folder) => restrictImports(folder)),
  restrictImports("core", "", impureModules),
  restrictImports("runtime", "gateway/", apart("(edge|backends)")),
  restrictImports("runtime", "edge/", apart("gateway")),
];

export default defineConfig(
  { ignores: ["dist", "build"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  { files: ["test/**/*.ts"], extends: [typescript.configs.recommended] },
  {
    files: ["src/**/*.ts", "bench/**/*.ts"],
    extends: [typescript.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/explicit-function-return-type": ["error", { allowExpressions: true }],
      "@typescript-eslint/switch-exhaustiveness-check": [
        "error",
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  importDirection,
  {
    files: ["src/core/**"],
    rules: {
      "no-restricted-globals": [
        "error",
        ...["Date", "performance", "process", "crypto", "fetch", "console", "globalThis"],
        ...["setTimeout", "setInterval", "setImmediate", "queueMicrotask"],
      ],
      "no-restricted-properties": ["error", { object: "Math", property: "random" }],
      "no-restricted-syntax": ["error", "ImportExpression"],
    },
  },
);
