// Which lines go on which chart, for one run or an overlay of several.

import type { Run } from "../api/types";
import type { Basis } from "../chart/axis";
import { extent, type Line } from "../chart/lines";
import { plain } from "../text/harmless";
import { counter, restartsAlong, type Series } from "./series";

export interface Source {
  run: Run;
  curves: Series[];
  /** In an overlay: the run's own. */
  colour?: number;
}

export interface CurveLine extends Line {
  run: Run;
  series: Series;
}

export interface CurveChart {
  title: string;
  basis: Basis;
  lines: CurveLine[];
}

export function layOut(sources: Source[], isByTime: boolean): CurveChart[] {
  const all = sources.flatMap(({ run, curves, colour }) => {
    // A log can have times from before its run was first seen.
    const start = Math.min(
      run.startTime,
      extent(curves.map(({ time }) => time.slice(0, 1)))?.[0] ?? Infinity,
    );
    const ranks = new Map(run.latest.map(({ name, rank }) => [name, rank]));
    const inOrder = curves.toSorted((a, b) => (ranks.get(a.name) ?? 0) - (ranks.get(b.name) ?? 0));
    return inOrder.map((series) => ({ run, series, colour, start }));
  });
  const isOverlay = sources.some(({ colour }) => colour !== undefined);
  const titles = [...new Set(all.map(({ series }) => series.chart))];
  return titles.map((title) => {
    const members = all.filter(({ series }) => series.chart === title);
    const timeBasis = isOverlay ? "elapsed" : "time";
    const basis = isByTime ? timeBasis : counter(members.map(({ series }) => series));
    const lines = members.map(({ run, series, colour, start }, at) => {
      const x = basis === "elapsed" ? series.time.map((time) => time - start) : series[basis];
      return {
        label: plain(isOverlay ? `${run.id} ${series.name}` : series.name),
        colour: colour ?? at,
        dashed: series.isHeldOut,
        x,
        y: series.value,
        // A validation curve's first point comes long after the restart.
        marks: at === 0 || !series.isHeldOut ? restartsAlong(series, x) : [],
        run,
        series,
      };
    });
    return { title: plain(title), basis, lines };
  });
}
