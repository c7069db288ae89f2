// The console as a person uses it, in Chromium. The model is scripted. `.ci/console.sh` runs these.

const assert = require("node:assert/strict");
const { test } = require("node:test");
const { scriptedModel, serve } = require("./support.cjs");

const WRITES = '[tools.template]\neffect = "write"\n[tools.list]\nuntrusted = true\n';
const MARKUP = '<img src=x onerror="alert(1)"></textarea><script>alert(2)</script>';

const calc = (id, expression, ...depends_on) => ({ id, tool: "calc", params: { expression }, depends_on });
const step = (report, id) => report.steps.findLast((step) => step.id === id);

/** A plan that asks for `count` refunds, whose payees and amounts come from an untrusted tool. */
function refunds(count, payee = (n) => `Customer ${n}`) {
  const items = Array.from({ length: count }, (_, n) => ({ payee: payee(n), amount: 200 + n }));
  const params = { template: "Paid {{amount}} to {{payee}}, with our apologies.", data: "${item}" };
  const steps = [
    { id: "late", tool: "list", params: { sql: "SELECT * FROM items", items } },
    { id: "refund", tool: "template", for_each: "${late.result}", params },
  ];
  return { goal: "Refund the late orders", steps };
}

test("a goal is watched live, through a reload, and followed up", async (t) => {
  const model = await scriptedModel(t);
  const config = `${model.config}[model_options]\nprice = { input = 2.0, output = 10.0 }`;
  const { page, press, confirm, sees, reaches, shotsInEveryLook } = await serve(t, { "pae.toml": config });
  await sees("There are no runs yet");
  await page.getByRole("link", { name: "New run" }).click();
  await page.getByRole("textbox", { name: "Goal" }).fill("What do we earn on an order?");
  await press("Start");
  await reaches("created");

  const judge = { id: "judge", description: "Judge ${margin.result}", depends_on: ["margin"] };
  await model.reply([
    calc("price", "120"),
    calc("cost", "78"),
    calc("margin", "42", "price", "cost"),
    judge,
    calc("yearly", "504", "judge"),
  ]);
  await page.locator(".node.running", { hasText: "judge" }).waitFor();
  // The answer's text is not stored, so the page must be listening before it is written.
  await Promise.all([page.waitForResponse(/\/events$/), page.reload()]);
  await page.locator(".node.running", { hasText: "judge" }).waitFor();
  await page.getByRole("link", { name: /^margin:/ }).click();
  await page.locator("details[open] pre", { hasText: "expression" }).waitFor();
  await shotsInEveryLook("5-steps-live");

  await model.reply("A fair margin.");
  const finish = await model.begin("We earn **42**");
  await page.locator(".draft", { hasText: "We earn" }).waitFor();
  finish(" on each order.");
  await reaches("completed");
  assert.equal(await page.locator(".prose strong").textContent(), "42");
  assert.equal(await page.locator("details.step[open]").count(), 1, "the open step stays open");
  await press("Show the model calls");
  await page.locator(".calls", { hasText: "A fair margin." }).waitFor();

  await press("Ask a follow-up…");
  await page.getByRole("textbox", { name: "Goal" }).fill("And on ten?");
  await confirm();
  await model.reply({ steps: [calc("ten", "420")], output: "${ten.result}" });
  await page.locator(".prose", { hasText: "420" }).waitFor();
  assert.match(model.prompts.at(-1) ?? "", /What do we earn on an order/);

  await page.getByRole("link", { name: "Runs" }).click();
  await sees("$0.0090");
  await shotsInEveryLook("runs");
  await page.getByRole("searchbox").fill("ten");
  await page.getByRole("link", { name: "What do we earn" }).waitFor({ state: "detached" });
  await page.getByLabel("Status").selectOption("failed");
  await sees("No run matches");
});

test("a saved plan is started from a form, fails, and is retried", async (t) => {
  const steps = [
    calc("twice", "2 * ${input.count}"),
    { id: "read", tool: "read_file", params: { path: "${input.file}" } },
  ];
  const plan = {
    goal: "Read a file",
    inputs: { file: "a.txt", count: 1 },
    steps,
    output: "${twice.result} ${read.result}",
  };
  const config = '[shell]\nworkspace = "."\n[plans.reader]\nfile = "plan.json"';
  const { page, open, press, confirm, sees, reaches, write, shot } = await serve(t, {
    "pae.toml": config,
    "plan.json": plan,
  });
  await open("/new");
  await page.getByRole("textbox", { name: "file" }).fill("b.txt");
  await page.getByRole("textbox", { name: "count" }).fill("two");
  await press("Start");
  await sees("count must be a number");
  await shot("new-run");
  await page.getByRole("textbox", { name: "count" }).fill("21");
  await press("Start");
  await reaches("partial");

  write("b.txt", "found at last");
  await press("Retry…");
  await confirm();
  await reaches("completed");
  assert.match(await page.locator(".prose").textContent(), /42 .*found at last/s);

  write("b.txt", "changed since");
  await press("Retry…");
  await page.getByLabel("Run again").selectOption("read");
  await shot("retry");
  await confirm();
  await page.locator(".prose", { hasText: "changed since" }).waitFor();
});

test("of 120 requests one is edited, one denied and the rest approved together", async (t) => {
  const { page, api, open, press, confirm, sees, reaches, shot, shotsInEveryLook } = await serve(t, {
    "pae.toml": WRITES,
  });
  await api("/v1/runs?wait=60", {
    run_id: "late",
    plan: refunds(120, (n) => (n === 2 ? "A\u200bda" : `Customer ${n}`)),
  });
  await open("/inbox");
  await sees("120 approvals");
  await sees('"A\\u200bda"');
  assert.equal(await page.locator("table").count(), 1);
  assert.equal(await page.locator("td .untrusted").count(), 240);
  await page.getByLabel("Select q3", { exact: true }).check();
  await shotsInEveryLook("120-requests");

  await press("Edit q1");
  const data = page.getByRole("textbox", { name: "data" });
  await data.fill('{"payee": "Customer 0", "amount": ');
  await confirm();
  await sees("data is not valid JSON");
  await data.fill('{"payee": "Customer 0", "amount": 9007199254740993}');
  await shot("edit");
  await confirm();
  await sees("1 of 119 selected");

  await press("Deny…");
  await page.getByRole("textbox", { name: "Reason" }).fill("Not our customer");
  await confirm();
  await sees("0 of 118 selected");
  await page.getByLabel("Select all").check();
  await press("Approve");
  await sees("No run is waiting for a person");

  await open("/runs/late");
  await reaches("partial");
  await sees("Not our customer");
  await shot("120-answered");
  const report = await api("/v1/runs/late");
  assert.match(step(report, "refund[0]").result, /^Paid 9007199254740993 to/);
  assert.deepEqual([step(report, "refund[2]").failure, step(report, "refund[2]").attempts], ["denied", 0]);
  assert.equal(report.steps.filter((step) => step.parent && step.status === "completed").length, 119);
});

test("a plan is reviewed, a question answered and a doubt settled, by keyboard on a dark phone", async (t) => {
  const phone = { viewport: { width: 375, height: 740 }, colorScheme: /** @type {const} */ ("dark") };
  const config = '[tools.sleep]\neffect = "write"\napproval = "allow"\ntimeout_ms = 10';
  const { page, api, open, sees, reaches, shot } = await serve(t, { "pae.toml": config }, phone);
  const steps = [
    { id: "ask", tool: "ask_user", params: { question: "Which region?" } },
    { id: "send", tool: "sleep", params: { ms: 60_000 }, depends_on: ["ask"] },
  ];
  await api("/v1/runs", { run_id: "r/1 ü", review: true, plan: { steps, output: "${ask.result} ${send.result}" } });
  await open(`/runs/${encodeURIComponent("r/1 ü")}`);
  const tabTo = async (name) => {
    await page.getByRole("button", { name, exact: true }).waitFor();
    for (let tabs = 0; (await page.evaluate(() => document.activeElement?.textContent)) !== name; tabs++) {
      assert.ok(tabs < 50, `Tab does not reach ${name}`);
      await page.keyboard.press("Tab");
    }
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), "the page is too wide");
    await shot(`phone-${name.replace(/\W/g, "")}`);
    await page.keyboard.press("Enter");
  };
  const type = async (text) => {
    await page.locator("dialog textarea:focus").fill(text);
    await page.keyboard.press("Control+Enter");
  };
  await tabTo("Approve");
  await tabTo("Answer…");
  await type("EMEA");
  await tabTo("It happened…");
  await type('"sent"');
  await reaches("completed");
  await sees("EMEA sent");
});

test("a run is cancelled and resumed", async (t) => {
  const { page, open, press, reaches } = await serve(t, {});
  await open("/new");
  await page.getByRole("textbox", { name: "Plan" }).fill('[{"id": "nap", "tool": "sleep", "params": {"ms": 100000}}]');
  await press("Start");
  await reaches("executing");
  await press("Cancel run");
  await reaches("cancelled");
  await press("Resume");
  await reaches("executing");
});

test("2000 steps are shown, with the failure first", async (t) => {
  const { page, api, open, sees, reaches, shotsInEveryLook } = await serve(t, {});
  const wide = Array.from({ length: 499 }, (_, n) => calc(`s${n}`, "1", ...(n < 20 ? [] : [`s${n - 20}`])));
  const divisors = Array.from({ length: 1500 }, (_, n) => (n === 1234 ? "1 / 0" : "1"));
  await api("/v1/runs", { run_id: "large", plan: [{ ...calc("each", "${item}"), for_each: divisors }, ...wide] });
  await open("/runs/large");
  await reaches("partial");
  assert.equal(await page.locator("details.step").count(), 2000);
  assert.equal(await page.locator("details.step bdi").nth(1).textContent(), "each[1234]");
  await sees("1497 more");
  await shotsInEveryLook("2000-steps");
});

test("markup in a goal, a parameter and an answer stays text", async (t) => {
  const { page, api, open, press, confirm, sees, reaches } = await serve(t, { "pae.toml": WRITES });
  const steps = [
    { id: "echo", description: MARKUP, tool: "template", params: { template: MARKUP, data: { [MARKUP]: 1 } } },
  ];
  await api("/v1/runs?wait=60", { run_id: "r", plan: { goal: MARKUP, steps, output: "${echo.result}" } });
  for (const route of ["/runs", "/inbox", "/runs/r"]) {
    await open(route);
    await sees(MARKUP);
    assert.equal(await page.locator("#view :is(img, script)").count(), 0);
  }
  await press("Edit q1");
  assert.equal(await page.getByRole("textbox", { name: "template" }).inputValue(), MARKUP);
  await page.getByRole("textbox", { name: "Reason" }).fill(MARKUP);
  await confirm();
  await reaches("completed");
  assert.equal(await page.locator("#view :is(img, script)").count(), 0);
});

test("a user sees only the controls of their rights, and errors say what is wrong", async (t) => {
  const user = (name, can) => `[[server.users]]\nname = "${name}"\ntoken_env = "${name.toUpperCase()}"\ncan = ${can}\n`;
  const config = WRITES + user("ops", '["view", "run"]') + user("audit", '["view"]');
  const env = { OPS: "ops-token-for-this-test", AUDIT: "audit-token-for-this-test" };
  const { page, api, open, press, sees, stop } = await serve(t, { "pae.toml": config }, { env });
  await api("/v1/runs?wait=60", { run_id: "r", plan: refunds(3) }, env.OPS);
  await page.getByLabel("Token").fill("wrong");
  await press("Sign in");
  await sees("does not know this token");
  await page.getByLabel("Token").fill(env.AUDIT);
  await press("Sign in");
  await page.getByRole("link", { name: "Refund the late orders" }).click();
  await sees("3 approvals");
  assert.deepEqual(await page.getByRole("button").allTextContents(), ["Sign out"]);

  await open("/runs/absent");
  await sees("there is no run `absent`");
  await open("/inbox");
  await sees("3 approvals");
  await stop();
  await sees("The server cannot be reached");
});
