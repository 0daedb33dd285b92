import { expect, test } from "./support/lab";
import { button, card, chart, chip, dragAcross, expectInk, link, region } from "./support/page";

test("a host has its history, processes, users and events", async ({ lab, page }) => {
  const command = `python3 train.py --note ${"long".repeat(100)}`;
  await lab.addHost();
  await lab.serve();
  await lab.open("/hosts/gpu1");
  await expect(region(page, "Processes")).toContainText("No process holds a GPU");
  await lab.start("job", command);
  await expect(region(page, "Processes")).toContainText(command);
  await expect(region(page, "Active users")).toContainText("tester1 GPU1 process1000 MiB");
  await expect(region(page, "Events")).toContainText("Run started");

  for (const name of ["GPU utilisation", "GPU memory", "CPU", "Memory", "Fullest disk"]) {
    await expectInk(chart(page, name));
  }
  await expect(chart(page, "GPU power")).toContainText("GPU 0 632GPU 1 70");
  await expect(chart(page, "Network")).toBeVisible();

  await button(page, "1h").click();
  await expect(page).toHaveURL(/range=1h$/);
  // Once the hour has been drawn, half of it is 30 minutes.
  await expect(async () => {
    await button(page, "1h").click();
    await dragAcross(chart(page, "CPU"), 0.25, 0.75);
    await expect(page).toHaveURL(/from=\d+&to=\d+/, { timeout: 2000 });
    const { searchParams } = new URL(page.url());
    expect(Math.round((+searchParams.get("to") - +searchParams.get("from")) / 60)).toBe(30);
  }).toPass();
  await button(page, "Reset zoom").click();
  await expect(page).toHaveURL(/range=1h$/);
});

test("the status says how each host is read, and an admin can act on it", async ({ lab, page }) => {
  const row = (name: string) => page.getByRole("row").filter({ has: button(page, name) });
  await lab.addHost();
  await lab.addHost("gpu2", "gpu util=50 used=40000", "--ssh-only");
  await lab.start("job", "python3 -u train.py >out.log");
  await lab.serve();
  await lab.open("/status");
  await expect(row("gpu1")).toContainText(/onlineagentnvml\d+\.\d+\.\d+0\.5s\ds.*MiB/);
  await expect(row("gpu2")).toContainText(/onlineSSH onlynvidia-smi–.* ms · .* a poll/);

  await button(page, "gpu1").click();
  await expect(page.getByText(/^followed \/home\/tester\/job\/out\.log/)).toBeVisible();
  await page.locator("summary").click();
  await expect(page.locator("pre")).toContainText("nvidia-smi");
  await button(page, "Refresh now").click();
  await expect(page.getByText("A new reading is in")).toBeVisible();
  await button(page, "Test connection").click();
  await expect(page.getByText(/gpu1 answered in \d+ ms/)).toBeVisible();

  await page.getByLabel("Agent interval").fill("0.001");
  await button(page, "Save").click();
  await expect(region(page, "Intervals and thresholds").getByRole("status")).toContainText("0.5");
  await expect(chip(page)).toHaveText("Free 1/3");
  await page.getByLabel("Agent interval").fill("2");
  await page.getByLabel("Free under this utilisation").fill("98");
  await page.getByLabel("Free under this memory use").fill("90");
  await button(page, "Save").click();
  await expect(chip(page)).toHaveText("Free 2/3");
  await expect(row("gpu1").locator("[data-title=Interval]")).toHaveText("2s");

  await lab.ask("stop-sshd", "gpu1");
  await expect(row("gpu1")).toContainText(/offline.*s ago: \w+/);
  await button(page, "Test connection").click();
  await expect(page.getByRole("status").filter({ hasText: /gpu1: .*refused/ })).toBeVisible();
  await link(page, "Open the host").click();
  await expect(card(page, 0)).toContainText("unknown");
});
