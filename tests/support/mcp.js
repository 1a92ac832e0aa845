// An MCP server for tests that cannot count on a Unix shell. It lists the tools in `tools.json`, and
// the same prompts as mcp.sh. Every tool call evaluates the JavaScript in the argument `run`.
const { readFileSync } = require("node:fs");
const readline = require("node:readline");

/** @type {Record<string, (params: any) => object>} */
const results = {
  initialize: () => ({
    protocolVersion: "2025-06-18",
    capabilities: { tools: {}, prompts: {} },
    serverInfo: { name: "t", version: "1" },
  }),
  "tools/list": () => ({ tools: JSON.parse(readFileSync(`${__dirname}/tools.json`, "utf8")) }),
  "prompts/list": (params) =>
    params?.cursor ? { prompts: [{ name: "a" }] } : { prompts: [{ name: "b" }], nextCursor: "more" },
  "tools/call": (params) => {
    // oxlint-disable-next-line no-eval
    const value = eval(params.arguments.run);
    return { content: [{ type: "text", text: JSON.stringify(value ?? null) }] };
  },
};

readline.createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const answer = results[method]
    ? { result: results[method](params) }
    : { error: { code: -32601, message: "no such method" } };
  console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});
