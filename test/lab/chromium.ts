import { chromium, type Browser } from "playwright-core";
import { findChromium } from "../../scripts/find-chromium.js";

export const chromiumPath: string | undefined = findChromium();

export function launchChromium(executablePath: string): Promise<Browser> {
  // Playwright already turns off background networking, component updates and sync.
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
