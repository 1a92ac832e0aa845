// The client that the MCP conformance suite starts. It acts as an editor that runs the bridge, and
// as the user who runs `mcpdepot authorize` when the bridge asks for that.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { createInterface } from "node:readline";

const [program, url] = process.argv.slice(2);
const scenario = process.env.MCP_CONFORMANCE_SCENARIO;
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? "{}");
const folder = mkdtempSync(`${process.env.HOME}/connector-`);
writeFileSync(`${folder}/connector.toml`, `remote.url = "${url}"`);
const env = { ...process.env, MCPDEPOT_HOME: `${folder}-state`, MCPDEPOT_CLIENT_SECRET: given.client_secret ?? "" };
// A client ID metadata document is used by giving its URL as the client's ID.
const clientId = scenario === "auth/basic-cimd" ? "https://conformance-test.local/client-metadata.json" : given.client_id;

async function authorize(scope) {
  const flags = [...(clientId ? ["--client-id", clientId] : []), ...(scope ? ["--scope", scope] : [])];
  const child = spawn(program, ["authorize", folder, "--no-browser", ...flags], { env });
  createInterface(child.stderr).on("line", (line) => (line.startsWith("http") ? fetch(line) : console.error(line)));
  const [status] = await once(child, "exit");
  if (status !== 0) throw new Error("authorize failed");
}

const bridge = spawn(program, ["run", folder], { env, stdio: ["pipe", "pipe", "inherit"] });
const send = (message) => bridge.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const waiting = [];
createInterface(bridge.stdout).on("line", (line) => {
  const message = JSON.parse(line);
  if (message.method === "elicitation/create") {
    const fields = Object.entries(message.params.requestedSchema.properties);
    const content = Object.fromEntries(fields.map(([name, field]) => [name, field.default]));
    send({ id: message.id, result: { action: "accept", content } });
  } else if (!message.method) {
    waiting[message.id](message);
  }
});

async function ask(method, params, logins = 2) {
  const { result, error } = await new Promise((resolve) => send({ id: waiting.push(resolve) - 1, method, params }));
  if (!error) return result;
  if (logins === 0 || !error.message.includes("mcpdepot authorize")) throw new Error(error.message);
  await authorize(/--scope '?([^'`]+)/.exec(error.message)?.[1]);
  return ask(method, params, logins - 1);
}

try {
  const clientInfo = { name: "editor", version: "1" };
  await ask("initialize", { protocolVersion: "2025-11-25", capabilities: { elicitation: {} }, clientInfo });
  send({ method: "notifications/initialized" });
  const { tools = [] } = await ask("tools/list", {});
  if (tools.length > 0) await ask("tools/call", { name: tools[0].name, arguments: { a: 1, b: 2 } });
} finally {
  bridge.stdin.end();
}
