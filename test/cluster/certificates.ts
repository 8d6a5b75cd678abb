import { execFileSync } from "node:child_process";
import { join } from "node:path";

/** Makes an authority in `folder`, and a certificate of its for these names, such as `DNS:a`. */
export function makeCertificates(folder, names) {
  const [ca, caKey, cert, key] = ["ca.crt", "ca.key", "tls.crt", "tls.key"].map((it) =>
    join(folder, it),
  );
  const make = (...args) =>
    execFileSync(
      "openssl",
      ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", ...args],
      { stdio: "pipe" },
    );
  make("-subj", "/CN=test authority", "-out", ca, "-keyout", caKey);
  make(
    ...["-subj", "/CN=test gateway", "-out", cert, "-keyout", key, "-CA", ca, "-CAkey", caKey],
    ...["-addext", `subjectAltName=${names.join()}`, "-addext", "basicConstraints=CA:FALSE"],
  );
  return { ca, cert, key };
}
