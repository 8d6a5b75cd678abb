/** Runs in the browser: asks for a key, and then keeps the overview fresh. */
import type { Overview } from "../../../sdk/api/overview.ts";
import type { Problem } from "../../../sdk/api/problems.ts";
import { byId, isPageHidden, show } from "./dom.ts";
import { viewOf } from "./view.ts";

// Unlike a cookie, it goes with no request that this page does not make, and ends with the tab.
declare const sessionStorage: {
  getItem(name: string): string | null;
  setItem(name: string, value: string): void;
  removeItem(name: string): void;
};

const refreshMs = 2000;
const answerWaitMs = 10_000;
const keyItem = "dsec-key";

/** An answer that comes after its session has ended is dropped. */
let session = new AbortController();

function setTrouble(text: string): void {
  byId("trouble").textContent = text;
  byId("overview").className = text === "" ? "" : "stale";
}

function setSignedIn(isSignedIn: boolean): void {
  session.abort();
  session = new AbortController();
  byId("sign-in").hidden = isSignedIn;
  byId("sign-out").hidden = !isSignedIn;
  byId("overview").replaceChildren();
  for (const id of ["scope", "updated", "trouble"]) byId(id).textContent = "";
}

function signOut(cause: string): void {
  sessionStorage.removeItem(keyItem);
  setSignedIn(false);
  byId("refusal").textContent = cause;
  byId("key").focus();
}

async function refresh(key: string, ended: AbortSignal): Promise<void> {
  const signal = AbortSignal.any([ended, AbortSignal.timeout(answerWaitMs)]);
  const headers = { authorization: `Bearer ${key}` };
  const response = await fetch("../v1/overview", { headers, signal, redirect: "error" });
  const body: unknown = await response.json();
  if (ended.aborted) return;
  if (!response.ok) {
    const { code, message } = body as Problem;
    if (code === "unauthorized" || code === "forbidden") return signOut(`Refused: ${message}.`);
    return setTrouble(`The gateway cannot answer: ${message}. Trying on.`);
  }
  const overview = body as Overview;
  show(byId("overview"), viewOf(overview));
  setTrouble("");
  byId("scope").textContent =
    overview.project === null ? "Whole cluster" : `Project ${overview.project}`;
  byId("updated").textContent = `Updated ${new Date(overview.atMs).toLocaleTimeString()}`;
}

async function watch(key: string): Promise<void> {
  setSignedIn(true);
  const { signal } = session;
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    try {
      if (isFirst || !isPageHidden()) await refresh(key, signal);
    } catch {
      if (!signal.aborted) setTrouble("The gateway does not answer. Trying on.");
    }
    await new Promise((resolve) => setTimeout(resolve, refreshMs));
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  const key = byId("key").value.trim();
  byId("key").value = "";
  if (!/^[!-~]{1,1024}$/.test(key)) return signOut("That is no API key.");
  sessionStorage.setItem(keyItem, key);
  void watch(key);
});
byId("sign-out").addEventListener("click", () => signOut(""));

const kept = sessionStorage.getItem(keyItem);
if (kept === null) signOut("");
else void watch(kept);
