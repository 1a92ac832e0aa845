// Uses Chromium as a person does who is sent to the registry's page for logging in a terminal.
// Arguments: a folder for screenshots or an empty string, the person, the page's URL, and the code if
// it has to be typed.
// Afterwards it signs out, and then signs in again with the button.
import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const [shots, person, url, code] = process.argv.slice(2);
const browser = await chromium.launch({
  executablePath: "/usr/bin/chromium",
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const context = await browser.newContext({ viewport: { width: 900, height: 640 } });
const page = await context.newPage();

await page.goto(url);
// Wait for the autofocus, which could otherwise move the cursor while the password is typed.
await page.locator("[name=login]:focus").fill(person);
await page.locator("[name=password]").fill("any");
await page.keyboard.press("Enter");
await page.getByRole("button", { name: "Continue" }).click();

const field = page.getByLabel("The code that");
if (code) {
  assert.equal(await field.inputValue(), "");
  await field.fill(code.toLowerCase());
}
if (shots) await page.screenshot({ path: `${shots}/device.png` });
await page.getByRole("button", { name: "Confirm" }).click();
await page.getByText("You are logged in").waitFor();

const cookies = await context.cookies();
await page.getByRole("button", { name: "Sign out" }).click();
await page.getByRole("link", { name: "Sign in", exact: true }).waitFor();
await context.addCookies(cookies);
await page.reload();
await page.getByRole("link", { name: "Sign in", exact: true }).click();
const toProvider = page.getByRole("link", { name: "Sign in with your company account" });
await toProvider.waitFor();
if (shots) await page.screenshot({ path: `${shots}/single-sign-on.png` });
await toProvider.click();
await page.getByRole("button", { name: "Continue" }).click();
await page.getByRole("button", { name: "Sign out" }).waitFor();
await browser.close();
