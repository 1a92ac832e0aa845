// Uses Chromium to search, open a connector, sign in and do an owner's work by keyboard, at two widths
// and without JavaScript. axe checks each page's accessibility.
// Arguments: the registry's URL, a token, a folder for screenshots or an empty string, and a public key.
import assert from "node:assert/strict";
import axe from "axe-core";
import { chromium } from "playwright-core";

const [url, token, shots, publicKey] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  ignoreDefaultArgs: ["--disable-back-forward-cache"],
});
const devices = {
  desktop: { viewport: { width: 1280, height: 860 }, permissions: ["clipboard-read", "clipboard-write"] },
  phone: { viewport: { width: 320, height: 1400 }, colorScheme: "dark" },
  plain: { javaScriptEnabled: false },
};

// Presses Tab until `target` has the focus, which has to be visible.
async function tabTo(page, target) {
  await target.waitFor();
  for (let presses = 0; presses < 150; presses++) {
    if (await target.evaluate((element) => element === document.activeElement)) {
      assert.notEqual(await target.evaluate((element) => getComputedStyle(element).outlineStyle), "none");
      return;
    }
    await page.keyboard.press("Tab");
  }
  assert.fail(`the keyboard cannot reach ${target}`);
}

// Does what an owner does, with the keyboard alone. Each device has a version and a user of its own.
async function work(page, device, look) {
  const press = async (target) => {
    await tabTo(page, target.first());
    await page.keyboard.press("Enter");
  };
  const type = async (label, text) => {
    await tabTo(page, page.getByLabel(label, { exact: true }));
    await page.keyboard.type(text);
  };
  const link = (name) => press(page.getByRole("link", { name }));
  const button = (name) => press(page.getByRole("button", { name, exact: true }));
  const sees = (text) => page.getByText(text).first().waitFor();

  await link("Reviews");
  await sees("the oldest first");
  await look("reviews");
  await link(`team/mcp/${device} 1.1.0`);
  await sees("Its access is wider");
  await look("review");
  await button("Approve");
  await sees("has been approved");
  if (device !== "plain") await page.waitForURL(`${url}/reviews`);

  await page.goto(`${url}/connectors/team/${device}?from=1.0.0&version=1.1.0`);
  await look("comparison");
  await link(`team/mcp/${device}`);
  await press(page.getByText("Revoke…"));
  await type("The reason for the revocation", "steals tokens");
  await button("Revoke");
  await sees("has been revoked");
  await look("revoked");
  await link("Dependencies and advisories");
  await page.waitForURL(/view=dependencies/);
  await sees("GHSA-hole");
  await look("dependencies");

  await link("Tokens");
  await type("What it is for", device);
  await button("Create the token");
  await sees("Your new token");
  await look("tokens");
  if (device !== "plain") await page.reload();
  assert.equal(await page.locator("li", { hasText: device }).count(), 1);
  await press(page.getByLabel(new RegExp(`^Revoke \\w+ ${device}$`)));
  await button("Revoke it for good");
  await page.locator("li", { hasText: device }).getByText("revoked").waitFor();

  await link("Namespaces");
  await sees("All namespaces");
  await look("namespaces");
  await link("team");
  await type("Name", `no-${device}`);
  await button("Add the member");
  await page.getByRole("alert").getByText(`no user no-${device}`).waitFor();
  await look("refused");
  await type("Name", device);
  await button("Add the member");
  await page.getByLabel(`Remove ${device}`).waitFor();
  await press(page.getByText("Add a key"));
  await type("The key's name", "release");
  await type("The text of the public key file", publicKey);
  await look("namespace");
  await button("Add the key");
  await press(page.getByLabel("Remove release"));
  await button("Remove it");
  await page.getByLabel("Remove release").waitFor({ state: "detached" });
  await page.getByText("Add a key").waitFor();
  await page.goto(`${url}/audit`);
  await sees("version.revoke");
  await look("audit");
}

for (const [device, options] of Object.entries(devices)) {
  const page = await (await browser.newContext(options)).newPage();
  const troubles = [];
  page.on("dialog", (dialog) => troubles.push(`a dialog: ${dialog.message()}`));
  page.on("pageerror", (error) => troubles.push(error.message));
  page.on("request", (request) => request.url().startsWith(url) || troubles.push(request.url()));
  page.on("console", (message) => message.text().includes("Content Security Policy") && troubles.push(message.text()));
  const look = async (name) => {
    await page.waitForLoadState();
    const [wide, window] = await page.evaluate(() => [document.documentElement.scrollWidth, innerWidth]);
    assert(wide <= window, `${name} scrolls sideways on ${device}`);
    if (shots) await page.screenshot({ path: `${shots}/${name}-${device}.png` });
    if (device === "plain") return;
    await page.evaluate(axe.source);
    const { violations } = await page.evaluate(() => globalThis.axe.run());
    const problems = violations.map(({ id, nodes }) => `${id}: ${nodes.map((node) => node.html)}`);
    assert.deepEqual(problems, [], `${name} on ${device}`);
  };

  await page.goto(url);
  await look("front");
  await page.getByRole("searchbox").fill("Which connector can move a file?");
  await page.keyboard.press("Enter");
  assert.equal(await page.locator(".match code").first().textContent(), "move_file");
  await look("search");
  await page.getByRole("link", { name: "acme/mcp/files" }).press("Enter");
  await page.locator("summary", { hasText: "edit_file" }).press("Enter");
  assert(await page.getByText("dryRun").first().isVisible());
  await look("connector");
  if (device === "desktop") {
    await page.getByRole("button", { name: "Copy" }).first().click();
    await page.getByRole("button", { name: "Copied" }).waitFor();
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^mcpdepot add --global \S+ && mcpdepot sync --global$/);
  }

  await page.goto(`${url}/connectors/evil/mcp/x`);
  assert(await page.locator(".readme").getByText("Harmless").isVisible());
  await look("hostile");
  assert.deepEqual(troubles, []);
  await page.goto(url + (await page.locator("img.icon").getAttribute("src")));
  assert(!troubles.splice(0).some((trouble) => trouble.includes("dialog")));

  assert.equal((await page.goto(`${url}/connectors/hr/mcp/memory`)).status(), 404);
  await page.getByRole("link", { name: "Sign in", exact: true }).click();
  await look("sign-in");
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByText("create_entities").first().waitFor();
  await work(page, device, look);
  assert.deepEqual(troubles, []);
  await page.goto(`${url}/connectors/hr/mcp/memory`);
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByRole("link", { name: "Sign in", exact: true }).waitFor();
  assert.equal(await page.getByText("hr/mcp/memory").count(), 0);
  if (device === "plain") continue;
  // Playwright cannot follow a page that comes from the back/forward cache, so this waits for the request.
  const reloaded = page.waitForResponse(`${url}/connectors/hr/mcp/memory`);
  await page.evaluate(() => history.back());
  assert.equal((await reloaded).status(), 404);
}
await browser.close();
