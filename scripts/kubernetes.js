// Kubernetes' control plane and Helm, for a test and a benchmark. They go from conda-forge into build/.
import { existsSync, rmSync } from "node:fs";
import { join, resolve } from "node:path";
import { findOnPath } from "./find-chromium.js";

// Benchmarks run a copy of this file, so it cannot go by its own place.
const prefix = resolve("build/kubernetes");
const helm = { what: "Helm", programs: ["helm"], packages: ["kubernetes-helm"] };
const whole = {
  what: "Kubernetes' control plane",
  programs: ["kube-apiserver", "etcd", "helm"],
  packages: ["kubernetes-server=1.34", "kubernetes-client=1.34", "kubernetes-helm", "etcd"],
};

/** @param {string} program */
export function kubernetesProgram(program) {
  return join(prefix, "bin", program);
}

/** As with a package, a failure is a warning. Helm alone is a small part of the download. */
export function ensureKubernetes({ run, say }, { isHelmEnough }) {
  const { what, programs, packages } = isHelmEnough ? helm : whole;
  if (programs.every((it) => existsSync(kubernetesProgram(it)))) return;
  try {
    if (!findOnPath("micromamba")) throw new Error("It needs micromamba.");
    say(`Installing ${what} into build/kubernetes...`);
    rmSync(prefix, { recursive: true, force: true });
    run("micromamba", ["create", "--yes", "--prefix", prefix, "-c", "conda-forge", ...packages]);
  } catch (error) {
    rmSync(prefix, { recursive: true, force: true });
    say(`What needs Kubernetes will be skipped. ${error.message}`);
  }
}
