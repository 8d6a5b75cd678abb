import { Dsec } from "dsec-ts/sdk";

const dsec = new Dsec();
const actions = ["cd /task; ls", "sed -i 's/-/+/' add.sh", "cat add.sh"]; // from your model

for (const backend of process.argv.slice(2)) {
  const box = await dsec.create({ image: "tiny", backend, memoryMiB: 256 });
  try {
    await box.files.write("/task/add.sh", "echo $(($1 - $2))");
    const shell = box.shell();
    for (const action of actions) await shell.run(action, { timeoutMs: 10_000 });
    const test = await box.run('test "$(sh /task/add.sh 2 3)" = 5');
    if (test.platformFault) throw new Error("run the episode again; do not score it");
    console.log(backend, "reward", test.exitCode === 0 ? 1 : 0);
  } finally {
    await box.remove();
  }
}
