/** Helm and kubectl on the chart, and what a kubelet would make of its pods. */
import { execFile } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { kubernetesProgram } from "../../scripts/kubernetes.js";

export const chart = "deploy/helm/dsec";
export const helmProgram = kubernetesProgram("helm");

/** Rejects with its complaint. */
export function runProgram(name, args, { input = "", kubeconfig = "/dev/null" } = {}) {
  const env = { ...process.env, KUBECONFIG: kubeconfig, KUBECACHEDIR: `${kubeconfig}.cache` };
  return new Promise((resolve, reject) => {
    const child = execFile(kubernetesProgram(name), args, { env }, (error, out, err) =>
      error ? reject(new Error(err || error.message)) : resolve({ out, err }),
    );
    child.stdin.on("error", () => {}).end(input);
  });
}

/** Helm's flags and input for these values. */
export function withValues(values) {
  const input = JSON.stringify({ image: { repository: "dsec" }, ...values });
  return { flags: ["--namespace", "rl", "--values", "-"], input };
}

/** The objects of the release `dsec` in the namespace `rl`. */
export async function render(values = {}, ...more) {
  const { flags, input } = withValues(values);
  const { out } = await runProgram("helm", ["template", "dsec", chart, ...flags, ...more], {
    input,
  });
  return parseAllDocuments(out).map((it) => it.toJS());
}

export function find(objects, kind, name) {
  const found = objects.find((it) => it.kind === kind && it.metadata.name === name);
  if (found === undefined) throw new Error(`there is no ${kind} ${name}`);
  return found;
}

export function secretOf(objects, name, key) {
  const value = find(objects, "Secret", name).data[key];
  if (value === undefined) throw new Error(`the Secret ${name} has no ${key}`);
  return Buffer.from(value, "base64").toString();
}

function filesOf(objects, { configMap, secret }) {
  if (configMap) return Object.entries(find(objects, "ConfigMap", configMap.name).data);
  if (!secret) return [];
  const keys = Object.keys(find(objects, "Secret", secret.secretName).data);
  const items = secret.items ?? keys.map((key) => ({ key, path: key }));
  return items.map(({ key, path }) => [path, secretOf(objects, secret.secretName, key)]);
}

/** Its container, with its volumes in `folder`. `fields` are what the pod may ask about itself. */
export function containerOf(objects, workload, folder, fields) {
  const { volumes, containers } = workload.spec.template.spec;
  const [{ command, args, env: variables, volumeMounts }] = containers;
  const valueOf = ({ value, valueFrom: { fieldRef, secretKeyRef: from } = {} }) =>
    value ?? (fieldRef ? fields[fieldRef.fieldPath] : secretOf(objects, from.name, from.key));
  const env = Object.fromEntries(variables.map((it) => [it.name, valueOf(it)]));
  const mounts = volumeMounts.map((mount) => {
    const volume = volumes.find(({ name }) => name === mount.name);
    const source = join(folder, mount.name);
    mkdirSync(source, { recursive: true });
    for (const [name, text] of filesOf(objects, volume)) {
      // As the kubelet lays them out.
      mkdirSync(join(source, "..data"), { recursive: true });
      writeFileSync(join(source, "..data", name), text);
      symlinkSync(join("..data", name), join(source, name));
    }
    return { ...mount, source, volume };
  });
  const expand = (arg) => arg.replace(/\$\((\w+)\)/g, (whole, name) => env[name] ?? whole);
  return { command, args: args.map(expand), env, mounts };
}
