#!/usr/bin/env node
// Starts the mcpdepot program that npm installed as this platform's optional dependency.
const { spawn } = require("node:child_process");

const name = `mcpdepot-${process.platform}-${process.arch}`;

/**
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** @returns {string} */
function findProgram() {
  try {
    return require.resolve(`${name}/mcpdepot${process.platform === "win32" ? ".exe" : ""}`);
  } catch {
    return fail(
      `the package ${name} is not installed\n` +
        "hint: install that package too, or install mcpdepot again without --omit=optional. " +
        "There are packages for " +
        "Linux with glibc, macOS and Windows, each on x64 and arm64",
    );
  }
}

const child = spawn(findProgram(), process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(`cannot start mcpdepot: ${error.message}`));

/** @type {NodeJS.Signals[]} */
const signals = ["SIGINT", "SIGTERM", "SIGHUP"];
for (const signal of signals) {
  // On Windows the child gets Ctrl-C from the console, and `kill` would end it at once.
  process.on(signal, () => process.platform === "win32" || child.kill(signal));
}
child.on("exit", (code, signal) => {
  if (signal === null) process.exit(code);
  process.removeAllListeners(signal);
  process.exitCode = 1;
  process.kill(process.pid, signal);
});
