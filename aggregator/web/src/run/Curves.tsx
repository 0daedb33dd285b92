import type { ComponentChildren, VNode } from "preact";

import type { Run } from "../api/types";
import type { Axis } from "../chart/axis";
import { Chart } from "../chart/Chart";
import { param } from "../state/router";
import { t } from "../text";
import { metric } from "../text/units";
import { FilterBox } from "../ui/controls";
import { useAxes } from "./axes";
import { choices, Controls } from "./Controls";
import type { Feed } from "./feed";
import { layOut, type CurveLine } from "./layout";
import { matching, MAX_DRAWN } from "./selection";

/** However many curves there are, the other charts stay near the top. */
const CURVES_ABOVE = 2;

/** A place in a run's logs: the line of a point, or one at an offset. */
export interface Picked {
  run: Run;
  place: { point: { curve: string; index: bigint } } | { log: number; offset: bigint };
}

interface Props {
  title: string;
  feeds: Feed[];
  isOverlay?: boolean;
  onPick: (point: Picked) => void;
  /** More charts on the first one's axis, given its first line. */
  more?: (axis: Axis, line: CurveLine) => ComponentChildren;
  /** What stands above the charts. */
  above?: ComponentChildren;
  /** What stands beside the charts. */
  children?: ComponentChildren;
}

export function Curves({ title, feeds, isOverlay, onPick, more, above, children }: Props): VNode {
  const { isByTime, isLog, smoothing } = choices();
  const axes = useAxes();
  const sources = feeds.flatMap(({ run, curves }, at) => {
    const known = run.peek();
    const source = { curves: curves.value, colour: isOverlay ? at : undefined };
    return known ? [{ run: known, ...source }] : [];
  });
  const charts = layOut(sources, isByTime);
  const axisOf = new Map(
    [...new Set(charts.map(({ basis }) => basis))].map((basis) => {
      const lines = charts.filter((chart) => chart.basis === basis).flatMap((chart) => chart.lines);
      return [
        basis,
        axes.get(
          basis,
          lines.map(({ x }) => x),
        ),
      ];
    }),
  );
  const elements = charts.map(({ title, basis, lines }) => {
    const axis = axisOf.get(basis);
    return (
      axis && (
        <Chart
          key={title}
          {...{ title, axis, lines, isLog, smoothing }}
          unit={thinning(lines)}
          format={metric}
          onSeen={() => {
            for (const feed of feeds) for (const { series } of lines) feed.see(series.name);
          }}
          onPick={(line, at) => {
            const { run, series } = line as CurveLine;
            const point = { curve: series.name, index: BigInt(series.index[at] ?? 0) };
            onPick({ run, place: { point } });
          }}
        />
      )
    );
  });
  const [mainAxis] = axisOf.values();
  const mainLine = charts[0]?.lines[0];
  return (
    <section class="stack" aria-label={title}>
      <Controls title={title} ids={sources.map(({ run }) => run.id)}>
        {axes.isZoomed ? (
          <button type="button" onClick={axes.reset}>
            {t.resetZoom}
          </button>
        ) : (
          <span class="hint muted">
            {t.zoomHint} · {t.pickHint}
          </span>
        )}
      </Controls>
      {above}
      <Search feeds={feeds} />
      <div class="beside-log">
        <div class="charts">
          {elements.slice(0, CURVES_ABOVE)}
          {mainAxis && mainLine && more?.(mainAxis, mainLine)}
          {elements.slice(CURVES_ABOVE)}
        </div>
        {children}
      </div>
    </section>
  );
}

function thinning(lines: CurveLine[]): string | undefined {
  const given = lines.reduce((sum, { series }) => sum + series.index.length, 0);
  const logged = lines.reduce((sum, { series }) => sum + series.count, 0);
  return given < logged ? t.thinned(given, logged) : undefined;
}

/** For runs with more curves than are drawn at once. */
function Search({ feeds }: { feeds: Feed[] }): VNode | null {
  const [query, runs] = [param("curve"), feeds.flatMap(({ run }) => run.value ?? [])];
  if (!query && runs.every(({ latest }) => latest.length <= MAX_DRAWN)) return null;
  const all = runs.reduce((sum, { latest }) => sum + latest.length, 0);
  const drawn = runs.flatMap((run) => matching(run, query).slice(0, MAX_DRAWN)).length;
  return (
    <div class="toolbar">
      <FilterBox name="curve" label={t.findCurve} />
      <span class="muted">{t.curvesDrawn(drawn, all - drawn)}</span>
    </div>
  );
}
