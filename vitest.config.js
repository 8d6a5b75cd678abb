import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    testTimeout: 120_000,
    hookTimeout: 120_000,
    // The default leaves a small machine one, though the tests of real sandboxes mostly wait.
    maxWorkers: 3,
  },
});
