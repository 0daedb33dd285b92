// Saves every stored point of some runs, whatever the charts have loaded.

import { api, bounded } from "../api/client";
import { t } from "../text";
import { downloadCsv } from "../ui/download";
import { HEADINGS, rows } from "./csv";
import { lookUp } from "./feed";
import { groups } from "./selection";

/** Returns a sentence about what the file lacks, if it lacks anything. */
export async function exportCurves(ids: string[]): Promise<string> {
  // A browser can keep blobs on disk, and has a limit to the length of a string.
  const parts = [new Blob([HEADINGS])];
  let [given, logged, hasNotes] = [0, 0, false];
  for (const id of ids) {
    const run = await lookUp(id);
    hasNotes ||= run.notes.length > 0;
    for (const names of groups(run.latest)) {
      const { curves } = await api.getCurves({ run: run.id, names }, bounded());
      parts.push(new Blob(curves.map((curve) => rows(run.id, curve))));
      for (const { points, count } of curves) {
        given += points.length;
        logged += Number(count);
      }
    }
  }
  downloadCsv(`curves-${ids.join("-")}`, ...parts);
  return [given < logged && t.exportThinned(given, logged), hasNotes && t.exportNotes]
    .filter(Boolean)
    .join(" ");
}
