// The web servers in the test's network. They answer with the host that was asked for, and say
// if the request came through the company proxy.
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { once } from "node:events";

const answer = ({ headers, socket }, response) =>
  response.end(`hello ${headers.host}${socket.remoteAddress.endsWith("10.0.0.2") ? " by proxy" : ""}`);
const keys = { cert: readFileSync("cert.pem"), key: readFileSync("key.pem") };
const servers = [http.createServer(answer).listen(80), https.createServer(keys, answer).listen(443)];
await Promise.all(servers.map((server) => once(server, "listening")));
console.log("ready");
