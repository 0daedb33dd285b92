// What became of a run and why, as `aggregator why` tells it.

import "./why.css";

import type { ComponentChildren, VNode } from "preact";

import { api, bounded } from "../api/client";
import { usePoll } from "../api/hooks";
import { Outcome, RunState, type ExplainRunResponse, type Run } from "../api/types";
import { counted, exitStatus, outcomeTone } from "../runs/parts";
import { t } from "../text";
import { moment } from "../text/dates";
import { plain } from "../text/harmless";
import { hasGoneWrong } from "../text/names";
import { Prose } from "../ui/words";
import type { Picked } from "./Curves";

const ASK_SECONDS = 10;
/** By then nothing more comes to light about an end. */
const SETTLED_SECONDS = 120;

interface Props {
  run: Run;
  onPick: (place: Picked) => void;
}

export function Why({ run, onPick }: Props): VNode | null {
  const { value, error } = usePoll(
    (stop) => api.explainRun({ run: run.id }, bounded(stop)),
    ({ time }) => (time - (run.endTime ?? time) < SETTLED_SECONDS ? ASK_SECONDS : SETTLED_SECONDS),
    [run.id, run.state, run.endTime],
  );
  // The answer from before it ended says nothing of the end.
  const answer = value?.run?.state === run.state ? value : undefined;
  const { findings = [], guesses = [] } = answer ?? {};
  const isOver = run.endTime !== undefined || run.stall !== undefined;
  if (!isOver && !hasGoneWrong(run) && run.events.length + findings.length === 0) return null;

  const earlier = run.events.findLast(({ cause }) => cause)?.cause;
  const tone = hasGoneWrong(run) ? outcomeTone(run) : run.stall ? "warning" : "";
  return (
    <section class={`panel why ${tone}`} aria-label={t.whatHappened}>
      <p>
        <strong>{verdict(run)}</strong> {isOver && when(run, answer)}
      </p>
      {run.stall && <p>{plain(run.stall.detail)}</p>}
      <dl>
        <FirstError run={run} onPick={onPick} />
        {earlier && (
          <Part title={t.earlierError}>
            <pre>{plain(earlier.text)}</pre>
          </Part>
        )}
        {run.events.length > 0 && (
          <Part title={t.inTheRun}>
            {run.events.toReversed().map(({ time, kind, step, detail }) => (
              <Timed time={time}>
                {t.eventKinds[kind]}
                {step !== undefined && ` · ${t.unit("step")} ${step}`}{" "}
                <span class="muted">{plain(detail ?? "")}</span>
              </Timed>
            ))}
          </Part>
        )}
        {findings.length > 0 && (
          <Part title={t.alsoSeen}>
            {findings.map(({ time, kind, host, detail }) => (
              <Timed time={time}>
                {run.nodes.length > 1 && `${host} · `}
                {t.findingKinds[kind]} <span class="muted">{plain(detail)}</span>
              </Timed>
            ))}
          </Part>
        )}
        {guesses.map((guess) => (
          <Part title={t.guess}>
            <p class="guess">
              <Prose text={guess} />
            </p>
          </Part>
        ))}
      </dl>
      <p class="muted">
        {isOver && !answer && (error ?? `${t.loading}…`)}
        {answer && <Prose text={absences(run, answer).join(" ")} />}
      </p>
    </section>
  );
}

function verdict(run: Run): string {
  const { state, outcome, stall } = run;
  const kind = t.outcomes[outcome] ?? (stall && t.stallKinds[stall.kind]);
  return [t.runStates[state] ?? t.unknown, kind, exitStatus(run)].filter(Boolean).join(" · ");
}

function when({ progress, stall, endTime }: Run, answer?: ExplainRunResponse): string {
  const { step, earliestEndTime } = answer ?? {};
  const parts = [
    progress && counted(progress),
    step !== undefined && progress?.unit !== "step" && `${t.unit("step")} ${step}`,
    stall &&
      (stall.usualGapSeconds === 0
        ? t.noWorkSince(moment(stall.since))
        : t.noProgressSince(moment(stall.since), t.duration(Math.max(stall.usualGapSeconds, 1)))),
    answer &&
      endTime !== undefined &&
      (earliestEndTime === undefined
        ? moment(endTime)
        : t.endedBetween(moment(earliestEndTime), moment(endTime))),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** Having seen nothing is worth saying, and differs from not having looked. */
function absences(run: Run, answer: ExplainRunResponse): string[] {
  const { findings, unrecordedHosts, logWithheld, earliestEndTime } = answer;
  const isCalm = findings.length === 0 && earliestEndTime === undefined;
  return [
    logWithheld && run.log !== undefined && t.logWithheld,
    run.state === RunState.ENDED && !hasGoneWrong(run) && t.noSign,
    unrecordedHosts.length > 0 ? t.unrecorded(unrecordedHosts.join(", ")) : isCalm && t.nothingSeen,
  ].filter((it) => it !== false);
}

function FirstError({ run, onPick }: Props): VNode | null {
  const { cause, evidence } = run;
  if (!cause) {
    return evidence.length === 0 ? null : (
      <Part title={t.log}>
        <pre>{evidence.map(({ text }) => plain(text)).join("\n")}</pre>
      </Part>
    );
  }
  const { rank, host, file, line, offset } = cause;
  const log = run.logs.indexOf(cause.log ?? "");
  const origin = [
    rank !== undefined && t.rank(rank),
    host,
    file !== undefined && `${file}${line === undefined ? "" : `:${line}`}`,
  ];
  return (
    <Part title={cause.outcome === Outcome.CANCELLED ? t.firstSignOfStop : t.firstError}>
      <pre>{plain(cause.text)}</pre>
      <p class="origin">
        <span class="muted">{plain(origin.filter(Boolean).join(" · "))}</span>
        {log >= 0 && offset !== undefined && (
          <button type="button" onClick={() => onPick({ run, place: { log, offset } })}>
            {t.showInLog}
          </button>
        )}
      </p>
    </Part>
  );
}

function Part({ title, children }: { title: string; children: ComponentChildren }): VNode {
  return (
    <>
      <dt class="muted">{title}</dt>
      <dd>{children}</dd>
    </>
  );
}

function Timed({ time, children }: { time?: number; children: ComponentChildren }): VNode {
  return (
    <p>
      {time !== undefined && <time class="muted">{moment(time)}</time>} {children}
    </p>
  );
}
