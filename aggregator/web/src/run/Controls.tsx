import type { ComponentChildren, VNode } from "preact";

import { useAction } from "../api/hooks";
import { param, setParams } from "../state/router";
import { t } from "../text";
import { Segments } from "../ui/controls";
import { exportCurves } from "./export";

const MAX_SMOOTHING = 0.99;

export interface Choices {
  isByTime: boolean;
  isLog: boolean;
  smoothing: number;
}

export function choices(): Choices {
  return {
    isByTime: param("x") === "time",
    isLog: param("y") === "log",
    smoothing: Math.min(Math.max(Number(param("smooth")) || 0, 0), MAX_SMOOTHING),
  };
}

export function Controls(props: {
  title: string;
  ids: string[];
  children: ComponentChildren;
}): VNode {
  const { isByTime, isLog, smoothing } = choices();
  const saving = useAction<string>();
  return (
    <div class="toolbar">
      <h2>{props.title}</h2>
      <Segments
        label={t.axis}
        options={[
          ["", t.step],
          ["time", t.time],
        ]}
        value={isByTime ? "time" : ""}
        onChange={(x) => setParams({ x })}
      />
      <button
        type="button"
        aria-pressed={isLog}
        onClick={() => setParams({ y: isLog ? "" : "log" })}
      >
        {t.logScale}
      </button>
      <label class="slider">
        {t.smoothing}
        <input
          type="range"
          min={0}
          max={MAX_SMOOTHING}
          step={0.01}
          value={smoothing}
          onInput={({ currentTarget: { value } }) =>
            setParams({ smooth: value === "0" ? "" : value })
          }
        />
        <span class="muted" aria-hidden="true">
          {smoothing.toFixed(2)}
        </span>
      </label>
      {props.children}
      <div class="aside">
        {saving.value && <span role="status">{saving.value}</span>}
        {saving.error && (
          <span class="fault" role="alert">
            {saving.error}
          </span>
        )}
        <button
          type="button"
          aria-busy={saving.isBusy}
          onClick={() => saving.start(() => exportCurves(props.ids))}
        >
          {t.exportCsv}
        </button>
      </div>
    </div>
  );
}
