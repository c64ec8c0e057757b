import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

test("the lock file names no registry, and only tools for development", () => {
  const { packages } = JSON.parse(readFileSync(new URL("../package-lock.json", import.meta.url)));
  const faults = Object.entries(packages).filter(([path, entry]) => path && (entry.resolved || !entry.dev));
  assert.deepEqual(faults, []);
});
