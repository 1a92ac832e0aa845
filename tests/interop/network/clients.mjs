// Fetches a URL with each of Node's usual clients, none of which is told about a proxy.
import http from "node:http";
import https from "node:https";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const [packages, url] = process.argv.slice(2);
const require = createRequire(`${packages}/`);
const builtIn = url.startsWith("https") ? https : http;
const axios = (name) => async () => (await require(name).get(url)).data;
const clients = {
  fetch: async () => (await fetch(url)).text(),
  https: () => new Promise((done, fail) => builtIn.get(url, (body) => done(text(body))).on("error", fail)),
  axios: axios("axios"),
  "old axios": axios("old-axios"),
};
for (const [name, get] of Object.entries(clients)) {
  console.log(`${name}: ${String(await get().catch((error) => error)).trim()}`);
}
