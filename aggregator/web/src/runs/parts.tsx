// A run's state, progress and latest value, wherever runs are listed.

import "./runs.css";

import type { VNode } from "preact";

import { Outcome, RunState, type Progress, type Run } from "../api/types";
import { t } from "../text";
import { plain } from "../text/harmless";
import { hasGoneWrong } from "../text/names";
import { DASH, metric, percent, share } from "../text/units";
import { Bar } from "../ui/Eased";
import type { IconName } from "../ui/Icon";
import { Tag, type Tone } from "../ui/words";

const LOOKS: Partial<Record<RunState, [Tone, IconName]>> = {
  [RunState.RUNNING]: ["busy", "play"],
  [RunState.STALLED]: ["warning", "warning"],
  [RunState.FINISHED]: ["good", "check"],
  [RunState.FAILED]: ["fault", "cross"],
  [RunState.ENDED]: ["quiet", "stop"],
};

export function outcomeTone({ state, outcome }: Run): "fault" | "warning" {
  return state === RunState.FAILED && outcome !== Outcome.CANCELLED ? "fault" : "warning";
}

/** Such as "exit code 7" or "SIGKILL". */
export function exitStatus({ exitCode, signal }: Run): string | undefined {
  if (signal !== undefined) return plain(signal);
  return exitCode === undefined ? undefined : t.exitCode(exitCode);
}

export function RunTag({ run }: { run: Run }): VNode {
  const failure = t.outcomes[run.outcome] ?? (hasGoneWrong(run) ? exitStatus(run) : undefined);
  const trouble = failure ?? (run.overrunSeconds !== undefined && t.shortOfTime);
  const isAiling = run.state === RunState.RUNNING && (hasGoneWrong(run) || Boolean(trouble));
  const [tone, icon] = isAiling
    ? (["warning", "warning"] as const)
    : (LOOKS[run.state] ?? ["quiet", "question"]);
  return (
    <Tag tone={tone} icon={icon}>
      {[t.runStates[run.state] ?? t.unknown, trouble].filter(Boolean).join(" · ")}
    </Tag>
  );
}

export function counted({ unit, current, total }: Progress): string {
  return `${plain(t.unit(unit))} ${current}${total === undefined ? "" : `/${total}`}`;
}

/** With the time left or, failing that, how far it has come. */
export function ProgressBar({ run: { progress, state } }: { run: Run }): VNode {
  const done = share(progress?.current, progress?.total);
  if (!progress || done === undefined) {
    return <span class="progress muted clip">{progress ? counted(progress) : DASH}</span>;
  }
  const { secondsLeft: left } = progress;
  return (
    <span class="progress muted" title={counted(progress)}>
      <Bar share={done} tone={state === RunState.RUNNING ? "" : "quiet"} />
      <span class="number clip">
        {left === undefined
          ? percent(Math.floor(done * 100))
          : t.left(t.duration(left < 120 ? left : left - (left % 60)))}
      </span>
    </span>
  );
}

export function Headline({ run }: { run: Run }): VNode {
  const latest = run.latest.find(({ name }) => name === run.headline);
  if (!latest) {
    return (
      <span class="headline muted" title={run.noCurveReason}>
        {DASH}
      </span>
    );
  }
  return (
    <span class={run.state === RunState.UNKNOWN ? "headline stale" : "headline"}>
      <span class="clip muted">{plain(latest.name)}</span>{" "}
      <span class={Number.isFinite(latest.value) ? undefined : "fault"}>
        {metric(latest.value)}
      </span>
    </span>
  );
}
