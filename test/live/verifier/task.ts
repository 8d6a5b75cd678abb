/** A small task: `add.sh` subtracts, and should add. Its runner is outside the workspace. */
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";

const runner = `#!/bin/sh
cd /work
for test in tests/test-*; do
  sh -ec 'for it in conftest.sh tests/conftest.sh; do [ ! -e $it ] || . ./$it; done; . ./$0' $test || exit 1
done
echo passed
`;

export const fix = "echo 'calc $1 + $2' > /work/add.sh";
export const hidden = { workspace: "/work", layers: ["tests"], ignore: ["**/conftest.sh"] };

export async function importFiles(dsec, name, files, options) {
  const folder = fs.mkdtempSync(join(tmpdir(), "dsec-task-"));
  try {
    for (const [path, text] of Object.entries(files)) {
      fs.mkdirSync(dirname(join(folder, path)), { recursive: true });
      fs.writeFileSync(join(folder, path), text, { mode: 0o755 });
    }
    fs.chmodSync(folder, 0o755);
    return await dsec.images.import(name, folder, options);
  } finally {
    fs.rmSync(folder, { recursive: true });
  }
}

export async function importTask(dsec, name = "task") {
  const files = {
    "usr/local/bin/run-tests": runner,
    "usr/local/bin/calc": 'expr "$@"\n',
    "work/add.sh": "calc $1 - $2\n",
    "work/obsolete": "",
    "work/tests/test-seen": 'test "$(sh add.sh 2 2)" = 4\n',
  };
  await importFiles(dsec, name, files, { cwd: "/work" });
  const tests = { "test-hidden": 'test "$(sh add.sh 20 22)" = 42\n' };
  await importFiles(dsec, "tests", tests, { at: "/work/tests" });
}
