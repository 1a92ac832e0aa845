// A real OpenID provider, which also issues ID tokens for CI jobs, signed with RS256.
// Arguments: its address, and the registry's redirect URI.
//
//   POST /people/NAME    sets a person's claims, or with `null` removes the person
//   POST /job            returns an ID token with the given claims
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { SignJWT, exportJWK, generateKeyPair } from "jose";
import { Provider } from "oidc-provider";

const [address, redirect] = process.argv.slice(2);
const issuer = `http://${address}`;
const { privateKey } = await generateKeyPair("RS256", { extractable: true });
const people = new Map();

const provider = new Provider(issuer, {
  clients: [
    {
      client_id: "depot",
      client_secret: "a secret/with+symbols",
      redirect_uris: [redirect],
      grant_types: ["authorization_code", "refresh_token"],
    },
  ],
  jwks: { keys: [{ ...(await exportJWK(privateKey)), kid: "one" }] },
  claims: { openid: ["sub"], profile: ["preferred_username"], email: ["email"], groups: ["groups"] },
  pkce: { required: () => true },
  // A second use of a refresh token ends the whole grant, as it does at many providers.
  rotateRefreshToken: true,
  findAccount: (_, sub) => people.get(sub) && { accountId: sub, claims: () => ({ sub, ...people.get(sub) }) },
});
const handle = provider.callback();

const [host, port] = address.split(":");
createServer(async (request, response) => {
  const [, route, name] = request.url.split("/");
  if (route === "people") {
    people.set(name, (await json(request)) ?? undefined);
    response.end();
  } else if (route === "job") {
    const token = new SignJWT(await json(request)).setProtectedHeader({ alg: "RS256", kid: "one", typ: "JWT" });
    token.setIssuer(issuer).setJti(randomUUID()).setIssuedAt().setNotBefore("0s").setExpirationTime("5m");
    response.end(await token.sign(privateKey));
  } else {
    handle(request, response);
  }
}).listen(Number(port), host);
