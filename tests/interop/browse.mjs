// Uses Chromium to search, open a connector and sign in, at two widths and without JavaScript.
// Arguments: the registry's URL, a token, and a folder for screenshots.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [url, token, shots] = process.argv.slice(2);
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
    await page.screenshot({ path: `${shots}/${name}-${device}.png` });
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
    assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^mcpdepot add \S+ && mcpdepot sync$/);
  }

  await page.goto(`${url}/connectors/evil/mcp/x`);
  assert(await page.locator(".readme").getByText("Harmless").isVisible());
  await look("hostile");
  assert.deepEqual(troubles, []);
  await page.goto(url + (await page.locator("img.icon").getAttribute("src")));
  assert(!troubles.some((trouble) => trouble.includes("dialog")));

  assert.equal((await page.goto(`${url}/connectors/hr/mcp/memory`)).status(), 404);
  await page.getByRole("link", { name: "Sign in", exact: true }).click();
  await look("sign-in");
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
  await page.getByText("create_entities").first().waitFor();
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
