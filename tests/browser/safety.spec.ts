import { expect, test } from "./support/lab";
import { button, chart, chip, link, region } from "./support/page";

const MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>";

test("markup in a command, a path, a log and a GPU's name stays text", async ({ lab, page }) => {
  await lab.addHost("gpu1", "gpu util=97 name=<b>model</b>");
  await lab.start("job", `python3 -u train.py '${MARKUP}' >>'<b>.log'`);
  await lab.serve();
  const id = await lab.runId("<b>.log");
  await lab.sh(`echo '${MARKUP}' >>'job/<b>.log'`);

  for (const [path, ...texts] of [
    ["/", "<b>model</b>"],
    ["/hosts/gpu1", `python3 -u train.py ${MARKUP}`, "<b>model</b>"],
    ["/runs", MARKUP],
    [`/runs/${id}`, `train.py ${MARKUP}`, "job/<b>.log", `lr: 0.05 ${MARKUP}`],
    ["/status?host=gpu1", MARKUP, "job/<b>.log"],
    [`/hosts/${encodeURIComponent("<b>host")}`, "<b>host"],
  ]) {
    await lab.open(path);
    for (const text of texts) await expect(page.getByRole("main")).toContainText(text);
    await expect(page.locator("img, b")).toHaveCount(0);
  }
});

test("the token leaves the address, and the browser keeps neither it nor a cookie", async ({
  lab,
  page,
}) => {
  await lab.addHost();
  await lab.serve();
  await lab.open("/hosts/gpu1?range=1h");
  await expect(chip(page)).toHaveText("Free 1/2");
  await expect(page).toHaveURL(lab.url("/hosts/gpu1?range=1h"));
  expect(await page.context().cookies()).toEqual([]);
  const readable = await page.evaluate(() =>
    JSON.stringify([document.cookie, localStorage, sessionStorage]),
  );
  expect(readable).not.toContain(lab.token);
  const policy = (await page.reload()).headers()["content-security-policy"];
  await expect(chip(page)).toHaveText("Free 1/2");
  expect(policy).toContain("default-src 'none'");
  expect(policy).not.toContain("unsafe");
});

test("the form logs in, and logging out or a revoked token brings it back", async ({
  lab,
  page,
}) => {
  const logIn = async (token: string) => {
    await page.getByLabel("Token").fill(token);
    await button(page, "Log in").click();
  };
  await lab.addHost();
  await lab.serve();
  await page.goto(lab.url());
  await logIn("wrong");
  await expect(page.getByText("That token is wrong")).toBeVisible();
  await logIn(lab.token);
  await expect(chip(page)).toHaveText("Free 1/2");
  await button(page, "Log out").click();

  await logIn((await lab.ask("aggregator", "token", "create", "guest")).token);
  await expect(page.getByText("guest · viewer")).toBeVisible();
  await lab.ask("aggregator", "token", "revoke", "guest");
  await expect(page.getByLabel("Token")).toBeVisible();
  await expect(page.getByText("gpu1")).toHaveCount(0);
});

test("logging out ends the session in every window, and the next login has them all", async ({
  lab,
  page,
}) => {
  await lab.addHost();
  await lab.startWithLog("job", ["step=1 loss=0.5 private words"]);
  await lab.serve();
  const token = async (user: string) =>
    (await lab.ask("aggregator", "token", "create", user, "--role", "member")).token;
  const view = `/runs/${await lab.runId("train.log")}`;
  await lab.open("/", await token("tester"));
  await expect(page.getByText("tester · member")).toBeVisible();
  const other = await page.context().newPage();
  await other.goto(lab.url(view));
  await expect(region(other, "Log")).toContainText("private words");

  await button(page, "Log out").click();
  for (const window of [page, other]) await expect(window.getByLabel("Token")).toBeVisible();
  await expect(other.getByText("private words")).toHaveCount(0);
  expect((await lab.ask("aggregator", "session", "list")).sessions).toEqual([]);

  await lab.open("/", await token("neighbour"));
  await expect(other.getByText("neighbour · member")).toBeVisible();
  await expect(region(other, "Log")).toContainText("The log cannot be shown");
});

test("only admins get the controls, and only a run's own member its log", async ({ lab, page }) => {
  await lab.addHost();
  await lab.start("job", "python3 -u train.py >out.log");
  await lab.serve();
  const id = await lab.runId("out.log");
  for (const [user, role, log] of [
    ["guest", "viewer", "The log cannot be shown"],
    ["neighbour", "member", "The log cannot be shown"],
    ["tester", "member", "step 20/20"],
  ]) {
    const { token } = await lab.ask("aggregator", "token", "create", user, "--role", role);
    await lab.open(`/runs/${id}`, token);
    await expect(chart(page, "loss")).toContainText("step 20");
    await expect(region(page, "Log")).toContainText(log);

    await link(page, "Status").click();
    await button(page, "gpu1").click();
    await expect(page.getByRole("main")).toContainText(
      user === "tester" ? "out.log" : "no job whose logs you may see",
    );
    await expect(page.getByText(/Test connection|Refresh now|thresholds/)).toHaveCount(0);
  }
});
