import assert from "node:assert/strict";
import { test } from "node:test";

import { create } from "@bufbuild/protobuf";
import fc from "fast-check";

import { CurveSchema } from "../api/types";
import { textCell } from "../text/cells";
import { HEADINGS, rows } from "./csv";

test("a row for each point, where unknown is empty", () => {
  const points = [
    { index: 0n, step: 5n, time: 1.5, value: -0.25 },
    { index: 1n, time: 1e99, value: -Infinity },
  ];
  const curve = create(CurveSchema, { name: 'a,"b"', points });
  assert.deepEqual((HEADINGS + rows("ab", curve)).split("\n"), [
    "run,name,index,step,epoch,time,value",
    'ab,"a,""b""",0,5,,1970-01-01T00:00:01.500Z,-0.25',
    'ab,"a,""b""",1,,,,-inf',
    "",
  ]);
});

test("text is never a formula, nor more than a line", () => {
  assert.deepEqual(["val-loss", "=1+1", " @a", "a;-1", "\t+1"].map(textCell), [
    "val-loss",
    "'=1+1",
    "' @a",
    "a;'-1",
    "\\t+1",
  ]);
  const text = fc.string({ unit: fc.constantFrom(...'=+-@;," \t\r\na') });
  fc.assert(
    fc.property(text, (it) => !/(^|;)[\s"]*[=+\-@]|[\r\n]/.test(textCell(it))),
    { seed: 1 },
  );
});
