import { readFile } from "node:fs/promises";

import { expect, test } from "./support/lab";
import { button, card, chart, dragAcross, expectInk, ink, pointAt, region } from "./support/page";

const steps = (count: number, line: (step: number) => string) =>
  Array.from({ length: count }, (_, at) => line(at + 1));

test("a real job goes from its agent to a chart, and on to its end", async ({ lab, page }) => {
  await lab.addHost();
  await lab.serve();
  await lab.open();
  await expect(region(page, "Active runs")).toContainText("Nothing is running");

  await lab.start("job", "python3 -u train.py --steps 40 --pause-after 30 >out.log 2>&1");
  await expect(card(page, 0)).toContainText("tester×1");
  await region(page, "Active runs")
    .getByRole("link", { name: /train\.py.*loss/ })
    .click();
  await expect(page).toHaveURL(lab.url(`/runs/${await lab.runId("out.log")}`));
  const loss = chart(page, "loss");
  await expect(loss).toContainText(/step 30.*loss 0\.2029/);
  await expect(page.getByText("step 30/40", { exact: true })).toBeVisible();
  await expect(region(page, "Log")).toContainText("step 30/40 loss=0.2029");
  await expectInk(loss);
  const heights = await ink(loss);
  expect(heights[0], "the loss starts at the top").toBeLessThan(0.25);
  expect(heights.at(-1), "and ends at the bottom").toBeGreaterThan(0.7);

  await lab.sh("touch job/go");
  await expect(loss).toContainText(/step 40.*loss 0\.0841/);
  await expect(region(page, "Log")).toContainText("step 40/40 loss=0.0841");
  await lab.sh("touch job/stop");
  await expect(region(page, "What happened").getByText("finished · exit code 0")).toBeVisible();
});

test("a run's GPUs share the cursor of its curves, and it has a time left", async ({
  lab,
  page,
}) => {
  await lab.addHost();
  await lab.serve();
  await lab.start("job", "python3 -u train.py --steps 9000 --pace 0.1 >out.log");
  await lab.open(`/runs/${await lab.runId("out.log")}`);
  await expect(page.getByText(/^Time left\d+[hm]/)).toBeVisible();
  await expectInk(chart(page, "GPU power"));
  await expect(chart(page, "GPU utilisation")).not.toContainText("GPU 1");
  await expect(async () => {
    await pointAt(chart(page, "loss"), 0.6);
    await expect(chart(page, "GPU power")).toContainText("GPU 0 632", { timeout: 1000 });
    await expect(chart(page, "GPU power").locator(".u-cursor-x")).toBeVisible({ timeout: 1000 });
  }).toPass();

  await button(page, "Time").click();
  await expect(async () => {
    await pointAt(chart(page, "loss"), 0.6);
    await expect(chart(page, "GPU utilisation")).toContainText(/\d\d:\d\d:\d\d/, {
      timeout: 1000,
    });
  }).toPass();
});

test("a point leads to its line of the log, by pointer and by keyboard", async ({ lab, page }) => {
  await lab.addHost();
  const line = (step: number) =>
    `step ${step} loss=${(100 / step).toFixed(4)} val_loss=${step % 7}.5`;
  await lab.startWithLog("job", steps(2000, line));
  await lab.serve();
  await lab.open(`/runs/${await lab.runId("train.log")}`);
  const loss = chart(page, "loss");
  await expect(loss).toContainText(/step 2000.*loss 0\.05.*val_loss 5\.5/);
  await expect(region(page, "Log")).not.toContainText(line(2));

  // Its second point is there only once the whole curve has been read.
  await expect(async () => {
    await loss.getByRole("application").press("Home");
    await page.keyboard.press("ArrowRight");
    await page.keyboard.press("Enter");
    await expect(page.locator("mark")).toHaveText(line(2), { timeout: 3000 });
  }).toPass();
  await expect(region(page, "Log")).toContainText(line(1));

  await pointAt(loss, 0.5);
  await expect(loss.locator(".place")).toHaveText(/step (99|100)\d/);
  const step = Number((await loss.locator(".place").textContent()).replace("step", ""));
  await page.mouse.down();
  await page.mouse.up();
  await expect(page.locator("mark")).toHaveText(line(step));
  await expect(page.locator("mark")).toBeInViewport();
  await button(page, "Back to the end").click();
  await expect(region(page, "Log")).toContainText(line(2000));

  await dragAcross(loss, 0.1, 0.2);
  await pointAt(loss, 0.5);
  await expect(loss.locator(".place")).toHaveText(/step (29|30)\d$/);
  await expect(page.locator("mark")).toHaveCount(0);
  await button(page, "Reset zoom").click();
  await pointAt(loss, 0.5);
  await expect(loss.locator(".place")).toHaveText(/step (99|100)\d/);
});

test("log scale and smoothing change the drawing, and are kept in the address", async ({
  lab,
  page,
}) => {
  await lab.addHost();
  await lab.startWithLog(
    "job",
    steps(100, (step) => `step ${step} loss=${(0.9 ** step).toFixed(8)} acc=0.${step % 2 ? 1 : 9}`),
  );
  await lab.serve();
  await lab.open(`/runs/${await lab.runId("train.log")}`);
  const middle = async (name: string) => (await ink(chart(page, name))).at(-170);
  await expect(chart(page, "loss")).toContainText("step 100");
  await expect.poll(() => middle("loss")).toBeGreaterThan(0.75);
  await expect.poll(() => middle("acc")).toBeGreaterThan(0);

  await page.getByLabel("Smoothing").fill("0.95");
  await expect
    .poll(
      async () =>
        (await ink(chart(page, "acc"))).slice(-100).filter((y) => Math.abs(y - 0.45) < 0.1).length,
    )
    .toBe(100);
  await expect(chart(page, "acc"), "the figure is still the logged one").toContainText("acc 0.9");

  await page.getByLabel("Smoothing").fill("0");
  await button(page, "Log scale").click();
  await expect(page).toHaveURL(/\?y=log$/);
  await page.reload();
  await expect.poll(() => middle("loss")).toBeLessThan(0.6);
});

test("ticked runs are overlaid, and exported as CSV that holds no formula", async ({
  lab,
  page,
}) => {
  await lab.addHost();
  await lab.startWithLog(
    "a",
    steps(5, (step) => JSON.stringify({ step, loss: step + 0.5, "a;=1+1": -0.5 * step })),
  );
  await lab.startWithLog(
    "b",
    steps(8, (step) => `step ${step} loss=${step}.25`),
  );
  await lab.serve();
  const [a, b] = [await lab.runId("a/train.log"), await lab.runId("b/train.log")];
  await lab.open("/runs");
  await page.getByLabel(`Overlay ${a}`).check();
  await page.getByLabel(`Overlay ${b}`).check();
  await expect(page).toHaveURL(lab.url(`/runs?overlay=${a},${b}`));
  await page.reload();
  await expect(chart(page, "loss")).toContainText(`${a} loss 5.5`);
  await expect(chart(page, "loss")).toContainText(`${b} loss 8.25`);
  await expectInk(chart(page, "loss"));

  const download = page.waitForEvent("download");
  await button(page, "Export CSV").click();
  const rows = (await readFile(await (await download).path(), "utf8")).trim().split("\n");
  expect(rows).toHaveLength(1 + 5 + 5 + 8);
  expect(rows.at(-1)).toMatch(new RegExp(`^${b},loss,7,8,,[-\\dT:.]+Z,8.25$`));
  expect(rows.filter((row) => row.includes(",a;'=1+1,"))).toHaveLength(5);

  await page.getByLabel(`Overlay ${a}`).uncheck();
  await expect(chart(page, "loss")).not.toContainText(a);
});

test("a run says which curves and points are left out", async ({ lab, page }) => {
  await lab.addHost();
  const wide = steps(100, (at) => `m${at}=0.5`).join(" ");
  await lab.startWithLog(
    "job",
    steps(20, (step) => `step=${step} loss=1.5 ${wide}`),
  );
  await lab.sh("seq -f 'step=%.0f loss=0.5' 21 50000 >>job/train.log");
  await lab.serve();
  await lab.open(`/runs/${await lab.runId("train.log")}`);
  await expect(chart(page, "loss")).toContainText(/thinned to \d{4,5} of 50000/);
  await expect(page.getByText("40 curves shown, 61 not shown")).toBeVisible();
  await expect(chart(page, "m100")).toHaveCount(0);
  await page.getByLabel("Find a curve").fill("m100");
  await expect(chart(page, "m100")).toContainText("m100 0.5");
  await expect(chart(page, "loss")).toHaveCount(0);

  const download = page.waitForEvent("download");
  await button(page, "Export CSV").click();
  const rows = (await readFile(await (await download).path(), "utf8")).trim().split("\n");
  await expect(page.getByText(`The file has ${rows.length - 1} of 52000 points`)).toBeVisible();
});

test("a run says why it has no curve, or why it failed", async ({ lab, page }) => {
  await lab.addHost();
  await lab.start("theirs", "python3 train.py", { user: "neighbour" });
  await lab.start("job", "python3 -u train.py --pause-after 5 --then crash >out.log 2>&1");
  await lab.serve();
  await lab.open(`/runs/${await lab.runId("neighbour")}`);
  await expect(page.getByRole("status")).toContainText(/No curve.*another account's/);

  await lab.runId("out.log");
  await lab.sh("touch job/go");
  await lab.open();
  await region(page, "Problems")
    .getByRole("link", { name: /Run failed/ })
    .click();
  const why = region(page, "What happened");
  await expect(why).toContainText(/failed · exception · exit code 1.*20\/20/);
  await expect(why).toContainText(/RuntimeError: shapes do not match.*train\.py:\d+/);
  await why.getByRole("button").click();
  await expect(region(page, "Log").locator("mark")).toContainText("RuntimeError");

  await lab.open("/runs/nothing");
  await expect(page.getByRole("main")).toContainText(`no run's id starts with "nothing"`);
});
