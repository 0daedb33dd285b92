// A run's curves as columns, and how they are laid out on charts.

import { Split, type Curve } from "../api/types";

/** NaN where a point has no step, epoch or time. */
export type Columns = Record<"index" | "step" | "epoch" | "time" | "value", number[]>;

export interface Series extends Columns {
  name: string;
  chart: string;
  isHeldOut: boolean;
  /** How many points the log has given. */
  count: number;
  /** The `index` of the first point after each restart. */
  restarts: number[];
}

/** Adds a reply's points to those known. A reply that starts from the first replaces them. */
export function merge(before: Series | undefined, curve: Curve): Series {
  const kept = curve.points[0]?.index === 0n ? undefined : before;
  const last = kept?.index.at(-1) ?? -1;
  const points = curve.points.filter(({ index }) => index > last);
  if (kept && points.length === 0) return kept;
  const column = (name: keyof Columns) =>
    (kept?.[name] ?? []).concat(points.map((point) => Number(point[name] ?? NaN)));
  return {
    name: curve.name,
    chart: curve.chart || curve.name,
    isHeldOut: curve.split === Split.VALIDATION || curve.split === Split.TEST,
    count: Number(curve.count),
    restarts: curve.restarts.map(Number),
    index: column("index"),
    step: column("step"),
    epoch: column("epoch"),
    time: column("time"),
    value: column("value"),
  };
}

/** The x of the first point after each restart. Thinning may have left only a later one. */
export function restartsAlong({ restarts, index }: Series, x: number[]): number[] {
  return restarts.flatMap((restart) => x[index.findIndex((it) => it >= restart)] ?? []);
}

export function isThinned({ points }: Curve): boolean {
  return Number((points.at(-1)?.index ?? 0n) - (points[0]?.index ?? 0n)) >= points.length;
}

/** The best counter that all of a chart's curves have. */
export function counter(all: Series[]): "step" | "epoch" | "index" {
  const isShared = (name: keyof Columns) =>
    all.every((series) => series[name].some(Number.isFinite));
  return (["step", "epoch"] as const).find(isShared) ?? "index";
}

/**
 * Where a run was at each of these times, which are in order, by interpolating between its
 * points. NaN before the first point and after the last.
 */
export function positionsAt(times: number[], known: { time: number[]; x: number[] }): number[] {
  const marks = known.time
    .map((time, at) => ({ time, x: known.x[at] ?? NaN }))
    .filter(({ time, x }) => Number.isFinite(time + x));
  let at = 0;
  return times.map((time) => {
    while ((marks[at + 1]?.time ?? Infinity) <= time) at++;
    const [from, to] = [marks[at], marks[at + 1]];
    if (!from || time < from.time) return NaN;
    if (!to) return time === from.time ? from.x : NaN;
    // Back to a checkpoint, it passed through no steps on the way.
    return to.x < from.x
      ? NaN
      : from.x + ((to.x - from.x) * (time - from.time)) / (to.time - from.time);
  });
}
