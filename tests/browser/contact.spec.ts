import { expect, test } from "./support/lab";
import { card, chart, chip, link, region, setHidden } from "./support/page";

test("a lost host is unknown, with its age, until it is back", async ({ lab, page }) => {
  await lab.addHost();
  await lab.start("job", "python3 -u train.py >out.log");
  await lab.serve();
  await lab.runId("out.log");
  await lab.open();
  await expect(chip(page)).toHaveText("Free 1/2");

  await lab.ask("stop-sshd", "gpu1");
  await expect(chip(page)).toHaveText("No data");
  await expect(chip(page)).toHaveClass(/fault/);
  await expect(region(page, "Problems")).toContainText("gpu1 Offline");
  await expect(region(page, "gpu1")).toContainText(/offline \d[\w ]+ ago/);
  await expect(card(page, 1)).toContainText("unknown");
  await expect(card(page, 1)).not.toContainText(/%|free/);
  await expect(region(page, "gpu1").getByRole("list")).toHaveCSS("filter", "grayscale(1)");

  await page.goto(lab.url(`/runs/${await lab.runId("out.log")}`));
  await expect(page.getByText(/Host gpu1 · offline Last data: .* ago/)).toBeVisible();
  await link(page, "Fleet").click();

  await lab.ask("start-sshd", "gpu1");
  await expect(chip(page)).toHaveText("Free 1/2");
  await expect(region(page, "Problems")).toContainText("Nothing is wrong");
  await link(page, "gpu1").click();
  await expect(region(page, "Events")).toContainText(/Contact regained.*Contact lost/);
});

test("a lost server greys the page, which then catches up by itself", async ({ lab, page }) => {
  await lab.addHost();
  await lab.start("job", "python3 -u train.py --steps 40 --pause-after 30 >out.log");
  await lab.serve();
  await lab.open(`/runs/${await lab.runId("out.log")}`);
  await expect(chart(page, "loss")).toContainText("step 30");

  await lab.ask("kill-server");
  await expect(page.getByText(/No contact with the server.*Last data: \d[\w ]+ ago/)).toBeVisible();
  await expect(page).toHaveTitle(/^No data/);
  await expect(page.getByRole("main")).toHaveCSS("filter", "grayscale(1)");
  await expect(chart(page, "loss")).toContainText("step 30");

  await lab.sh("touch job/go");
  await lab.serve();
  await expect(chip(page)).toHaveText("Free 1/2");
  await expect(page.getByRole("main")).toHaveCSS("filter", "none");
  await expect(chart(page, "loss")).toContainText("step 40");
  await expect(region(page, "Log")).toContainText("step 40/40");
  await expect(region(page, "Log")).not.toContainText(/step 30\/40.*step 30\/40/s);
});

test("a server that falls silent is noticed too", async ({ lab, page }) => {
  await lab.addHost();
  await lab.serve();
  await lab.open();
  await expect(chip(page)).toHaveText("Free 1/2");
  await lab.ask("freeze-server");
  await expect(chip(page)).toHaveText("No data");
  await lab.ask("thaw-server");
  await expect(chip(page)).toHaveText("Free 1/2");
});

test("a hidden tab has no call open, but its title keeps up", async ({ lab, page }) => {
  const open = new Set<{ url: () => string }>();
  page.on("request", (request) => open.add(request));
  page.on("requestfinished", (request) => open.delete(request));
  page.on("requestfailed", (request) => open.delete(request));
  const calls = () => [...open].map((request) => request.url().split("/").at(-1)).sort();

  await page.clock.install();
  await lab.addHost();
  await lab.start("job", "python3 -u train.py --steps 40 --pause-after 30 >out.log");
  await lab.serve();
  await lab.open(`/runs/${await lab.runId("out.log")}`);
  await expect(chart(page, "loss")).toContainText("step 30");
  await expect(page).toHaveTitle(/^Free 1\/2/);
  await expect.poll(calls).toEqual(["FollowLog", "WatchFleet"]);

  await setHidden(page, true);
  await expect.poll(calls).toEqual([]);
  await lab.sh("touch job/go");
  await lab.ask("set-gpus", "gpu1", "gpu util=97\ngpu util=97");
  await expect
    .poll(async () => (await lab.ask("aggregator", "runs")).runs[0].progress.current)
    .toBe(40);
  await expect(async () => {
    await page.clock.fastForward(60_000);
    await expect(page).toHaveTitle(/^Free 0\/2/, { timeout: 2000 });
  }).toPass();
  await expect(chart(page, "loss")).toContainText("step 30");

  await setHidden(page, false);
  await expect(chart(page, "loss")).toContainText("step 40");
  await expect(region(page, "Log")).toContainText("step 40/40");
});
