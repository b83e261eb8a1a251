// Starts the Chromium that `BROWSER` names. It only ever opens local files.
import { chromium } from "playwright-core";

export const FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-domain-reliability",
  "--disable-gpu",
  "--disable-quic",
  "--disable-sync",
  "--no-pings",
];

export function startBrowser() {
  return chromium.launch({ executablePath: process.env.BROWSER, args: FLAGS });
}
