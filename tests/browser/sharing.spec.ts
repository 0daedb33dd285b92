import { readFile } from "node:fs/promises";

import { expect, test } from "./support/lab";
import { button, card, chart, chip, expectInk, link, region } from "./support/page";

test("free GPUs are found, claimed and released, and a miss is explained", async ({
  lab,
  page,
}) => {
  const [finder, claims] = [region(page, "Find free GPUs"), region(page, "Claims")];
  await lab.addHost("gpu1", "gpu util=97\ngpu\ngpu");
  await lab.serve();
  await lab.open("/sharing");
  await finder.getByLabel("GPUs").fill("3");
  await expect(finder).toContainText("The nearest is gpu1 GPU 1–2: fitting · GPU 0: busy");

  await finder.getByLabel("GPUs").fill("2");
  const command = "export CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=1,2";
  await expect(finder).toContainText(command);
  await button(page, "Claim").click();
  await expect(claims).toContainText(/gpu11–2\w+1[45]m/);
  await expect(chip(page)).toHaveText("Free 0/3");
  await expect(finder).toContainText(new RegExp(`claimed.*${command}`));

  await button(page, "Release").click();
  await expect(claims).toContainText("No GPU is claimed");
  await expect(button(page, "Claim")).toBeVisible();

  await lab.ask("aggregator", "free", "--claim", "1h");
  const { token } = await lab.ask("aggregator", "token", "create", "guest");
  await lab.open("/sharing", token);
  await expect(claims).toContainText("gpu1");
  await expect(finder).toContainText("gpu1 GPU 2");
  await expect(page.getByRole("button", { name: /^(Claim|Release)$/ })).toHaveCount(0);
  await link(page, "Fleet").click();
  await expect(card(page, 1)).toContainText("claimed");
});

test("a held GPU is listed with its owner, and counted in the usage", async ({ lab, page }) => {
  await lab.addHost("gpu1", "gpu used=20000\ngpu");
  await lab.start("job", "python3 train.py --note '<b>idle'");
  await lab.serve();
  await lab.open("/status");
  await page.getByLabel("Held after no work for").fill("1");
  await button(page, "Save").click();
  await link(page, "Sharing").click();
  await expect(region(page, "Held with no work")).toContainText(
    /gpu10tester1000 MiB\d+spython3 train.py --note <b>idle/,
  );
  await lab.open("/?state=held");
  await expect(page.locator(".card")).toHaveText(/held tester×1/);

  const booked = async () => (await lab.ask("aggregator", "usage")).rows[0]?.name;
  await expect.poll(booked).toBe("tester");
  await link(page, "Usage").click();
  const totals = region(page, "Totals");
  await expect(totals).toContainText(/tester.*0\.00<0\.01<0\.1%.*split by the memory/);
  await expectInk(chart(page, "GPU-hours held"));
  await button(page, "Host").click();
  await expect(page).toHaveURL(/by=host/);
  await expect(totals).toContainText("gpu1");
  const download = page.waitForEvent("download");
  await button(page, "Export CSV").click();
  expect(await readFile(await (await download).path(), "utf8")).toMatch(
    /host,held_hours,active_hours,kwh,.*\ngpu1,0\.\d+,0,0\.\d+,/,
  );
});

test("a login node shows its cluster, and a job that is short of time", async ({ lab, page }) => {
  await lab.ask("boot", "gpu1");
  await lab.ask("start-slurm", "gpu1", "node1");
  const train = "for i in $(seq 900); do echo step $i/900000 loss=0.$i; sleep 0.2; done";
  await lab.sh(`sbatch --gres gpu:3 -t 30 -J '<b>fit' --wrap '${train}'`);
  await expect.poll(() => lab.sh("squeue -ho %T")).toContain("RUNNING");
  await lab.ask("aggregator", "deploy-agent", "gpu1");
  await lab.serve();
  await lab.open("/sharing");
  await expect(region(page, "From Slurm, through gpu1")).toContainText(
    /h100 1\/4 unallocated.*node1h100mixed310/,
  );
  await link(page, "Fleet").click();
  await expect(page.getByText("From Slurm: h100 1/4 unallocated")).toBeVisible();
  await region(page, "Problems").getByRole("link", { name: "Run short of time" }).click();
  await expect(page.getByRole("main")).toContainText(
    /At this pace it needs .* more.*From Slurm.*Slurm \d+ \(<b>fit\) · node1/,
  );
  await expectInk(chart(page, "loss"));
});

test("a job's container is named, and so are the limits of the agent's", async ({ lab, page }) => {
  await lab.addHost();
  const pid = await lab.start("job", "python3 -u train.py >train.log");
  await lab.ask(
    "as-root",
    "gpu1",
    `echo 0::/system.slice/docker-${"5e".repeat(32)}.scope >/mnt/cgroup
     mount --bind /mnt/cgroup /proc/${pid}/cgroup
     cd /sys/fs/cgroup; echo ${2 ** 31} >memory.max; echo ${2 ** 30} >memory.current
     echo inactive_file 0 >memory.stat`,
  );
  await lab.serve();
  await lab.open("/hosts/gpu1");
  await expect(page.getByRole("main")).toContainText(/Memory · container1\.0\/2\.0 GiB/);
  await expect(region(page, "Processes")).toContainText("docker 5e5e5e5e5e5e");
  await lab.open(`/runs/${await lab.runId("train.log")}`);
  await expect(page.getByRole("main")).toContainText("Containerdocker 5e5e5e5e5e5e");
});
