import assert from "node:assert/strict";
import { test } from "node:test";

import { create } from "@bufbuild/protobuf";

import { RunSchema } from "../api/types";
import { groups, matching } from "./selection";

const latest = Array.from({ length: 40 }, (_, at) => ({
  name: `m${at}`,
  rank: 39 - at,
  count: 1_000_000n,
}));
const run = create(RunSchema, { latest });

test("the curves that match come in the server's order", () => {
  assert.deepEqual(matching(run, "M 9"), ["m39", "m29", "m19", "m9"]);
});

test("a group holds 300,000 stored points", () => {
  assert.deepEqual(
    groups(run.latest).map(({ length }) => length),
    [15, 15, 10],
  );
});
