import assert from "node:assert/strict";
import { test } from "node:test";

import { create } from "@bufbuild/protobuf";

import { CurveSchema, RunSchema, Split } from "../api/types";
import { layOut } from "./layout";
import { counter, merge, positionsAt, restartsAlong } from "./series";

const curve = (indexes, more = {}, point = {}) =>
  create(CurveSchema, {
    name: "loss",
    chart: "loss",
    points: indexes.map((index) => ({
      index: BigInt(index),
      value: index,
      time: 100 + index,
      ...point,
    })),
    ...more,
  });
const series = (more, point = { step: 1n }) => merge(undefined, curve([0, 1], more, point));

test("new points are added once, and a curve that starts over is replaced", () => {
  const first = merge(undefined, curve([0, 1]));
  assert.deepEqual(merge(first, curve([1, 2])).value, [0, 1, 2]);
  assert.deepEqual(merge(first, curve([0])).value, [0]);
  assert.equal(merge(first, curve([])), first);
  assert.deepEqual(first.step, [NaN, NaN]);
});

test("a chart counts in what all its curves have", () => {
  const [both, epochs, neither] = [{ step: 1n, epoch: 1 }, { epoch: 1 }, {}].map((it) =>
    series({}, it),
  );
  assert.deepEqual([[both], [both, epochs], [epochs, neither]].map(counter), [
    "step",
    "epoch",
    "index",
  ]);
});

test("training and validation share a chart, in the server's order", () => {
  const curves = [
    series({ name: "acc", chart: "acc" }),
    series({ name: "val_loss", split: Split.VALIDATION }),
    series({}),
    series({ name: "reward", chart: "reward" }),
  ];
  const latest = ["reward", "loss", "val_loss", "acc"].map((name, rank) => ({ name, rank }));
  const charts = layOut([{ run: create(RunSchema, { latest }), curves }], false);
  assert.deepEqual(
    charts.map(({ title }) => title),
    ["reward", "loss", "acc"],
  );
  assert.deepEqual(
    charts[1].lines.map(({ label, dashed }) => [label, dashed]),
    [
      ["loss", false],
      ["val_loss", true],
    ],
  );
});

test("overlaid runs each keep a colour, and their times start together", () => {
  const source = (id, startTime, colour) => ({
    run: create(RunSchema, { id, startTime }),
    curves: [series({})],
    colour,
  });
  const [{ basis, lines }] = layOut([source("a", 90, 0), source("b", 500, 1)], true);
  assert.equal(basis, "elapsed");
  assert.deepEqual(
    lines.map(({ label, colour, x }) => [label, colour, x]),
    [
      ["a loss", 0, [10, 11]],
      ["b loss", 1, [0, 1]],
    ],
  );
});

test("a reading is placed between the steps around it, and nowhere outside them", () => {
  const known = { time: [10, 10, 20, 30, 40], x: [1, 100, 200, 50, 60] };
  assert.deepEqual(positionsAt([5, 10, 15, 25, 35, 40, 45], known), [
    NaN,
    100,
    150,
    NaN,
    55,
    60,
    NaN,
  ]);
});

test("a restart is marked at the first point that is left after it", () => {
  const thinned = merge(undefined, curve([0, 2, 4], { restarts: [2n, 3n, 9n] }));
  assert.deepEqual(restartsAlong(thinned, [10, 20, 30]), [20, 30]);
});
