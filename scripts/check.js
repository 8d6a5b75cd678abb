// Does what `tsc -p tsconfig.json` and `eslint .` do, with one TypeScript program for both: working
// out the types is most of the time of each.
import { ESLint } from "eslint";
import typescript from "typescript";

const { config, error } = typescript.readConfigFile("tsconfig.json", typescript.sys.readFile);
const { fileNames, options, errors } = typescript.parseJsonConfigFileContent(
  config,
  typescript.sys,
  process.cwd(),
);
// The linter needs each node's parent.
const host = typescript.createCompilerHost(options, true);
const program = typescript.createProgram(fileNames, options, host);
const typeErrors = [error ?? [], errors, typescript.getPreEmitDiagnostics(program)].flat();
process.stdout.write(typescript.formatDiagnostics(typeErrors, host));

const parserOptions = { projectService: false, programs: [program] };
const eslint = new ESLint({
  overrideConfig: { files: ["src/**/*.ts", "bench/**/*.ts"], languageOptions: { parserOptions } },
});
const results = await eslint.lintFiles(".");
process.stdout.write(await (await eslint.loadFormatter()).format(results));

process.exitCode = typeErrors.length > 0 || results.some((it) => it.errorCount > 0) ? 1 : 0;
