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
  lab: ["core", "config", "sim"],
  archive: ["core"],
  sdk: ["core", "archive"],
  runtime: ["core", "config", "archive", "sdk"],
  cli: ["core", "config", "sim", "lab", "archive", "sdk", "runtime"],
};

const impureModules = {
  regex: `^(node:.*|${builtinModules.join("|")}|@effect/.*|effect/(Clock|Random|DateTime))$`,
  message: "The core does no I/O, and takes time and randomness as arguments.",
};

const importDirection = Object.entries(mayImport).map(([folder, allowed]) => {
  const closed = Object.keys(mayImport).filter((it) => it !== folder && !allowed.includes(it));
  const upward = {
    regex: `^(\\.\\./)+((${closed.join("|") || "(?!)"})/|index\\.ts$)`,
    message: `src/${folder} may import only: ${allowed.join(", ") || "itself"}.`,
  };
  const patterns = folder === "core" ? [upward, impureModules] : [upward];
  return {
    files: [`src/${folder}/**`],
    rules: { "no-restricted-imports": ["error", { paths: effectBySubpath, patterns }] },
  };
});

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
