// Validates a registry's /v0.1/ answers against the official OpenAPI file and server.json schema.
// Arguments: the registry's URL, and the folder that contains those two files. Prints how many
// servers it checked.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import Ajv from "ajv";
import addFormats from "ajv-formats";
import { parse } from "yaml";

const [url, schemas] = process.argv.slice(2);
const read = (name) => parse(readFileSync(`${schemas}/${name}`, "utf8"));
const ajv = addFormats(new Ajv({ strict: false }));
ajv.addSchema({ components: read("registry-openapi-2025-12-01.yaml").components }, "api");
ajv.addSchema(read("server-2025-12-11.schema.json"), "server");
const check = (schema, value) => assert(ajv.validate(schema, value), `${ajv.errorsText()} in ${JSON.stringify(value)}`);
const get = async (path, type) => {
  const answer = await (await fetch(`${url}/v0.1/servers${path}`)).json();
  check(`api#/components/schemas/${type}`, answer);
  return answer;
};

await get("?limit=1", "ServerList");
const { servers } = await get("?limit=50&version=latest", "ServerList");
for (const { server } of servers) {
  check("server", server);
  await get(`/${encodeURIComponent(server.name)}/versions`, "ServerList");
  await get(`/${encodeURIComponent(server.name)}/versions/latest`, "ServerResponse");
}
console.log(servers.length);
