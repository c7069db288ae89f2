// A real `pae serve` in a scratch folder, a scripted model for it, and a page of Chromium that is signed in to it.

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const http = require("node:http");
const os = require("node:os");
const path = require("node:path");
const { after, before } = require("node:test");
const { chromium } = require("playwright-core");

const { PAE_BIN = "pae", PAE_SCREENSHOTS, CHROMIUM } = process.env;
const PATIENCE_MS = 90_000;
const DESKTOP = { width: 1360, height: 900 };
let browser;
before(async () => {
  browser = await chromium.launch({ executablePath: CHROMIUM });
});
after(() => browser.close());

/** An OpenAI-compatible server on loopback, which holds each call until the test replies to it. */
async function scriptedModel(t) {
  const waiting = [];
  const prompts = [];
  const server = http.createServer(async (request, response) => {
    prompts.push(Buffer.concat(await request.toArray()).toString());
    waiting.push(response);
    server.emit("called");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  const send = (response, chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  /** Writes the start of the next reply, and gives the function that ends it. */
  const begin = async (text) => {
    while (waiting.length === 0) await once(server, "called", { signal: AbortSignal.timeout(PATIENCE_MS) });
    const response = waiting.shift().writeHead(200, { "content-type": "text/event-stream" });
    send(response, { choices: [{ delta: { content: text } }] });
    return (rest = "") => {
      const usage = { prompt_tokens: 1000, completion_tokens: 100 };
      send(response, { choices: [{ delta: { content: rest }, finish_reason: "stop" }], usage });
      response.end("data: [DONE]\n\n");
    };
  };
  return {
    config: `model = "openai:scripted"\nbase_url = "http://127.0.0.1:${port}/v1"\n`,
    prompts,
    begin,
    reply: async (text) => (await begin(typeof text === "string" ? text : JSON.stringify(text)))(),
  };
}

/**
 * Serves a folder that holds `files`, and opens the link that the server prints.
 * @param {import("node:test").TestContext} t
 * @param {Record<string, unknown>} files
 * @param {{env?: Record<string, string>} & import("playwright-core").BrowserContextOptions} [options]
 */
async function serve(t, files, { env = {}, ...pageOptions } = {}) {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "pae-console-"));
  const write = (name, content) =>
    fs.writeFileSync(path.join(folder, name), typeof content === "string" ? content : JSON.stringify(content));
  for (const [name, content] of Object.entries(files)) write(name, content);
  const variables = { ...env, HOME: folder, PAE_DATA_DIR: path.join(folder, "data") };
  const server = spawn(PAE_BIN, ["serve", "--listen", "127.0.0.1:0"], { cwd: folder, env: variables });
  const exited = once(server, "exit");
  const context = await browser.newContext({ viewport: DESKTOP, ...pageOptions });
  const page = await context.newPage();
  const faults = [];
  const stop = async () => {
    server.kill("SIGKILL");
    await exited;
  };
  t.after(async () => {
    await shot(`last-${t.name.replace(/\W+/g, "-")}`);
    await context.close();
    await stop();
    fs.rmSync(folder, { recursive: true });
    assert.deepEqual(faults, []);
  });
  const shot = (name) => PAE_SCREENSHOTS && page.screenshot({ path: path.join(PAE_SCREENSHOTS, `${name}.png`) });
  /** Light, dark, and at a phone's width, which the page must fit. */
  const shotsInEveryLook = async (name) => {
    await page.emulateMedia({ colorScheme: "dark" });
    await shot(`${name}-dark`);
    await page.emulateMedia({ colorScheme: "light" });
    await page.setViewportSize({ width: 375, height: 740 });
    await shot(`${name}-phone`);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is too wide");
    await page.setViewportSize(DESKTOP);
    await shot(name);
  };

  const link = await new Promise((resolve, reject) => {
    let said = "";
    const read = (chunk) => {
      said += chunk;
      const found = said.match(/(http:\/\/127\.0\.0\.1:\d+\S*)\s/);
      if (found) resolve(new URL(found[1]));
    };
    server.stdout.on("data", read);
    server.stderr.on("data", read);
    exited.then(() => reject(new Error(said)));
  });
  page.setDefaultTimeout(PATIENCE_MS);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(`a script ran: ${dialog.message()}`));
  page.on(
    "console",
    (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()),
  );
  page.on("request", (request) => request.url().startsWith(link.origin) || faults.push(`loaded ${request.url()}`));
  await page.goto(link.href);

  const api = async (route, body, token = link.hash.replace("#token=", "")) => {
    const options = { method: body ? "POST" : "GET", body: JSON.stringify(body) };
    const response = await fetch(link.origin + route, { ...options, headers: { authorization: `Bearer ${token}` } });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  };
  return {
    page,
    api,
    shot,
    shotsInEveryLook,
    stop,
    write,
    open: (route) => page.goto(`${link.origin}/#${route}`),
    press: (name) => page.getByRole("button", { name, exact: true }).first().click(),
    confirm: () => page.locator("dialog [type=submit]").click(),
    sees: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    reaches: (status) => page.locator(`header[data-status=${status}]`).waitFor(),
  };
}

module.exports = { scriptedModel, serve };
